"""CartPole under stronger gravity: Gymnasium's equations, for many carts at once."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.bench.paper.base_policies import SometimesRandom, trained
from offenv.bench.paper.experiment import Experiment
from offenv.bench.task import Task
from offenv.core.arrays import Array

GAMMA, HORIZON = 0.99, 200
_GRAVITY = 9.81
_FORCE, _POLE_MASS, _TOTAL_MASS, _HALF_LENGTH = 10.0, 0.1, 1.1, 0.5
_TRACK, _TILT = 2.4, np.radians(12)


@dataclass(frozen=True)
class CartPole:
    gravity: float = _GRAVITY

    dt: ClassVar = 0.02
    observation_space: ClassVar = Box(-np.inf, np.inf, (4,), np.float64)
    action_space: ClassVar = Discrete(2)
    observation_names: ClassVar = ("x", "x_dot", "theta", "theta_dot")

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        state = rng.uniform(-0.05, 0.05, (n, 4))
        return state, state

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        _, speed, tilt, turning = state.T
        sin, cos, lever = np.sin(tilt), np.cos(tilt), _POLE_MASS * _HALF_LENGTH / _TOTAL_MASS
        push = _FORCE * (2 * action - 1) / _TOTAL_MASS + lever * turning**2 * sin
        spin = (self.gravity * sin - cos * push) / (_HALF_LENGTH * 4 / 3 - lever * cos**2)
        state = state + self.dt * np.column_stack([speed, push - lever * spin * cos, turning, spin])
        fallen = (np.abs(state[:, 0]) > _TRACK) | (np.abs(state[:, 2]) > _TILT)
        return state, state, np.ones(len(state)), fallen

    def sync(self, state: Array, obs: Array) -> Array:
        return obs


def balance(gains: Array, obs: Array) -> Array:
    return (obs @ gains > 0).astype(int)


def _tasks(gravity: float, delta: float) -> dict[str, Task]:
    noisy = partial(SometimesRandom, partial(balance, trained("cartpole")), 2)
    return {
        str(alpha): Task(
            CartPole(), CartPole(gravity), noisy(alpha), {"behaviour": noisy(delta)}, HORIZON, GAMMA
        )
        for alpha in (0.2, 0.5, 0.8)
    }


EXPERIMENT = Experiment(
    "CartPole",
    _tasks,
    gap=15.0,
    delta=0.6,
    swept_target="0.5",
    deltas=(0.6, 0.7, 0.8),
    gaps=(12.0, 15.0, 20.0, 30.0),
    gap_percent=lambda gravity: 100 * (gravity / _GRAVITY - 1),
    gap_label="Gravity, % above the simulator's",
    truth_episodes=400_000,
)
