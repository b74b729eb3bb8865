"""A pendulum in NumPy, and a stand-in for the real one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.bench.machines import Feedback
from offenv.bench.task import Task

DT, LENGTH, INERTIA, GRAVITY, DAMPING, AIM = 0.05, 0.5, 0.01, 9.81, 0.1, 1.0
FREE_PARAMETERS = {"mass": (1.0, 0.5, 2.0)}


def reward(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    return -((next_obs[:, 0] - AIM) ** 2)


def advance(library: Any, obs: Any, torque: Any, mass: Any, damping: float = DAMPING) -> Any:
    """One semi-implicit Euler step, as MuJoCo takes it, in NumPy, JAX or PyTorch."""
    angle, speed = obs[:, 0], obs[:, 1]
    total = torque - mass * GRAVITY * LENGTH * library.sin(angle) - damping * speed
    speed = speed + DT * total / (mass * LENGTH**2 + INERTIA)
    return library.stack([angle + DT * speed, speed], 1)


class NumpyPendulum:
    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-8, 8, (1,))
    observation_names = ("angle", "angle_dot")
    dt, free_parameters = DT, FREE_PARAMETERS

    def __init__(self, mass: float = 1.0, damping: float = DAMPING) -> None:
        self.mass, self.damping = mass, damping

    def reset(self, n: int, rng: np.random.Generator, parameters: Mapping | None = None) -> tuple:
        obs = np.column_stack([rng.uniform(-0.5, 0.5, n), np.zeros(n)])
        return (obs, parameters["mass"] if parameters else self.mass), obs

    def step(self, state: tuple, action: np.ndarray, rng: np.random.Generator) -> tuple:
        obs, mass = state
        after = advance(np, obs, action[:, 0], mass, self.damping)
        return (after, mass), after, *self.score(obs, action, after)

    def sync(self, state: tuple, obs: np.ndarray) -> tuple:
        return obs, state[1]

    def score(self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> tuple:
        return reward(obs, action, next_obs), np.zeros(len(obs), bool)


def task() -> Task:
    """The stand-in for the real pendulum is heavier and more damped."""
    controllers = {f"gain {gain}": Feedback((gain, 0.8), 1.5, aim=AIM) for gain in (4.0, 7.0, 12.0)}
    policy = Feedback((9.0, 1.2), 0.5, aim=AIM)
    return Task(NumpyPendulum(), NumpyPendulum(mass=1.3, damping=0.25), policy, controllers, horizon=50)
