import numpy as np
import pytest

from offenv.learning.folds import Split
from offenv.learning.gaussian_process import KernelFeatures, posterior_draws


def test_the_draws_match_the_exact_posterior_among_the_data_and_beyond():
    rng, noise, amplitude = np.random.default_rng(0), 0.2, 1.5
    inputs, probes = rng.uniform(-1, 1, (400, 1)), np.array([[0.0], [0.6], [3.0]])
    features = KernelFeatures.of(inputs, [1], [1.0], rng)
    seen, asked = features(inputs).astype(float), features(probes).astype(float)
    targets = np.sin(2 * inputs) + noise * rng.standard_normal((400, 1))
    covariance = np.linalg.inv(seen.T @ seen / noise**2 + np.eye(seen.shape[1]) / amplitude**2)
    exact_mean = asked @ covariance @ seen.T @ targets[:, 0] / noise**2
    exact_spread = np.sqrt(np.diag(asked @ covariance @ asked.T))

    draws = []
    for _ in range(20):
        split = Split.of(np.arange(400) // 10, np.zeros(400, int), rng)
        mean, offsets = posterior_draws(seen, targets, np.array([amplitude]), np.arange(400) % 10, split, rng)
        draws += [*((mean + offsets)[..., 0] @ asked.T)]
    assert np.all(np.abs(np.mean(draws, axis=0) - exact_mean) < exact_spread / 2)
    assert np.std(draws, axis=0) == pytest.approx(exact_spread, rel=0.5)
    assert exact_spread[2] > 20 * exact_spread[0]
