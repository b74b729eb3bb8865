import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from offenv.core.objective import Objective
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions
from offenv.estimators.beta import fit_beta, thin
from offenv.rollouts.occupancy import Occupancy

LINE = EnvSpec(Box(-np.inf, np.inf, (1,)), Discrete(2), ("x",))
TABLE = EnvSpec(Discrete(3, start=5), Discrete(2), ("x",))
FOREVER = Objective(0.9, None)


def logged(observation, action, length=10):
    n = len(action)
    lengths, no = np.full(n // length, length), np.zeros(n, bool)
    names = (None,) * len(lengths)
    return Transitions(observation, action, action, np.zeros(n), no, observation, ~no, lengths, names)


def simulated(observation, action, time=None):
    n = len(action)
    time, zeros = np.zeros(n, int) if time is None else time, np.zeros(n)
    weight = np.full(n, 10 / n)
    return Occupancy(observation, action, zeros, observation, zeros > 0, time, np.arange(n), zeros, weight)


def test_regression_recovers_a_gaussian_ratio_beyond_ten():
    rng, n = np.random.default_rng(0), 20_000
    logs = logged(rng.normal(0, 1, (n, 1)), rng.integers(2, size=n))
    occupancy = simulated(rng.normal(1.5, 0.5, (n, 1)), (rng.random(n) < 0.9).astype(int))
    beta = fit_beta(LINE, logs, occupancy, FOREVER, rng)

    x, action = logs.observation[beta.rows, 0], logs.action[beta.rows]
    ratio = 2 * np.exp(x**2 / 2 - 2 * (x - 1.5) ** 2) * np.where(action, 1.8, 0.2)
    learnt = beta.weights * n / 10
    assert np.mean(np.abs(learnt - ratio)) < 0.15
    assert learnt.max() > 12
    assert beta.weights.sum() == pytest.approx(10)
    assert beta.found == pytest.approx(1, abs=0.15)
    assert not beta.times.any()


def test_rows_are_given_the_times_at_which_the_simulator_is_there():
    rng, n = np.random.default_rng(1), 10_000
    time = rng.integers(20, size=n)
    logs = logged(rng.uniform(-1, 3, (n, 1)), np.zeros(n, int))
    occupancy = simulated(rng.normal(time / 10, 0.2)[:, None], np.zeros(n, int), time)
    beta = fit_beta(LINE, logs, occupancy, Objective(1.0, 20), rng)

    assert len(beta.rows) <= 60_000
    for moment in (0, 10, 19):
        now = beta.times == moment
        mean = np.average(logs.observation[beta.rows[now], 0], weights=beta.weights[now])
        assert mean == pytest.approx(moment / 10, abs=0.08)


@pytest.mark.parametrize("horizon", [None, 3])
def test_counts_reproduce_the_occupancy(horizon):
    rng, n = np.random.default_rng(2), 3000
    logs = logged(5 + rng.choice(3, n, p=[0.9, 0.09, 0.01]), rng.integers(2, size=n))
    state = rng.integers(3, size=n)
    time = np.minimum(state + rng.integers(2, size=n), 2)
    beta = fit_beta(TABLE, logs, simulated(5 + state, np.ones(n, int), time), Objective(0.9, horizon), rng)

    timed = horizon is not None
    weighted = np.bincount(3 * (logs.observation[beta.rows] - 5) + beta.times, beta.weights, 9)
    assert weighted == pytest.approx(np.bincount(3 * state + time * timed, minlength=9) * 10 / n, abs=0.01)
    assert logs.action[beta.rows].all()


@pytest.mark.parametrize("spec", [LINE, TABLE])
def test_without_overlap_nothing_is_found_and_weights_stay_finite(spec):
    rng = np.random.default_rng(3)
    observation = rng.normal(size=(500, 1)) if spec is LINE else np.full(500, 5)
    logs, occupancy = logged(observation, np.zeros(500, int)), simulated(observation, np.ones(500, int))
    beta = fit_beta(spec, logs, occupancy, Objective(1.0, 5), rng)
    assert beta.found < 0.01
    assert beta.weights.sum() == pytest.approx(10)


def test_thinning_keeps_weighted_sums():
    rng = np.random.default_rng(4)
    weights = np.exp(2 * rng.normal(size=50_000))
    kept, thinned = thin(weights, 5000, rng)
    light = weights < 1
    assert len(kept) == 5000
    assert thinned.sum() == pytest.approx(weights.sum(), rel=0.02)
    assert thinned[light[kept]].sum() == pytest.approx(weights[light].sum(), rel=0.2)


@pytest.mark.parametrize(("form", "cap"), [("tanh", 10), ("squared", np.inf)])
def test_the_papers_objective_recovers_the_ratio_as_far_as_its_network_reaches(form, cap):
    rng, n = np.random.default_rng(0), 20_000
    logs = logged(rng.normal(0, 1, (n, 1)), rng.integers(2, size=n))
    occupancy = simulated(rng.normal(1.5, 0.5, (n, 1)), (rng.random(n) < 0.9).astype(int))
    beta = fit_beta(LINE, logs, occupancy, FOREVER, rng, form)

    x, action = logs.observation[beta.rows, 0], logs.action[beta.rows]
    ratio = 2 * np.exp(x**2 / 2 - 2 * (x - 1.5) ** 2) * np.where(action, 1.8, 0.2)
    learnt = beta.weights * beta.found * n / 10
    assert np.mean(np.abs(learnt - np.minimum(ratio, cap))) < 0.15
    assert learnt.max() == pytest.approx(min(ratio.max(), cap), rel=0.2)
