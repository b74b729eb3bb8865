"""Whatever the input, a method gives a finite answer that it does not overrate, or names the problem."""

import math
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import offenv
from offenv.bench.machines import Feedback, Ledge, Slider, Walker
from offenv.bench.task import Task

METHODS = ["beta-gendice", "dr-dice", "beta-kernel", "beta-q-linear", "fqe", "residual"]
SLIDING = Task(Slider(), Slider(mass=1.5), Feedback((3.0, 2.0)), {"a": Feedback((2.0, 1.5), 0.8)}, 10, 0.9)
WALKING = Task(Ledge(0.0), Ledge(0.3), Walker(2), {"a": Walker(2, 0.5)}, 10, 0.9)


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    for name in ("flow.dice._STEPS", "flow.fqe._MOST_STEPS", "residual._STEPS"):
        monkeypatch.setattr(f"offenv.estimators.{name}", 150)


def evaluate(task, logs, method, **options):
    options = {"gamma": task.gamma, "horizon": task.horizon, "method": method} | options
    found = offenv.evaluate(task.policy, task.simulator, logs, **options)
    assert np.isfinite(found.interval).all() and found.interval[0] <= found.value <= found.interval[1]
    return found


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("task", [SLIDING, WALKING], ids=["continuous", "discrete"])
def test_one_logged_step_cannot_tell(task, method):
    assert evaluate(task, replace(task, episode_length=1).logs(1, 0), method).verdict == "unsupported"


@pytest.mark.parametrize("method", METHODS)
def test_with_no_future_the_value_is_the_first_reward(method):
    task = replace(WALKING, gamma=0.0, horizon=math.inf, episode_length=10)
    assert evaluate(task, task.logs(300, 0), method).value == pytest.approx(task.truth(5000)[0], abs=0.1)


class Vast:
    observation_space, action_space = Discrete(5000), Box(-1, 1, (1,))

    def reset(self, n, rng):
        return np.zeros(n, int), np.zeros(n, int)

    def step(self, state, action, rng):
        return state, state, action[:, 0], state > 0


def test_too_many_inputs_are_refused():
    task = Task(
        Vast(), Vast(), lambda obs: np.zeros((len(obs), 1)), {"a": lambda obs: obs[:, None] * 0.0}, 5, 0.9
    )
    with pytest.raises(offenv.InputError, match="5,001 inputs"):
        evaluate(task, task.logs(2, 0), "fqe")
