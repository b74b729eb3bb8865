import numpy as np
import pytest
from scipy.signal import lfilter

from offenv.grounding.box.bootstrap import BlockSampler, ResidualBootstrap
from offenv.grounding.box.regression_fit import Rows
from offenv.learning.folds import Split


def test_calm_and_rough_motion_each_get_noise_of_their_own_rhythm():
    rng, run = np.random.default_rng(0), np.repeat(np.arange(40), 500)
    rough, white = run % 2 == 1, rng.standard_normal(len(run))
    errors = np.where(rough, 4 * lfilter([0.44], [1, -0.9], white), white)[:, None]
    covariates = (rough + 0.1 * rng.standard_normal(len(run)))[:, None]
    rows = Rows(np.arange(len(run)) % 500, covariates, Split.of(run, 0 * run, rng))
    noise = ResidualBootstrap.fit(errors, covariates, 0 * run, rows, 1.0)

    blocks, zeros = BlockSampler(noise), np.zeros(200, int)
    for kind, expected in ((rough, 0.9), (~rough, 0.0)):
        volatility, drawn = np.full(200, np.median(noise.volatility[kind])), [zeros - 1]
        for _ in range(100):
            drawn.append(blocks.advance(drawn[-1], zeros, zeros, volatility, rng))
        samples = noise.samples[np.array(drawn[1:]), 0]
        assert np.corrcoef(samples[1:].ravel(), samples[:-1].ravel())[0, 1] == pytest.approx(
            expected, abs=0.07
        )
