"""The observations, rewards and starts of MuJoCo environments that read little but `qpos` and `qvel`."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.gym.stock.batch import nearest_angles
from offenv.simulators.physics import Physics


class _Task:
    """Observes `qpos`, less some leading coordinates, then `qvel`."""

    step_cost: float
    _floor_coordinates, _speed_limit = 1, np.inf

    def __init__(self, env: Any) -> None:
        self._env, self._physics = env, Physics(env.model, env.frame_skip)
        self._qpos, self._qvel = self._physics.qpos, self._physics.qvel
        skipped = self._floor_coordinates and env._exclude_current_positions_from_observation
        self._seen = slice(self._qpos.start + skipped * self._floor_coordinates, self._qpos.stop)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        states, scale = self._initial(n), self._env._reset_noise_scale
        states[:, self._qpos] += rng.uniform(-scale, scale, (n, self._env.model.nq))
        states[:, self._qvel] += scale * self._speed_noise(rng, (n, self._env.model.nv))
        return states, self._observe(states)

    def step(self, states: Array, action: Array) -> tuple[Array, Array, Array, Array]:
        after, _ = self._physics.advance(states, action)
        return after, self._observe(after), *self._outcome(states, action, after)

    def placed(self, states: Array, observation: Array) -> Array:
        """Speed beyond what the sensor reports is kept."""
        positions, speeds = np.split(observation, [self._seen.stop - self._seen.start], axis=1)
        states[:, self._seen] = positions
        states[:, self._qvel] = speeds + (states[:, self._qvel] - self._reported_speeds(states))
        return states

    def _initial(self, n: int) -> Array:
        states = np.tile(self._physics.at_rest, (n, 1))
        states[:, self._qpos], states[:, self._qvel] = self._env.init_qpos, self._env.init_qvel
        return states

    def _speed_noise(self, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        return rng.uniform(-1, 1, shape)

    def _observe(self, states: Array) -> Array:
        return np.hstack([states[:, self._seen], self._reported_speeds(states)])

    def _reported_speeds(self, states: Array) -> Array:
        return np.clip(states[:, self._qvel], -self._speed_limit, self._speed_limit)

    def _outcome(self, before: Array, action: Array, after: Array) -> tuple[Array, Array]:
        env, x = self._env, self._qpos.start
        progress = env._forward_reward_weight * (after[:, x] - before[:, x]) / env.dt
        return progress - env._ctrl_cost_weight * np.sum(action**2, axis=1), np.zeros(len(after), bool)


class HalfCheetah(_Task):
    step_cost = 40.0

    def _speed_noise(self, rng: np.random.Generator, shape: tuple[int, int]) -> Array:
        return rng.standard_normal(shape)


class Swimmer(_Task):
    step_cost, _floor_coordinates = 60.0, 2


class Walker(_Task):
    step_cost, _speed_limit = 100.0, 10.0

    def _outcome(self, before: Array, action: Array, after: Array) -> tuple[Array, Array]:
        env, healthy = self._env, self._healthy(after)
        reward = super()._outcome(before, action, after)[0] + env._healthy_reward * healthy
        return reward, ~healthy & bool(env._terminate_when_unhealthy)

    def _healthy(self, states: Array) -> Array:
        height, tilt = states[:, self._qpos][:, 1:3].T
        return _within(height, self._env._healthy_z_range) & _within(tilt, self._env._healthy_angle_range)


class Hopper(Walker):
    step_cost = 80.0

    def _healthy(self, states: Array) -> Array:
        rest = states[:, self._qpos.start + 2 : self._qvel.stop]
        return super()._healthy(states) & _within(rest, self._env._healthy_state_range).all(axis=1)


class InvertedPendulum(_Task):
    step_cost, _floor_coordinates = 25.0, 0

    def _outcome(self, before: Array, action: Array, after: Array) -> tuple[Array, Array]:
        upright = np.abs(after[:, self._qpos.start + 1]) <= 0.2
        return 1.0 * upright, ~upright


class Reacher(_Task):
    step_cost, _floor_coordinates = 35.0, 0
    _REACH = 0.2

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        states = self._initial(n)
        qpos, qvel = states[:, self._qpos], states[:, self._qvel]
        qpos += rng.uniform(-0.1, 0.1, qpos.shape)
        targetless = np.ones(n, bool)
        while targetless.any():
            qpos[targetless, 2:] = rng.uniform(-self._REACH, self._REACH, (targetless.sum(), 2))
            targetless = np.linalg.norm(qpos[:, 2:], axis=1) >= self._REACH
        qvel += rng.uniform(-0.005, 0.005, qvel.shape)
        qvel[:, 2:] = 0
        return states, self._observe_miss(states, self._miss(self._physics.bodies(states)))

    def step(self, states: Array, action: Array) -> tuple[Array, Array, Array, Array]:
        after, bodies = self._physics.advance_bodies(states, action)
        env, miss = self._env, self._miss(bodies)
        cost = env._reward_dist_weight * np.linalg.norm(miss, axis=1)
        cost += env._reward_control_weight * np.sum(action**2, axis=1)
        return after, self._observe_miss(after, miss), -cost, np.zeros(len(after), bool)

    def placed(self, states: Array, observation: Array) -> Array:
        qpos, cos, sin = states[:, self._qpos], observation[:, :2], observation[:, 2:4]
        angles = nearest_angles(cos, sin, qpos[:, :2])
        # Only a small move may follow the elbow past pi: for a large one, the short way is through its stop.
        leaps = ~(np.abs(angles[:, 1] - qpos[:, 1]) < 0.3)
        angles[leaps, 1] = np.arctan2(sin[leaps, 1], cos[leaps, 1])
        qpos[:] = np.hstack([angles, observation[:, 4:6]])
        states[:, self._qvel][:, :2] = observation[:, 6:8]
        return states

    def _miss(self, bodies: Array) -> Array:
        fingertip, target = (bodies[:, self._env.model.body(name).id] for name in ("fingertip", "target"))
        return fingertip - target

    def _observe_miss(self, states: Array, miss: Array) -> Array:
        angles, target = np.split(states[:, self._qpos], [2], axis=1)
        return np.hstack([np.cos(angles), np.sin(angles), target, states[:, self._qvel][:, :2], miss[:, :2]])


def _within(values: Array, limits: tuple[float, float]) -> Array:
    return (limits[0] < values) & (values < limits[1])
