"""The equations of Pendulum and CartPole."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.gym.stock.batch import nearest_angles

# Far above what a step takes. It stands for the policy too, whose cost nothing declares.
_STEP_COST = 12.0


class Pendulum:
    step_cost = _STEP_COST

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        states = rng.uniform([-np.pi, -1], [np.pi, 1], (n, 2))
        return states, self._observe(states)

    def step(self, states: Array, action: Array) -> tuple[Array, Array, Array, Array]:
        env, (angle, speed) = self._env, states.T
        torque = np.clip(action[:, 0], -env.max_torque, env.max_torque).astype(action.dtype)
        cost = ((angle + np.pi) % (2 * np.pi) - np.pi) ** 2 + speed**2 / 10 + torque**2 / 1000
        acceleration = 1.5 * env.g / env.l * np.sin(angle) + 3 / (env.m * env.l**2) * torque
        speed = np.clip(speed + env.dt * acceleration, -env.max_speed, env.max_speed)
        states = np.column_stack([angle + env.dt * speed, speed])
        return states, self._observe(states), -cost, np.zeros(len(states), bool)

    def placed(self, states: Array, observation: Array) -> Array:
        cos, sin, speed = observation.T
        return np.column_stack([nearest_angles(cos, sin, states[:, 0]), speed])

    def _observe(self, states: Array) -> Array:
        angle, speed = states.T
        return np.column_stack([np.cos(angle), np.sin(angle), speed]).astype(np.float32)


class CartPole:
    step_cost = _STEP_COST

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        states = rng.uniform(-0.05, 0.05, (n, 4))
        return states, states.astype(np.float32)

    def step(self, states: Array, action: Array) -> tuple[Array, Array, Array, Array]:
        env, places, speeds = self._env, states[:, ::2], states[:, 1::2]
        cos, sin = np.cos(places[:, 1]), np.sin(places[:, 1])
        moment = env.polemass_length / env.total_mass
        push = (
            np.where(action == 1, 1, -1) * env.force_mag / env.total_mass + moment * speeds[:, 1] ** 2 * sin
        )
        turning = (env.gravity * sin - cos * push) / env.length
        turning /= 4 / 3 - env.masspole / env.total_mass * cos**2
        tau = np.reshape(env.tau, (-1, 1))
        later = speeds + tau * np.column_stack([push - moment * turning * cos, turning])
        places = places + tau * (speeds if env.kinematics_integrator == "euler" else later)
        states = np.stack([places, later], axis=2).reshape(-1, 4)
        limits = np.stack([env.x_threshold, env.theta_threshold_radians], axis=-1)
        fallen = np.asarray((np.abs(places) > limits).any(axis=1))
        reward = -1.0 * fallen if env._sutton_barto_reward else np.ones(len(states))
        return states, states.astype(np.float32), reward, fallen

    def placed(self, states: Array, observation: Array) -> Array:
        return observation
