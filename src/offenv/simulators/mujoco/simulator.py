"""A MuJoCo model file, with the user's task, as a batched simulator."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from offenv.core.arrays import Array
from offenv.core.errors import InputError, warn
from offenv.core.parameters import Parameter
from offenv.simulators.mujoco.cameras import MujocoCameras
from offenv.simulators.mujoco.commands import Commands
from offenv.simulators.mujoco.latency import SPEED_LAG

if TYPE_CHECKING:
    from offenv.simulators.mujoco.episodes import Episodes

OfSteps = Callable[[Array, Array, Array], Array]
_LONGEST_SPEED_LAG = 0.04  # seconds; drives filter their speeds over a few tens of milliseconds
_CALLBACK_COST = 8.0  # microseconds to hand one copy to a Python function and take it back


class MujocoSimulator:
    """A MuJoCo model and a task. The functions that take `data` get one copy's `mujoco.MjData`.

    Args:
        xml: The model's file.
        reward: `reward(obs, action, next_obs)`, of a batch of steps. It scores the logs too.
        terminated: Likewise. By default nothing terminates.
        substeps: Physics steps in one control step.
        observe: Names of signals and of the model's sensors, or `observe(data)`, which gives one
            observation. By default it is `qpos`, then `qvel`.
        action_scale: `ctrl` is `action_offset + action_scale * action`. One number, or one an actuator.
        action_offset: Likewise, or the name of a keyframe whose pose a zero action holds.
        kp: With `kd`, the gains of a PD loop that makes torque motors follow joint targets.
        kd: See `kp`.
        differenced_speeds: Whether joint speeds are the change in position over the last control step.
        noise: Standard deviations of sensor noise: by signal's name, or one number, or one a column.
        commands: What the policy is told to do, drawn for each episode: a `(low, high)` for each command,
            or `commands(n, rng)`.
        options: Attributes of the model's `<option>` to change, such as `{"iterations": 4}`.
        control: `control(data, action)` runs before each substep. By default it sets `ctrl`.
        reset: `reset(data, rng)` changes the start, which is otherwise the first keyframe, or `qpos0`.
        sync: `sync(data, obs)` undoes `observe`. Not needed for names, or for entries of `qpos` and `qvel`.
        action_space: By default, the actions that reach the actuators' `ctrlrange`.
        cameras: `{name: (height, width)}` of the model's cameras, for policies that see.
    """

    def __init__(
        self,
        xml: str | PathLike[str],
        *,
        reward: OfSteps,
        terminated: OfSteps | None = None,
        substeps: int = 1,
        observe: Sequence[str] | Callable[[Any], Array] | None = None,
        action_scale: ArrayLike | None = None,
        action_offset: ArrayLike | str | None = None,
        kp: ArrayLike | None = None,
        kd: ArrayLike | None = None,
        differenced_speeds: bool = False,
        noise: Mapping[str, ArrayLike] | ArrayLike | None = None,
        commands: ArrayLike | Callable[[int, np.random.Generator], Array] | None = None,
        options: Mapping[str, Any] | None = None,
        control: Callable[[Any, Array], None] | None = None,
        reset: Callable[[Any, np.random.Generator], None] | None = None,
        sync: Callable[[Any, Array], None] | None = None,
        action_space: Box | None = None,
        observation_names: Sequence[str] | None = None,
        cameras: Mapping[str, tuple[int, int]] | None = None,
    ) -> None:
        # These need MuJoCo, whose absence is an error only now.
        from offenv.simulators.mujoco.actions import Actions
        from offenv.simulators.mujoco.episodes import Setup
        from offenv.simulators.mujoco.model_file import ModelFile
        from offenv.simulators.mujoco.observing import make_observer
        from offenv.simulators.mujoco.physics import Physics

        if not (isinstance(substeps, Integral) and substeps >= 1):
            raise InputError(f"substeps is {substeps!r}. Give a whole number, 1 or more.")
        if not isinstance(options, Mapping | None):
            raise InputError(f"options is {options!r}. Give a mapping, such as {{'iterations': 4}}.")
        self._file = ModelFile(Path(xml).absolute(), dict(options or {}), kp, kd)
        _, model = self._file.load()
        drawn = Commands(commands)
        observer = make_observer(model, observe, drawn.width)
        # A sync of the user's would not take an encoder's offset off again.
        physics = Physics(model, int(substeps), observer.positions if sync is None else ())
        if differenced_speeds and not len(observer.joint_speeds):
            raise InputError("differenced_speeds is set, but no joint speed is observed. Leave it out.")
        actions = Actions(physics, action_scale, action_offset, action_space, has_control=control is not None)
        levels = observer.noise_levels(noise)
        self._setup = Setup(
            physics, observer, actions, drawn, levels, differenced_speeds, control, reset, sync
        )
        self._reward, self._terminated = reward, terminated

        self.dt = model.opt.timestep * substeps
        self.action_space = actions.space
        self.observation_space = Box(-np.inf, np.inf, (observer.width,), np.float64)
        distinct = len(set(observer.names)) == observer.width
        self.observation_names = observation_names or (observer.names if distinct else None)
        self.quaternions = _quaternions(observer.names) if distinct else []
        self.exogenous = list(range(observer.width)[observer.commands])
        self.free_parameters, self.max_batch = dict(physics.fields.free_parameters), physics.max_batch
        if not isinstance(self.action_space, Box):
            del self.free_parameters["latency"]  # it blends actions
        if len(observer.joint_speeds):
            self.free_parameters[SPEED_LAG] = Parameter(0, 0, max(2 * self.dt, _LONGEST_SPEED_LAG), "s")

        # A forward pass takes about this many microseconds, and a substep is one of them, or four with RK4.
        forward = 3.0 + model.nv
        callbacks = (substeps if control else 0) + observer.calls_function
        self.step_cost = 2 + forward * (physics.passes + bool(observer.stage) + callbacks)
        self.step_cost += _CALLBACK_COST * callbacks
        self._reset_cost = 8 + (forward + _CALLBACK_COST) * ((reset is not None) + observer.calls_function)

        self.sync = self._sync if sync is not None or observer.can_place else None
        if cameras is not None:
            if self.sync is None:
                raise InputError("Cameras show what is observed, so they need a sync that undoes observe.")
            self.render = partial(self._render, MujocoCameras(model, cameras))
        if self.sync is None:
            warn(
                "The observation is more than entries of qpos and qvel, so offenv cannot set it, and "
                "method='auto' will use beta-dice. Give MujocoSimulator a sync(data, obs) that undoes "
                "observe, or observe signals such as 'joint_positions'."
            )

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple["Episodes", Array]:
        episodes = self._setup.start(n, rng, parameters)
        return episodes, episodes.observation.copy()

    def step(
        self, state: "Episodes", action: Array, rng: np.random.Generator, active: Array | None = None
    ) -> tuple[Any, ...]:
        """Copies that are not `active` are left as they are."""
        before, action = state.observation, np.asarray(action)
        state.step(action, rng, np.ones(len(before), bool) if active is None else active)
        observation = state.observation.copy()
        return state, observation, *self.score(before, action, observation)

    def score(self, obs: Array, action: Array, next_obs: Array) -> tuple[Array, Array]:
        ended = self._terminated(obs, action, next_obs) if self._terminated else np.zeros(len(obs), bool)
        return self._reward(obs, action, next_obs), ended

    def _sync(self, state: "Episodes", obs: Array) -> "Episodes":
        state.sync(np.array(obs, np.float64))
        return state

    def _show_state(self, state: "Episodes") -> Any:
        return state.coordinates()

    def _render(self, cameras: MujocoCameras, obs: Array) -> dict[str, Array]:
        return cameras.render(len(obs), self._setup.posed(np.array(obs, np.float64)).write_to)

    def _export_model(self, values: Mapping[str, float], path: str | PathLike[str]) -> list[str]:
        from offenv.simulators.mujoco.export import export

        physical = {name: value for name, value in values.items() if name != SPEED_LAG}
        left_out = export(self._file, self._setup.physics, physical, Path(path))
        if lag := values.get(SPEED_LAG):
            left_out.append(
                f"The model file does not hold the speeds' lag: report them {1000 * lag:.3g} ms late."
            )
        return left_out


def _quaternions(names: list[str]) -> list[int]:
    """The first column of each."""
    return [
        at
        for at, name in enumerate(names)
        if names[at : at + 4] == [f"{name.removesuffix('.qw')}.q{part}" for part in "wxyz"]
    ]
