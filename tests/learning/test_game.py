import numpy as np
import pytest

from offenv.learning.game import STEPS_A_ROUND, optimistic_gda


def bilinear(parameters, average, noise):
    return (parameters["low"] - 0.5 + noise) * (parameters["high"] + 0.3)


def test_it_finds_a_saddle_that_plain_descent_ascent_would_circle():
    rng = np.random.default_rng(0)
    found = optimistic_gda(
        bilinear,
        {"low": np.float32(0), "high": np.float32(0)},
        {"low": 0.05, "high": -0.05},
        lambda: rng.normal(0, 0.05, STEPS_A_ROUND).astype(np.float32),
        steps=10_000,
        memory=2000,
        label="",
    )
    assert (found["low"], found["high"]) == pytest.approx((0.5, -0.3), abs=0.05)
