"""Gymnasium's HalfCheetah, whose real motors are stronger."""

from functools import partial
from typing import Any

import gymnasium
import numpy as np

from offenv.bench.paper.base_policies import Dithered, trained
from offenv.bench.paper.experiment import Experiment
from offenv.bench.task import Task
from offenv.core.arrays import Array

GAMMA, HORIZON = 0.99, 150
_POWER = 0.9


def make(power: float = _POWER) -> gymnasium.Env:
    """`power` multiplies the stock model's torques."""
    env: Any = gymnasium.make("HalfCheetah-v5", max_episode_steps=HORIZON)
    env.unwrapped.model.actuator_gear[:] *= power
    return env


def gallop(gains: Array, obs: Array) -> Array:
    """The last row of `gains` is a constant."""
    return np.clip(obs @ gains[:-1] + gains[-1], -1, 1)


def _tasks(power: float, delta: float) -> dict[str, Task]:
    noisy = partial(Dithered, partial(gallop, trained("halfcheetah")))
    real = partial(make, power)
    return {
        str(alpha): Task(make, real, noisy(alpha), {"behaviour": noisy(delta)}, HORIZON, GAMMA)
        for alpha in (0.0, 0.1, 0.2)
    }


EXPERIMENT = Experiment(
    "HalfCheetah",
    _tasks,
    gap=1.3,
    delta=0.5,
    swept_target="0.1",
    deltas=(0.4, 0.5, 0.6),
    gaps=(1.0, 1.3, 1.6),
    gap_percent=lambda power: 100 * (power / _POWER - 1),
    gap_label="Torque, % above the simulator's",
    truth_episodes=20_000,
)
