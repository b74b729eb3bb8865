"""A MuJoCo model, run by MJX, with the user's functions for the task."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra, one_line, warn
from offenv.simulators.jax_env import JaxSimulator
from offenv.simulators.joint_names import joint_names
from offenv.simulators.members import is_integer
from offenv.simulators.mujoco.cameras import MujocoCameras

OfSteps = Callable[[Array, Array, Array], Array]


class MjxSimulator(JaxSimulator):
    """A MuJoCo model and a task in MJX. The functions that take `data` are traced on one copy's `mjx.Data`.

    Args:
        model: An XML file, or a `mujoco.MjModel`.
        reward: `reward(obs, action, next_obs)`, of a batch of steps in NumPy. It scores the logs too.
        terminated: Likewise. By default nothing terminates.
        substeps: Physics steps in one control step.
        reset: `reset(data, key) -> data` changes the start, which is otherwise the first keyframe or `qpos0`.
        control: `control(data, action) -> data` runs before each substep. By default it sets `ctrl`.
        observe: `observe(data)` gives one observation. By default it is `qpos`, then `qvel`.
        sync: `sync(data, obs) -> data` undoes `observe`. It is not needed for the default observation.
        free_parameters: `{name: (nominal, low, high)}`.
        randomize: `randomize(model, **parameters) -> model` puts one copy's parameters into an `mjx.Model`.
        action_space: By default, the actuators' `ctrlrange`.
        cameras: `{name: (height, width)}` of the model's cameras, for policies that see. MuJoCo renders them.
        options: `JaxSimulator`'s `batch_size`, and a batched simulator's other members.
    """

    def __init__(
        self,
        model: Any,
        *,
        reward: OfSteps,
        terminated: OfSteps | None = None,
        substeps: int = 1,
        reset: Callable[[Any, jax.Array], Any] | None = None,
        control: Callable[[Any, jax.Array], Any] | None = None,
        observe: Callable[[Any], jax.Array] | None = None,
        sync: Callable[[Any, jax.Array], Any] | None = None,
        free_parameters: Mapping[str, Any] | None = None,
        randomize: Callable[..., Any] | None = None,
        action_space: Box | None = None,
        cameras: Mapping[str, tuple[int, int]] | None = None,
        **options: Any,
    ) -> None:
        if not (is_integer(substeps) and substeps >= 1):
            raise InputError(f"substeps is {substeps!r}. Give a whole number, 1 or more.")
        if bool(free_parameters) != (randomize is not None):
            raise InputError(
                "Give both free_parameters and randomize(model, **parameters), which puts them in the model."
            )
        model, on_device, start = _load(model)
        if cameras is not None:
            if observe is not None and sync is None:
                raise InputError("Cameras show what is observed, so they need a sync that undoes observe.")
            self.render = partial(self._rendered, MujocoCameras(model, cameras), model)
        self._reward, self._terminated = reward, terminated
        env = _MjxEnv(on_device, start, int(substeps), reset, control, observe, sync)

        def make(**parameters: Any) -> _MjxEnv:
            return env if randomize is None else replace(env, model=randomize(on_device, **parameters))

        members = {"dt": model.opt.timestep * substeps, "step_cost": substeps * (3.0 + 2 * model.nv)}
        if observe is None:
            members |= _coordinate_members(model)
        super().__init__(
            make,
            free_parameters=free_parameters,
            action_space=action_space or _actuators(model),
            **members | options,
        )
        if observe is not None and sync is None:
            self.sync = None
            warn(
                "The observation is your own, so offenv cannot set it, and method='auto' will use "
                "beta-dice. Give MjxSimulator a sync(data, obs) that undoes observe."
            )

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[Any, Array]:
        batches, observation = super().reset(n, rng, parameters)
        return (batches, observation.astype(float)), observation

    def step(self, state: Any, action: Array, rng: np.random.Generator) -> tuple[Any, ...]:
        batches, observation, _, _ = super().step(state[0], action, rng)
        observation = observation.astype(float)
        return (batches, observation), observation, *self.score(state[1], action, observation)

    def _synced(self, state: Any, obs: Array) -> Any:
        return super()._synced(state[0], obs), obs

    def _rendered(self, cameras: MujocoCameras, model: Any, obs: Array) -> dict[str, Array]:
        """What the observation leaves open is as at one fixed start, the same for every row."""
        mujoco, n = import_extra("mujoco", "mjx", "Rendering"), len(obs)
        (start,), _ = super().reset(1, np.random.default_rng(0))  # its padding repeats the one copy
        batches = super()._synced([start] * math.ceil(n / self._batch_size), obs)
        vectors = np.concatenate([batch.state.vector for batch in batches], dtype=float)
        return cameras.render(
            n, lambda data, row: mujoco.mj_setState(model, data, vectors[row], _integration_state())
        )

    def score(self, obs: Array, action: Array, next_obs: Array) -> tuple[Array, Array]:
        ended = self._terminated(obs, action, next_obs) if self._terminated else np.zeros(len(obs), bool)
        return self._reward(obs, action, next_obs), ended


class _State(NamedTuple):
    """Only MuJoCo's integration state is kept, which spares XLA the many arrays that follow from it."""

    vector: jax.Array
    obs: jax.Array
    reward: float = 0.0  # these two come from `score`, in NumPy
    done: bool = False


@dataclass(frozen=True)
class _MjxEnv:
    """One copy, in the form that `JaxSimulator` takes."""

    model: Any
    start: Any
    substeps: int
    on_reset: Callable[[Any, jax.Array], Any] | None
    control: Callable[[Any, jax.Array], Any] | None
    observe: Callable[[Any], jax.Array] | None
    on_sync: Callable[[Any, jax.Array], Any] | None

    def reset(self, key: jax.Array) -> _State:
        data = self.start
        if self.on_reset is not None:
            data = _returned("reset", self.on_reset(data, key))
        return self._observed(self._packed(data))

    def step(self, state: _State, action: jax.Array) -> _State:
        mjx = _mjx()

        def substep(_: int, vector: jax.Array) -> jax.Array:
            if self.control is None:
                data = self._unpacked(vector).replace(ctrl=action)
            else:
                data = _returned("control", self.control(self._derived(vector), action))
            return self._packed(mjx.step(self.model, data))

        return self._observed(jax.lax.fori_loop(0, self.substeps, substep, state.vector))

    def sync(self, state: _State, obs: jax.Array) -> _State:
        if self.on_sync is None:
            data = self._unpacked(state.vector).replace(qpos=obs[: self.model.nq], qvel=obs[self.model.nq :])
        else:
            data = _returned("sync", self.on_sync(self._derived(state.vector), obs))
        return _State(self._packed(data), obs)

    def _observed(self, vector: jax.Array) -> _State:
        if self.observe is not None:
            return _State(vector, jnp.asarray(self.observe(self._derived(vector))))
        data = self._unpacked(vector)
        return _State(vector, jnp.concatenate([data.qpos, data.qvel]))

    def _derived(self, vector: jax.Array) -> Any:
        """With positions, forces and sensors up to date. XLA leaves out those that the user does not read."""
        data = self._unpacked(vector)
        return _mjx().forward(self.model, data).replace(qacc_warmstart=data.qacc_warmstart)

    def _packed(self, data: Any) -> jax.Array:
        return _mjx().get_state(self.model, data, _integration_state())

    def _unpacked(self, vector: jax.Array) -> Any:
        return _mjx().set_state(self.model, self.start, vector, _integration_state())


def _mjx() -> Any:
    return import_extra("mujoco.mjx", "mjx", "An MJX simulator")


def _integration_state() -> int:
    return import_extra("mujoco", "mjx", "An MJX simulator").mjtState.mjSTATE_INTEGRATION


def _returned(name: str, data: Any) -> Any:
    if not isinstance(data, _mjx().Data):
        raise InputError(
            f"MjxSimulator's {name} returned a {type(data).__name__}. An mjx.Data cannot be changed in "
            "place: return data.replace(...)."
        )
    return data


def _load(source: Any) -> tuple[Any, Any, Any]:
    """The `mujoco.MjModel`, the `mjx.Model`, and the `mjx.Data` at the start."""
    mjx, mujoco = _mjx(), import_extra("mujoco", "mjx", "An MJX simulator")
    if not isinstance(source, str | PathLike | mujoco.MjModel):
        raise InputError(f"The model is a {type(source).__name__}. Give an XML file or a mujoco.MjModel.")
    try:
        model = mujoco.MjModel.from_xml_path(fspath(source)) if isinstance(source, str | PathLike) else source
    except ValueError as error:
        raise InputError(f"MuJoCo cannot load {source}: {one_line(error)}. Check the file.") from None
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    try:
        return model, mjx.put_model(model, impl="jax"), mjx.put_data(model, data, impl="jax")
    except NotImplementedError as error:
        raise InputError(
            f"MJX cannot run this model: {one_line(error)}. Change that, or use offenv.MujocoSimulator."
        ) from None


def _coordinate_members(model: Any) -> dict[str, Any]:
    names = [name for group in joint_names(model) for name in group]
    firsts = [column for column, name in enumerate(names) if name.endswith(".qw")]
    return {"observation_names": names, "quaternions": firsts}


def _actuators(model: Any) -> Box:
    if not model.nu:
        raise InputError("The model has no actuators. Add some, or give control= and action_space=.")
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf]).T
    return Box(low, high, dtype=np.float64)
