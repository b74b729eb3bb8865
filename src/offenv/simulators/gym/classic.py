"""Sync for Gymnasium's classic-control and toy-text environments."""

import math
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.gym.family import Family, nearest_angle


def _read_state(env: Any) -> Any:
    return env.state


def _write_state(env: Any, observation: Array) -> None:
    env.state = observation.copy()


def _revive_cartpole(env: Any) -> None:
    env.steps_beyond_terminated = None  # otherwise its next fall earns a different reward


def _read_pendulum(env: Any) -> list[float]:
    angle, speed = env.state
    return [math.cos(angle), math.sin(angle), speed]


def _write_pendulum(env: Any, observation: Array) -> None:
    cos, sin, speed = observation.tolist()
    env.state = np.array([nearest_angle(cos, sin, float(env.state[0])), speed])


def _read_acrobot(env: Any) -> list[float]:
    first, second, *speeds = env.state
    return [math.cos(first), math.sin(first), math.cos(second), math.sin(second), *speeds]


def _write_acrobot(env: Any, observation: Array) -> None:
    cos1, sin1, cos2, sin2, *speeds = observation.tolist()
    env.state = np.array([math.atan2(sin1, cos1), math.atan2(sin2, cos2), *speeds])


def _read_cell(env: Any) -> Any:
    return env.s


def _write_cell(env: Any, observation: int) -> None:
    env.s = observation


def _named(names: str) -> dict[str, Any]:
    return {"observation_names": names.split()}


# By the module, under gymnasium.envs, that defines the environment's class.
FAMILIES = {
    "classic_control.cartpole": Family(
        _read_state, _write_state, 20, _named("x x_dot theta theta_dot"), _revive_cartpole
    ),
    "classic_control.pendulum": Family(
        _read_pendulum, _write_pendulum, 30, _named("cos_theta sin_theta theta_dot")
    ),
    "classic_control.acrobot": Family(
        _read_acrobot,
        _write_acrobot,
        80,
        _named("cos_theta1 sin_theta1 cos_theta2 sin_theta2 theta1_dot theta2_dot"),
    ),
    "classic_control.mountain_car": Family(_read_state, _write_state, 30, _named("position velocity")),
    "classic_control.continuous_mountain_car": Family(
        _read_state, _write_state, 15, _named("position velocity")
    ),
    "toy_text.taxi": Family(_read_cell, _write_cell, 30, _named("state")),
    "toy_text.frozen_lake": Family(_read_cell, _write_cell, 20, _named("cell")),
    "toy_text.cliffwalking": Family(_read_cell, _write_cell, 20, _named("cell")),
}
