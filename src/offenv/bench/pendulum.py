"""Gymnasium's Pendulum, whose stand-in feels more gravity."""

from functools import partial

import gymnasium
import numpy as np

from offenv.bench.paper.base_policies import Dithered
from offenv.bench.task import Task
from offenv.core.arrays import Array


def swing_up(obs: Array) -> Array:
    """Pump energy until near the top, then balance."""
    angle, speed = np.arctan2(obs[:, 1], obs[:, 0]), obs[:, 2]
    pump = -speed * (speed**2 / 2 + 15 * (obs[:, 0] - 1))
    return np.clip(np.where(obs[:, 0] > 0.9, -10 * angle - 2 * speed, pump), -2, 2)[:, None]


def pendulum_task() -> Task:
    controllers = {"calm": Dithered(swing_up, 0.7), "rough": Dithered(swing_up, 1.5)}
    real = partial(gymnasium.make, "Pendulum-v1", g=13.0)
    return Task("Pendulum-v1", real, Dithered(swing_up, 0.2), controllers, horizon=200)
