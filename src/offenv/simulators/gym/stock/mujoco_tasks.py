"""The observations, rewards and starts of MuJoCo environments that read little but `qpos` and `qvel`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.gym.stock.batch import nearest_angles
from offenv.simulators.mujoco.export import export
from offenv.simulators.mujoco.library import POSITION_STAGE, Data, Model, mujoco
from offenv.simulators.mujoco.model_file import ModelFile
from offenv.simulators.mujoco.physics import Copies, Physics


class _Task:
    """Observes `qpos`, less some leading coordinates, then `qvel`."""

    step_cost: float
    _floor_coordinates, _speed_limit, _copies = 1, np.inf, Copies

    def __init__(self, env: Any) -> None:
        skipped = self._floor_coordinates and env._exclude_current_positions_from_observation
        self._seen = np.arange(skipped * self._floor_coordinates, env.model.nq)
        self._env, self._physics = env, Physics(env.model, env.frame_skip, self._seen)
        self.free_parameters = self._physics.fields.free_parameters

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[Copies, Array]:
        """For one copy it draws what the environment draws, in the same order."""
        copies = self._copies(self._physics, n, parameters)
        copies.qpos[:], copies.qvel[:] = self._env.init_qpos, self._env.init_qvel
        self._scatter(copies, rng)
        return copies, self._observe(copies)

    def step(self, copies: Copies, action: Array, active: Array) -> tuple[Array, Array, Array]:
        before = self._progress(copies)
        unstable = self._advance(copies, action, active)
        observation = self._observe(copies)
        observation[unstable & copies.varied] = np.nan  # the environment itself would carry on from its start
        return observation, *self._outcome(copies, action, (self._progress(copies) - before) / self._env.dt)

    def place(self, copies: Copies, rows: Array, observation: Array) -> None:
        """Speed beyond what the sensor reports is kept."""
        positions, speeds, _ = np.hsplit(observation, np.cumsum([len(self._seen), self._env.model.nv]))
        seen = np.ix_(rows, self._seen)
        copies.qpos[seen] = positions - copies.encoder_offsets[seen]
        copies.qvel[rows] = speeds + (copies.qvel[rows] - self._reported(copies.qvel[rows]))

    def export(self, values: Mapping[str, float], path: str | PathLike[str]) -> list[str]:
        return export(ModelFile(Path(self._env.fullpath), {}), self._physics, values, Path(path))

    def _scatter(self, copies: Copies, rng: np.random.Generator) -> None:
        scale = self._env._reset_noise_scale
        copies.qpos += rng.uniform(-scale, scale, copies.qpos.shape)
        copies.qvel += scale * self._speed_noise(rng, copies.qvel.shape)

    def _speed_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.uniform(-1, 1, shape)

    def _advance(self, copies: Copies, action: Array, active: Array) -> Array:
        return copies.step(action.astype(np.float64), active)

    def _observe(self, copies: Copies) -> Array:
        return np.hstack([(copies.qpos + copies.encoder_offsets)[:, self._seen], self._reported(copies.qvel)])

    def _reported(self, speeds: Array) -> Array:
        return np.clip(speeds, -self._speed_limit, self._speed_limit)

    def _progress(self, copies: Copies) -> Array:
        return copies.qpos[:, 0].copy()

    def _outcome(self, copies: Copies, action: Array, speed: Array) -> tuple[Array, Array]:
        env = self._env
        reward = env._forward_reward_weight * speed - env._ctrl_cost_weight * np.sum(action**2, axis=1)
        return reward, np.zeros(len(speed), bool)


class HalfCheetah(_Task):
    step_cost = 40.0

    def _speed_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)


class Swimmer(_Task):
    step_cost, _floor_coordinates = 60.0, 2


class Walker(_Task):
    step_cost, _speed_limit = 100.0, 10.0

    def _outcome(self, copies: Copies, action: Array, speed: Array) -> tuple[Array, Array]:
        env, healthy = self._env, self._healthy(copies)
        reward = super()._outcome(copies, action, speed)[0] + env._healthy_reward * healthy
        return reward, ~healthy & bool(env._terminate_when_unhealthy)

    def _healthy(self, copies: Copies) -> Array:
        height, tilt = copies.qpos[:, 1:3].T
        return _within(height, self._env._healthy_z_range) & _within(tilt, self._env._healthy_angle_range)


class Hopper(Walker):
    step_cost = 80.0

    def _healthy(self, copies: Copies) -> Array:
        rest = np.hstack([copies.qpos[:, 2:], copies.qvel])
        return super()._healthy(copies) & _within(rest, self._env._healthy_state_range).all(axis=1)


class _Ants(Copies):
    """With what `mj_step` leaves behind, which the environment reads."""

    lag: Array  # how far the torso's computed position is behind `qpos`, going forward
    forces: Array  # `cfrc_ext`


class Ant(Walker):
    step_cost, _floor_coordinates, _speed_limit, _copies = 210.0, 2, np.inf, _Ants

    def _scatter(self, copies: Any, rng: np.random.Generator) -> None:
        super()._scatter(copies, rng)
        copies.lag, copies.forces = (
            np.zeros(len(copies.qpos)),
            np.zeros((len(copies.qpos), self._env.model.nbody, 6)),
        )

    def _speed_noise(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)

    def _advance(self, copies: Any, action: Array, active: Array) -> Array:
        torso = self._env.model.body(self._env._main_body).id

        def finish(row: int, model: Model, data: Data) -> None:
            mujoco.mj_rnePostConstraint(model, data)  # which a batch cannot run after a step
            copies.lag[row], copies.forces[row] = data.qpos[0] - data.xpos[torso, 0], data.cfrc_ext

        return copies.step(action.astype(np.float64), active, finish=finish)

    def _observe(self, copies: Any) -> Array:
        if not self._env._include_cfrc_ext_in_observation:
            return super()._observe(copies)
        return np.hstack([super()._observe(copies), self._forces(copies)[:, 6:]])  # but for the world's

    def _forces(self, copies: Any) -> Array:
        return np.clip(copies.forces, *self._env._contact_force_range).reshape(len(copies.forces), -1)

    def _progress(self, copies: Any) -> Array:
        return copies.qpos[:, 0] - copies.lag

    def _outcome(self, copies: Copies, action: Array, speed: Array) -> tuple[Array, Array]:
        reward, terminated = super()._outcome(copies, action, speed)
        return reward - self._env._contact_cost_weight * np.sum(self._forces(copies) ** 2, axis=1), terminated

    def _healthy(self, copies: Copies) -> Array:
        low, high = self._env._healthy_z_range
        return (low <= copies.qpos[:, 2]) & (copies.qpos[:, 2] <= high)


class InvertedPendulum(_Task):
    step_cost, _floor_coordinates = 25.0, 0

    def _outcome(self, copies: Copies, action: Array, speed: Array) -> tuple[Array, Array]:
        upright = np.abs(copies.qpos[:, 1]) <= 0.2
        return 1.0 * upright, ~upright


class Reacher(_Task):
    step_cost, _floor_coordinates = 35.0, 0
    _REACH = 0.2

    def place(self, copies: Copies, rows: Array, observation: Array) -> None:
        cos, sin, offsets = observation[:, :2], observation[:, 2:4], copies.encoder_offsets[rows, :2]
        current = copies.qpos[rows, :2] + offsets
        angles = nearest_angles(cos, sin, current)
        # Only a small move may follow the elbow past pi: for a large one, the short way is through its stop.
        leaps = ~(np.abs(angles[:, 1] - current[:, 1]) < 0.3)
        angles[leaps, 1] = np.arctan2(sin[leaps, 1], cos[leaps, 1])
        copies.qpos[rows] = np.hstack([angles - offsets, observation[:, 4:6]])
        copies.qvel[rows, :2] = observation[:, 6:8]

    def _scatter(self, copies: Copies, rng: np.random.Generator) -> None:
        qpos, qvel = copies.qpos, copies.qvel
        qpos += rng.uniform(-0.1, 0.1, qpos.shape)
        targetless = np.ones(len(qpos), bool)
        while targetless.any():
            qpos[targetless, 2:] = rng.uniform(-self._REACH, self._REACH, (targetless.sum(), 2))
            targetless = np.linalg.norm(qpos[:, 2:], axis=1) >= self._REACH
        qvel += rng.uniform(-0.005, 0.005, qvel.shape)
        qvel[:, 2:] = 0
        copies.batch.bind("xpos")  # after a step it is a little behind, as in the environment
        copies.batch.forward(stage=POSITION_STAGE)

    def _observe(self, copies: Copies) -> Array:
        angles, target = np.hsplit(copies.qpos + copies.encoder_offsets, [2])
        return np.hstack(
            [np.cos(angles), np.sin(angles), target, copies.qvel[:, :2], self._miss(copies)[:, :2]]
        )

    def _miss(self, copies: Copies) -> Array:
        fingertip, target = (self._env.model.body(name).id for name in ("fingertip", "target"))
        return copies.batch.xpos[:, fingertip] - copies.batch.xpos[:, target]

    def _outcome(self, copies: Copies, action: Array, speed: Array) -> tuple[Array, Array]:
        cost = self._env._reward_dist_weight * np.linalg.norm(self._miss(copies), axis=1)
        cost += self._env._reward_control_weight * np.sum(action**2, axis=1)
        return -cost, np.zeros(len(cost), bool)


def _within(values: Array, limits: tuple[float, float]) -> Array:
    return (limits[0] < values) & (values < limits[1])
