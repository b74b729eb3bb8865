import numpy as np
import pytest

from offenv.bench.exact import EXACT_TASKS
from offenv.core.objective import Objective
from offenv.estimators.doubly_robust import BiasCorrection, doubly_robust_correction
from offenv.estimators.problem import Problem
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.logs.prepare import prepare
from offenv.policies.open import open_policy
from offenv.rollouts.replay import replay
from offenv.rollouts.run import roll_out
from offenv.simulators.open import open_simulator


def towards(simulator, real, share):
    """A simulator with only `share` of the gap left."""
    fields = {
        name: value + share * (getattr(simulator, name) - value)
        if name in ("moves", "a", "b", "noise")
        else value
        for name, value in vars(real).items()
    }
    return type(real)(**fields)


@pytest.mark.parametrize("name", ["tabular-terminating", "linear-noisy"])
def test_it_measures_the_bias_of_a_nearly_right_simulator(name):
    task, rng = EXACT_TASKS[name](), np.random.default_rng(0)
    simulator = towards(task.simulator, task.real, 0.15)
    sim, objective = open_simulator(simulator), Objective(task.gamma, task.horizon)
    logs = prepare(task.logs(3000, 0), sim)
    predicted = replay(sim, logs, np.stack([logs.action] * 4), rng)
    held_out = OutOfFoldPredictions(
        np.arange(len(logs)), predicted.observation, predicted.reward, 1.0 * predicted.terminated
    )
    occupancy = roll_out(open_policy(task.policy, sim.spec), sim, objective, rng).occupancy
    found = doubly_robust_correction(Problem(sim, logs, objective, 0), held_out, occupancy, rng)
    bias = task.exact_value - simulator.value(task.policy, task.gamma, task.horizon)
    assert abs(found.bias - bias) < max(2.5 * found.standard_error, 0.2 * abs(bias)) < abs(bias)


def test_only_a_clear_bias_is_applied():
    assert BiasCorrection(2.0, 1.0).shrunk == 0
    assert BiasCorrection(-30.0, 1.0).shrunk == pytest.approx(-29.7)
