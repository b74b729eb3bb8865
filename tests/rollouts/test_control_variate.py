import numpy as np
from gymnasium.spaces import Box

from offenv.core.budget import FULL
from offenv.rollouts.control_variate import StartControlVariate
from offenv.simulators.open import open_simulator


class Starts:
    observation_space, action_space = Box(-np.inf, np.inf, (8,)), Box(-1, 1, (1,))

    def reset(self, n, rng):
        return None, rng.standard_normal((n, 8))

    def step(self, state, action, rng):
        raise AssertionError


def test_it_is_unbiased_knows_its_error_and_finds_the_direction_that_matters():
    sim, rng, errors, claimed = open_simulator(Starts()), np.random.default_rng(0), [], []
    for _ in range(200):
        first = sim.reset(200, rng)[1]
        # Of mean 2 and variance 8.09.
        returns = (first[:, 0] + first[:, 1]) ** 2 + 0.3 * rng.standard_normal(200)
        adjusted, extra = StartControlVariate(sim, None, FULL, rng)(first, returns)
        errors.append(adjusted.mean() - 2)
        claimed.append(adjusted.var(ddof=1) / 200 + extra.var() / len(extra))
    error = np.sqrt(np.mean(np.square(errors)))
    assert abs(np.mean(errors)) < 3 * error / np.sqrt(200)
    assert 0.75 < error / np.sqrt(np.mean(claimed)) < 1.3
    assert error < 0.55 * np.sqrt(8.09 / 200)
