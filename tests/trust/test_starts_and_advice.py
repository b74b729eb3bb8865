from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np
import pytest
from gymnasium.spaces import Box
from scipy.stats import ks_2samp

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Feedback, Ledge, Slider, Walker
from offenv.bench.task import Task
from offenv.trust.starts import _differ


class Farther(Slider):
    def reset(self, n, rng):
        hidden, obs = super().reset(n, rng)
        return self.sync(hidden, obs + np.array([1.0, 0])), obs + np.array([1.0, 0])


TASK = replace(slider_task(Slider(), Slider()), horizon=30)


def evaluate(task, episodes=12, **options):
    return offenv.evaluate(task.policy, task.simulator, task.logs(episodes, 0), horizon=30, **options)


def test_starts_that_differ_are_named_with_what_they_cost():
    task = replace(TASK, real=Farther())
    found = evaluate(task, 40)
    (reason,) = [each for each in found.reasons if "start elsewhere" in each]
    assert found.verdict != "supported" and "position is 2" in reason and "starts='logs'" in reason
    change = float(reason.split("return by ")[1].split(". ")[0])
    assert change == pytest.approx(task.truth(4000)[0] - found.value, rel=0.2)
    assert evaluate(task, 40, starts="logs").verdict == "supported"


def test_equal_starts_pass_in_silence():
    found = evaluate(TASK)
    assert found.verdict == "supported" and "start" not in " ".join(found.reasons)


def test_the_advice_is_where_the_policy_goes_and_the_logs_do_not():
    task = replace(TASK, policy=Feedback((4, 2.5), aim=2.5))
    found = evaluate(task)
    region = found.log_next[0]
    logged = np.concatenate([episode.observations[:-1, 0] for episode in task.logs(12, 0)])
    low, high = region.ranges["position"]
    assert high > 2 and np.mean(logged > low) < 0.25
    assert region.share > 0.5 > 5 * region.logged_share
    assert f"Log next:\n  - {region}"[:40] in str(found)


def test_discrete_advice_names_values_and_not_ranges():
    task = Task(Ledge(), Ledge(), Walker(4), {"low": Walker(1)}, 30)
    found = evaluate(task)
    assert found.verdict == "unsupported"
    assert (39, 39) in found.log_next[0].ranges.values()  # the top right corner, where it stays


@dataclass
class Braked:
    """A cart whose drag acts at any speed, and whose brake acts only on actions below zero."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Box(-1.0, 1.0, (1,))
    observation_names = ("speed",)
    free_parameters = MappingProxyType({"drag": (0.1, 0.02, 0.3), "brake": (1.0, 0.5, 2.0)})
    drag: float = 0.1

    def reset(self, n, rng, parameters=None):
        speed = rng.uniform(1, 3, (n, 1))
        return (speed, parameters or {"drag": self.drag, "brake": 1.0}), speed

    def step(self, state, action, rng):
        speed, values = state[0][:, 0], state[1]
        push = np.where(action[:, 0] < 0, values["brake"], 1) * action[:, 0]
        speed = ((1 - values["drag"]) * speed + 0.3 * push)[:, None]
        return (speed, values), speed, speed[:, 0], np.zeros(len(speed), bool)

    def sync(self, state, obs):
        return obs, state[1]


def test_it_names_the_parameter_that_matters_and_that_the_logs_leave_free():
    driving = {"on": lambda obs, rng: rng.uniform(0, 1, obs.shape)}
    logs = Task(None, Braked(drag=0.15), None, driving, 8).logs(10, 0)
    policies = {"brakes": lambda obs: np.where(obs > 2, -0.8, 0.6), "drives": lambda obs: 0 * obs + 0.5}
    found = offenv.compare(policies, Braked(), logs, horizon=8, max_rollouts=256)
    first = found["brakes"].log_next[0]
    assert first.parameter == "brake" and first.effect > 0.1 and first.logged_share < 0.05
    assert "to pin down brake" in str(first)
    assert all(each.parameter != "brake" for each in found["drives"].log_next)


@pytest.mark.parametrize(("logged", "shift"), [(1, 9.0), (5, 2.0), (12, 1.0), (40, 0.5), (200, 0.3)])
def test_the_test_of_the_starts_agrees_with_scipys_exact_one(logged, shift):
    rng = np.random.default_rng(logged)
    real, simulated = rng.normal(shift, 1, logged), rng.normal(0, 1, 1000)
    exact = ks_2samp(real, simulated, method="exact").pvalue
    assert _differ(real, simulated, 2 * exact)
    assert not _differ(real, simulated, exact / 2)
