"""A cart whose motor is weaker than its simulator's, and ways to spoil logs."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from gymnasium.spaces import Box

from offenv.bench.machines import Feedback
from offenv.bench.task import Task
from offenv.checks.screening import screen
from offenv.simulators.open import open_simulator

POLICY, HORIZON = Feedback((3.0, 2.0)), 50
CONTROLLERS = {
    "soft": Feedback((1.5, 1.0), 0.8),
    "damped": Feedback((3.0, 3.0), 0.8),
    "stiff": Feedback((5.0, 2.5), 0.8),
    "springy": Feedback((2.5, 1.2), 0.8),
}


@dataclass(frozen=True)
class Cart:
    motor: float = 1.0
    gusts: float = 0.0
    pushes: float = 0.0  # their chance in a step
    wall: float = -np.inf
    top_speed: float = np.inf
    friction: float = 0.0
    dead_zone: float = 0.0
    fixed_start: bool = False

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-3.0, 3.0, (1,), np.float64)
    observation_names = ("position", "velocity")

    def reset(self, n, rng):
        state = (
            np.tile([1.0, 0.0], (n, 1)) if self.fixed_start else rng.uniform([0.5, -0.5], [1.5, 0.5], (n, 2))
        )
        return state, state

    def step(self, state, action, rng):
        n, (position, velocity) = len(state), state.T
        force = self.motor * np.sign(action[:, 0]) * np.maximum(np.abs(action[:, 0]) - self.dead_zone, 0)
        force += self.gusts * rng.standard_normal(n) + 30 * (rng.random(n) < self.pushes)
        velocity = np.clip(velocity + 0.1 * force, -self.top_speed, self.top_speed)
        velocity = np.sign(velocity) * np.maximum(np.abs(velocity) - 0.1 * self.friction, 0)
        position = position + 0.1 * velocity
        state = np.column_stack([np.maximum(position, self.wall), velocity * (position > self.wall)])
        return state, state, -(state[:, 0] ** 2), np.zeros(n, bool)

    def sync(self, state, obs):
        return obs


class FencedCart(Cart):
    def score(self, obs, action, next_obs):
        return -(next_obs[:, 0] ** 2), np.abs(next_obs[:, 0]) > 5


REAL = Cart(motor=0.6, gusts=0.1)


def logs_of(real=REAL, episodes=20, controllers=CONTROLLERS, seed=0):
    return editable(Task(Cart(), real, POLICY, controllers, HORIZON).logs(episodes, seed))


def logs_with_motors(motors, controllers=CONTROLLERS):
    """The controllers take turns."""
    turns = [{name: each} for name, each in controllers.items()]
    return [
        logs_of(replace(REAL, motor=motor), 1, turns[at % len(turns)], at)[0]
        for at, motor in enumerate(motors)
    ]


def editable(logs):
    fields = ("observations", "actions", "rewards")
    return [replace(each, **{name: getattr(each, name).copy() for name in fields}) for each in logs]


def screened(logs, sim=None):
    return screen(logs, open_simulator(sim or Cart()))


def found(logs, sim=None):
    """Each finding's code, episodes and columns."""
    return [(each.code, each.episodes, each.columns) for each in screened(logs, sim).diagnostics]


def spike(logs):
    logs[3].observations[20, 0] = 9999
    return logs


def freeze(logs):
    for at in (1, 5, 8, 12, 19):
        logs[at].observations[15:, 1] = logs[at].observations[15, 1]
    return logs


def garble(logs):
    logs[7].observations[:] = np.random.default_rng(0).standard_normal(logs[7].observations.shape)
    return logs


def auto_reset(logs):
    for ended, following in pairwise(logs):
        ended.observations[-1] = following.observations[0]
    return logs


def double(logs):
    return logs + editable(logs)


BOTH = ("position", "velocity")
FAULTS = {
    spike: ("spikes", (3,), ("position",)),
    freeze: ("frozen-sensor", (1, 5, 8, 12, 19), ("velocity",)),
    garble: ("garbled-episodes", (7,), BOTH),
    auto_reset: ("auto-reset", tuple(range(19)), ()),
    double: ("copied-episodes", tuple(range(20, 40)), ()),
}
