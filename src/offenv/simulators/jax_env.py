"""A Brax- or Playground-style environment as a batched simulator."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from offenv.core.arrays import Array, padded
from offenv.core.errors import InputError, users_code
from offenv.core.words import suggestion
from offenv.simulators.members import is_integer
from offenv.simulators.parameters import as_parameter, by_name

_CPU_BATCH, _ACCELERATOR_BATCH = 128, 4096
_STEP_COST = 10.0  # nominal microseconds, about a small MJX model's on one core
_MEMBERS = (
    "angles",
    "dt",
    "exogenous",
    "max_batch",
    "observation_names",
    "observation_space",
    "quaternions",
    "render",
    "reward_range",
    "score",
    "step_cost",
    "step_limit",
)
# These hide an episode's last observation, count a time limit as a termination, or batch a second time.
_TRAINING_WRAPPERS = ("AutoResetWrapper", "EpisodeWrapper", "VmapWrapper")


class _Compiled(NamedTuple):
    reset: Callable[..., Any]
    step: Callable[..., Any]
    sync: Callable[..., Any]


class _Batch(NamedTuple):
    """`batch_size` copies, on the device."""

    parameters: dict[str, jax.Array]
    state: Any


class JaxSimulator:
    """Runs a JAX environment of one copy under `jit` and `vmap`.

    Copies run in batches of one size, the last of them padded, so each function is compiled once.

    Args:
        env: An object with `reset(key) -> state` and `step(state, action) -> state`, whose state has `obs`,
            `reward` and `done`, as in Brax and MuJoCo Playground. Or a function that makes one from the
            free parameters, which it gets by name as traced scalars.
        observe: `observe(state)` gives one copy's observation, an array or a dict. By default it is `obs`.
        sync: `sync(state, obs) -> state` for one copy. By default it is the environment's own, if it has one.
        free_parameters: `{name: (nominal, low, high)}`.
        action_space: By default, `env.action_size` columns from -1 to 1.
        batch_size: The copies in one compiled call: by default 128 on a CPU, and 4,096 on an accelerator.
        members: A batched simulator's other members, such as `angles`, `score` or `step_limit`.
    """

    def __init__(
        self,
        env: Any,
        *,
        observe: Callable[[Any], Any] | None = None,
        sync: Callable[[Any, Any], Any] | None = None,
        free_parameters: Mapping[str, Any] | None = None,
        action_space: Box | Discrete | None = None,
        batch_size: int | None = None,
        **members: Any,
    ) -> None:
        if unknown := [name for name in members if name not in _MEMBERS]:
            raise InputError(f"There is no option {unknown[0]!r}. {suggestion(unknown[0], _MEMBERS)}")
        if batch_size is None:
            batch_size = _CPU_BATCH if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH
        if not (is_integer(batch_size) and batch_size >= 1):
            raise InputError(f"batch_size is {batch_size!r}. Give a whole number, 1 or more.")
        declared = by_name(free_parameters or {}, "`free_parameters`")
        self.free_parameters = {
            name: as_parameter(name, each, "`free_parameters`") for name, each in declared.items()
        }
        self._nominal = {name: each.nominal for name, each in self.free_parameters.items()}
        self._batch_size, self._observe, self._sync = batch_size, observe, sync
        self._make = _maker(env, self._nominal)
        nominal = self._make(**self._nominal)

        self.action_space = action_space or _default_actions(nominal)
        self.dt = None if getattr(nominal, "dt", None) is None else float(nominal.dt)
        self.step_cost = _STEP_COST
        self.sync = self._synced if sync is not None or hasattr(nominal, "sync") else None
        with users_code(
            "The JAX environment's reset",
            "It is called as reset(key) for one copy, under jit and vmap, where parameters are traced too.",
        ):
            self.observation_space = _space_of(self.reset(1, np.random.default_rng(0))[1])
        vars(self).update(members)

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[list[_Batch], Any]:
        # A key for each copy, so that the batch size does not change the episodes.
        keys = rng.integers(2**32, size=(n, 2), dtype=np.uint32)
        values = {
            name: np.full(n, each, float) for name, each in {**self._nominal, **(parameters or {})}.items()
        }
        return _gathered([self._compiled.reset(*inputs) for inputs in self._split((values, keys))], n)

    def step(self, state: list[_Batch], action: Array, rng: np.random.Generator) -> tuple[Any, ...]:
        """A random environment keeps its key in its state, so `rng` is not needed."""
        actions = self._split(np.asarray(action, int if isinstance(self.action_space, Discrete) else float))
        results = [self._compiled.step(*inputs) for inputs in zip(state, actions, strict=True)]
        state, (observation, reward, done) = _gathered(results, len(action))
        return state, observation, reward, done

    def _synced(self, state: list[_Batch], obs: Any) -> list[_Batch]:
        return [self._compiled.sync(*inputs) for inputs in zip(state, self._split(obs), strict=True)]

    def _split(self, arrays: Any) -> list[Any]:
        """Cuts a tree of arrays into batches of `batch_size` rows."""
        n, size = len(jax.tree.leaves(arrays)[0]), self._batch_size
        return [
            jax.tree.map(lambda array, first=first: padded(array[first : first + size], size), arrays)
            for first in range(0, n, size)
        ]

    @cached_property
    def _compiled(self) -> _Compiled:
        def observe(state: Any) -> Any:
            return state.obs if self._observe is None else self._observe(state)

        def reset(parameters: dict[str, jax.Array], key: jax.Array) -> tuple[_Batch, Any]:
            # Brax and Playground use raw keys. Ours has the size of the default generator's.
            key = jax.random.fold_in(jax.random.PRNGKey(key[0]), key[1])
            state = self._make(**parameters).reset(key)
            return _Batch(parameters, state), observe(state)

        def step(copy: _Batch, action: jax.Array) -> tuple[_Batch, Any]:
            state = self._make(**copy.parameters).step(copy.state, action)
            return _Batch(copy.parameters, state), (observe(state), state.reward, state.done)

        def sync(copy: _Batch, obs: Any) -> _Batch:
            state = (self._sync or self._make(**copy.parameters).sync)(copy.state, obs)
            if state is None:
                raise InputError("The JAX environment's sync returned None. Return the new state.")
            return _Batch(copy.parameters, state)

        return _Compiled(_batched(reset), _batched(step), _batched(sync))

    def __getstate__(self) -> dict[str, Any]:
        """Another process compiles for its own device."""
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


def _batched(function: Callable[..., Any]) -> Callable[..., Any]:
    def strongly_typed(leaf: Any) -> Any:
        return jax.lax.convert_element_type(leaf, leaf.dtype) if jax.typeof(leaf).weak_type else leaf

    # A state that holds `0.0` after a reset and an array after a step would otherwise be compiled twice.
    return jax.jit(lambda *inputs: jax.tree.map(strongly_typed, jax.vmap(function)(*inputs)))


def _gathered(results: list[tuple[_Batch, Any]], n: int) -> tuple[list[_Batch], Any]:
    """The batches, which stay on the device, and the first `n` rows of their outputs in NumPy."""
    outputs = jax.device_get([output for _, output in results])
    return [batch for batch, _ in results], jax.tree.map(lambda *parts: np.concatenate(parts)[:n], *outputs)


def _maker(source: Any, nominal: Mapping[str, float]) -> Callable[..., Any]:
    """A function from parameters to the environment. With no parameters, the user's is called only once."""
    is_factory = isinstance(source, type) or (callable(source) and not hasattr(source, "step"))
    if nominal and not is_factory:
        raise InputError(
            "With free_parameters, JaxSimulator needs a function that makes the environment from them: "
            f"make({', '.join(nominal)})."
        )
    with users_code("The function that makes the JAX environment", "It gets each free parameter by name."):
        env = source(**nominal) if is_factory else source
    if not all(callable(getattr(env, method, None)) for method in ("reset", "step")):
        raise InputError(
            f"The JAX environment is a {type(env).__name__}. It needs reset(key) and step(state, action)."
        )
    layer = env
    while layer is not None:
        if type(layer).__name__.endswith(_TRAINING_WRAPPERS):
            raise InputError(
                f"The JAX environment is inside {type(layer).__name__}, a wrapper for training. Pass it "
                "unwrapped, as brax.envs.get_environment and mujoco_playground.registry.load return it."
            )
        layer = getattr(layer, "env", None)
    return source if nominal else lambda: env


def _default_actions(env: Any) -> Box:
    if not hasattr(env, "action_size"):
        raise InputError("The JAX environment has no action_size. Give JaxSimulator an action_space.")
    return Box(-1, 1, (int(env.action_size),), np.float64)


def _space_of(batch: Any) -> Box | Dict:
    if isinstance(batch, Mapping):
        return Dict({key: _space_of(part) for key, part in batch.items()})
    return Box(-np.inf, np.inf, batch.shape[1:], np.float64)
