"""Every named method, against dynamic programming on a small process."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from gymnasium.spaces import Box

import offenv
from offenv.bench.exact import Table, tabular_discounted, tabular_rewards, tabular_terminating
from offenv.estimators.names import NAMES

METHODS = [name for name in NAMES if name not in ("auto", "grounded", "simulator")]
DICE = [
    "dualdice",
    "gendice",
    "gradientdice",
    "dr-dice",
    "beta-dualdice",
    "beta-gendice",
    "beta-gradientdice",
]
READ_OUT = [name for name in METHODS if name.startswith("beta-") and name != "beta-dice"]


@cache
def problem(name):
    task = {"endless": tabular_discounted, "rewards": tabular_rewards}.get(name, tabular_terminating)()
    if name == "terminating":
        task = replace(task, gamma=0.9, horizon=12, exact_value=task.real.value(task.policy, 0.9, 12))
    return task, task.logs(1500, 0)


def estimate(name, method, **options):
    task, logs = problem(name)
    options = {"gamma": task.gamma, "horizon": task.horizon, "method": method} | options
    return offenv.evaluate(task.policy, task.simulator, logs, **options), task.exact_value


def assert_closes_the_gap(found, truth, share=1 / 8):
    assert abs(found.value - truth) < share * abs(found.sim_value - truth)
    assert found.verdict != "unsupported", found.reasons


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["endless", "terminating"])
def test_a_table(name, method):
    found, truth = estimate(name, method)
    assert_closes_the_gap(found, truth)
    assert found.method == method


@dataclass(frozen=True)
class OneHot:
    """The same process behind a continuous observation, so that networks and smooth features are used."""

    table: Table
    observation_space = Box(0, 1, (8,), np.float64)

    @property
    def action_space(self):
        return self.table.action_space

    def reset(self, n, rng):
        state, _ = self.table.reset(n, rng)
        return state, np.eye(8)[state]

    def step(self, state, action, rng):
        state, _, reward, terminated = self.table.step(state, action, rng)
        return state, np.eye(8)[state], reward, terminated


@pytest.mark.parametrize(
    "method",
    [
        # Each DICE objective runs either with beta or without it.
        pytest.param(
            name,
            marks=[pytest.mark.slow] if name in ("beta-dualdice", "beta-gendice", "gradientdice") else [],
        )
        for name in METHODS
        if name not in ("residual", "beta-dice")
    ],
)
def test_networks_and_smooth_features(method):
    task, logs = problem("terminating")
    logs = [replace(episode, observations=np.eye(8)[episode.observations]) for episode in logs]
    found = offenv.evaluate(
        lambda obs, rng: task.policy(obs.argmax(axis=1), rng),
        OneHot(task.simulator),
        logs,
        gamma=task.gamma,
        horizon=task.horizon,
        method=method,
    )
    assert_closes_the_gap(found, task.exact_value, 1 / 5)


@pytest.mark.parametrize("method", READ_OUT)
def test_only_logged_rewards_see_that_the_simulators_are_wrong(method):
    task, _ = problem("rewards")
    believed = replace(task.real, rewards=task.simulator.rewards).value(task.policy, task.gamma, task.horizon)
    assert abs(believed / task.exact_value - 1) > 0.3
    assert estimate("rewards", method)[0].value == pytest.approx(task.exact_value, rel=0.06)
    assert estimate("rewards", method, readout="simulator")[0].value == pytest.approx(believed, rel=0.06)


@pytest.mark.parametrize("method", METHODS)
def test_gamma_one(method):
    if method in DICE:
        with pytest.raises(offenv.InputError, match=r"needs gamma below 1.*'beta-dice'"):
            estimate("undiscounted", method)
    else:
        assert_closes_the_gap(*estimate("undiscounted", method))


@pytest.mark.parametrize("method", ["gradientdice", "beta-dualdice", "beta-q-linear", "fqe"])
def test_logs_that_never_take_the_policys_action_cannot_tell(method):
    task = tabular_discounted()
    logs = replace(task, controllers={"left": lambda obs, rng: rng.integers(2, size=len(obs))}).logs(50, 0)
    found = offenv.evaluate(task.policy, task.simulator, logs, gamma=0.95, horizon=math.inf, method=method)
    assert found.verdict == "unsupported"
    assert "did not converge" in found.reasons[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fqe", "beta": "tanh"}, "'fqe' takes no beta"),
        ({"method": "auto", "readout": "simulator"}, "takes no readout.*beta-gradientdice"),
        ({"method": "beta-q", "beta": "relu"}, "logistic, tanh or squared"),
        ({"method": "beta-q", "readout": None}, "logged or simulator"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(offenv.InputError, match=message):
        estimate("endless", **options)
