"""A MuJoCo XML file, with the user's functions for the task, as a batched simulator."""

from collections.abc import Callable, Sequence
from numbers import Integral
from os import PathLike, fspath
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra, one_line, users_code, warn

OfSteps = Callable[[Array, Array, Array], Array]


class MujocoSimulator:
    """A MuJoCo model and a task. The functions that take `data` get one copy's `mujoco.MjData`.

    Args:
        xml: The model's file.
        reward: `reward(obs, action, next_obs)`, of a batch of steps. It scores the logs too.
        terminated: Likewise. By default nothing terminates.
        substeps: Physics steps in one control step.
        observe: `observe(data)` gives one observation. By default it is `qpos`, then `qvel`.
        control: `control(data, action)` runs before each substep. By default it sets `ctrl`.
        reset: `reset(data, rng)` changes the start, which is otherwise the first keyframe, or `qpos0`.
        sync: `sync(data, obs)` undoes `observe`. Not needed if each column is an entry of `qpos` or `qvel`.
        action_space: By default, the actuators' `ctrlrange`.
    """

    def __init__(
        self,
        xml: str | PathLike[str],
        *,
        reward: OfSteps,
        terminated: OfSteps | None = None,
        substeps: int = 1,
        observe: Callable[[Any], Array] | None = None,
        control: Callable[[Any, Array], None] | None = None,
        reset: Callable[[Any, np.random.Generator], None] | None = None,
        sync: Callable[[Any, Array], None] | None = None,
        action_space: Box | None = None,
        observation_names: Sequence[str] | None = None,
    ) -> None:
        self._mujoco = mujoco = import_extra("mujoco", "mujoco", "A MuJoCo simulator")
        if not (isinstance(substeps, Integral) and substeps >= 1):
            raise InputError(f"substeps is {substeps!r}. Give a whole number, 1 or more.")
        try:
            self._model = model = mujoco.MjModel.from_xml_path(fspath(xml))
        except ValueError as error:
            raise InputError(f"MuJoCo cannot load {xml}: {one_line(error)}. Check the file.") from None
        from offenv.simulators import physics

        self._data, self._substeps = mujoco.MjData(model), int(substeps)
        self._physics = physics.Physics(model, self._substeps)
        self._reward, self._terminated, self._reset, self._control = reward, terminated, reset, control
        self._observe, self._sync = observe or _coordinates, sync
        self._derived = observe is not None  # it may read what only a forward pass brings up to date
        self._kind, self._unstable = physics.WHOLE, physics.UNSTABLE
        self._size = mujoco.mj_stateSize(model, self._kind)

        self.dt = model.opt.timestep * substeps
        self.step_cost = 20 + (substeps * (1 + (control is not None)) + self._derived) * (3 + model.nv)
        self.action_space = action_space or self._actuators(xml)
        with users_code(
            "The simulator's observe", "It is called as observe(data), and returns one flat array."
        ):
            self._columns, width = self._coordinates_observed()
        self.observation_space = Box(-np.inf, np.inf, (width,), np.float64)
        self.observation_names = observation_names or self._names()
        self.sync = self._synced if sync is not None or self._columns is not None else None
        if self.sync is None:
            warn(
                "The observation is more than entries of qpos and qvel, so offenv cannot set it, and "
                "method='auto' will use beta-dice. Give MujocoSimulator a sync(data, obs) that undoes "
                "observe."
            )

    def reset(self, n: int, rng: np.random.Generator) -> tuple[tuple[Array, Array], Array]:
        def begin(row: int) -> None:
            self._restart()
            if self._reset is not None:
                self._reset(self._data, rng)

        return self._each(n, None, begin)

    def step(self, state: tuple[Array, Array], action: Array, rng: np.random.Generator) -> tuple[Any, ...]:
        following, observation = (self._threaded if self._control is None else self._controlled)(
            state[0], action
        )
        return (following, observation), observation, *self.score(state[1], action, observation)

    def _threaded(self, states: Array, action: Array) -> tuple[Array, Array]:
        following, unstable = self._physics.advance(states, action)
        observation = following[:, 1 : self._physics.qvel.stop].copy()
        if self._derived:
            observation = self._each(len(action), following, lambda row: None)[1]
        observation[unstable] = np.nan
        return following, observation

    def _controlled(self, states: Array, action: Array) -> tuple[Array, Array]:
        def advance(row: int) -> None:
            assert self._control is not None
            for _ in range(self._substeps):
                self._mujoco.mj_forward(self._model, self._data)  # or it would read another copy's forces
                self._control(self._data, action[row])
                self._mujoco.mj_step(self._model, self._data)

        return self._each(len(action), states, advance)[0]

    def score(self, obs: Array, action: Array, next_obs: Array) -> tuple[Array, Array]:
        ended = self._terminated(obs, action, next_obs) if self._terminated else np.zeros(len(obs), bool)
        return self._reward(obs, action, next_obs), ended

    def _synced(self, state: tuple[Array, Array], obs: Array) -> tuple[Array, Array]:
        if self._sync is None:
            assert self._columns is not None
            state[0][:, 1 + self._columns] = obs  # a state is the time, then qpos and qvel, then the rest
            return state[0], obs
        write = self._sync
        return self._each(len(obs), state[0], lambda row: write(self._data, obs[row]))[0]

    def _each(
        self, n: int, states: Array | None, change: Callable[[int], None]
    ) -> tuple[tuple[Array, Array], Array]:
        """Copies take turns in one `MjData`."""
        mujoco, model, data = self._mujoco, self._model, self._data
        following, seen = np.empty((n, self._size)), np.empty((n, *self.observation_space.shape))
        for row in range(n):
            if states is not None:
                mujoco.mj_setState(model, data, states[row], self._kind)
            data.warning.number[:] = 0
            change(row)
            mujoco.mj_getState(model, data, following[row], self._kind)
            if self._derived:
                mujoco.mj_forward(model, data)
            seen[row] = self._observe(data)
            if data.warning.number[self._unstable].any():
                seen[row] = np.nan  # MuJoCo has put an unstable copy back at its start
        return (following, seen), seen

    def _restart(self) -> None:
        self._mujoco.mj_resetData(self._model, self._data)
        if self._model.nkey:
            self._mujoco.mj_resetDataKeyframe(self._model, self._data, 0)

    def _coordinates_observed(self) -> tuple[Array | None, int]:
        """Which entry of qpos and qvel each column is, if all are such entries; and the number of columns."""
        rng, data, matches = np.random.default_rng(0), self._data, []
        for _ in range(3):
            self._restart()
            self._mujoco.mj_integratePos(self._model, data.qpos, rng.uniform(-1, 1, self._model.nv), 0.1)
            data.qvel[:] = rng.uniform(-1, 1, self._model.nv)
            self._mujoco.mj_forward(self._model, data)
            matches.append(np.isclose(np.ravel(self._observe(data))[:, None], _coordinates(data), 1e-6, 0))
        always = np.all(matches, axis=0)
        return always.argmax(axis=1) if always.any(axis=1).all() else None, len(always)

    def _names(self) -> list[str] | None:
        from offenv.simulators.gym.mujoco_envs import joint_names

        names = [name for group in joint_names(self._model) for name in group]
        if self._columns is None or len(set(self._columns)) < len(self._columns):
            return None
        firsts = [at for at, column in enumerate(self._columns) if names[column].endswith(".qw")]
        self.quaternions = [
            at for at in firsts if np.array_equal(np.diff(self._columns[at : at + 4]), [1, 1, 1])
        ]
        return [names[column] for column in self._columns]

    def _actuators(self, xml: object) -> Box:
        model = self._model
        if not model.nu:
            raise InputError(f"{xml} has no actuators. Add some, or give control= and action_space=.")
        low, high = np.where(
            model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf]
        ).T
        return Box(low, high, dtype=np.float64)


def _coordinates(data: Any) -> Array:
    return np.concatenate([data.qpos, data.qvel])
