"""Small systems on which mistakes in the set-up are planted."""

import re
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

import offenv
from offenv.bench.task import Task
from offenv.checks.mistakes import find_mistakes
from offenv.core.budget import FULL
from offenv.logs.prepare import prepare
from offenv.simulators.open import open_simulator


@dataclass(frozen=True)
class Point:
    """A point in the plane whose action is its velocity."""

    motor: float = 1.0
    noise: float = 0.0
    reports_velocity: bool = False

    dt = 0.1
    action_space = Box(-1.0, 1.0, (2,), np.float64)

    @property
    def observation_space(self):
        return Box(-np.inf, np.inf, (4 if self.reports_velocity else 2,), np.float64)

    def reset(self, n, rng):
        position = rng.uniform(-2, 2, (n, 2))
        return position, self._observe(position, np.zeros((n, 2)))

    def step(self, position, action, rng):
        velocity = self.motor * action
        position = position + self.dt * velocity + self.noise * rng.standard_normal(position.shape)
        return (
            position,
            self._observe(position, velocity),
            -np.abs(position).sum(1),
            np.zeros(len(action), bool),
        )

    def sync(self, position, obs):
        return obs[:, :2]

    def _observe(self, position, velocity):
        return np.hstack([position, velocity]) if self.reports_velocity else position


def point_task(real):
    def home(obs, rng):
        return -obs[:, :2] + 0.3 * rng.standard_normal((len(obs), 2))

    return Task(replace(real, motor=1.0, noise=0.0), real, home, {"home": home}, horizon=40)


def turned(obs, way):
    """Turn a `Rover`'s velocity by its heading (1), or back (-1)."""
    velocity = (obs[:, 3] + 1j * obs[:, 4]) * np.exp(1j * way * obs[:, 2])
    return np.column_stack([obs[:, :3], velocity.real, velocity.imag, obs[:, 5]])


@dataclass(frozen=True)
class Rover:
    """A hovercraft whose columns have no names: x, y, heading and their rates."""

    body: bool  # whether it reports its velocity in its own frame
    mass: float = 1.0
    drag: float = 0.5
    noise: float = 0.0

    dt = 0.05
    observation_space = Box(-np.inf, np.inf, (6,), np.float64)
    action_space = Box(-1.0, 1.0, (3,), np.float64)

    def reset(self, n, rng):
        state = rng.uniform(-1, 1, (n, 6)) * [1, 1, 3, 0.1, 0.1, 0.1]
        return state, self._observe(state, rng)

    def step(self, state, action, rng):
        push = turned(np.hstack([state[:, :3], action * [3, 2, 4]]), 1)[:, 3:]
        rates = state[:, 3:] + self.dt * (push / self.mass - self.drag * state[:, 3:])
        state = np.hstack([state[:, :3] + self.dt * rates, rates])
        return state, self._observe(state, rng), -np.abs(state[:, :2]).sum(1), np.zeros(len(state), bool)

    def sync(self, state, obs):
        return turned(obs, 1) if self.body else obs

    def _observe(self, state, rng):
        return (turned(state, -1) if self.body else state) + self.noise * rng.standard_normal(state.shape)


def rover_task(body):
    def wander(obs, rng):
        return np.array([0.3, 0, 0]) + 0.6 * rng.standard_normal((len(obs), 3))

    real = Rover(body, mass=1.3, drag=0.8, noise=0.002)
    return Task(Rover(body), real, wander, {"wander": wander}, horizon=60)


def check(simulator, logs, budget=FULL):
    """Return what the check of the set-up finds, apart from notes."""
    sim = open_simulator(simulator)
    return [each for each in find_mistakes(sim, prepare(logs, sim), 0, budget) if each.severity != "note"]


def planted(logs, see=None, act=None):
    see, act = see or np.copy, act or np.copy
    return [replace(each, observations=see(each.observations), actions=act(each.actions)) for each in logs]


def pasted(found, logs):
    """Run the call of `read_logs` that the first diagnostic prints."""
    call = re.search(r"read_logs\(.*?\)", found[0].message)[0]
    return eval(call.replace("...", "logs"), {"read_logs": offenv.read_logs, "logs": logs})


def assert_same(logs, clean):
    for field in ("observations", "actions"):
        own, other = (np.concatenate([getattr(episode, field) for episode in each]) for each in (logs, clean))
        np.testing.assert_allclose(own, other, rtol=1e-4, atol=1e-4)
