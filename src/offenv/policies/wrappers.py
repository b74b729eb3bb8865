"""The public wrappers. Each takes any policy, a wrapped one included, and gives another."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.parts import leaves
from offenv.core.spec import EnvSpec, Space
from offenv.policies.adapter import Steps, Wrapped

_CALL_COST = 5.0  # nominal microseconds to call a small Python function on a row of its own


def one_at_a_time(function: Callable[..., Any]) -> Any:
    """A policy from `function(obs)` or `function(obs, rng)` of a single observation."""

    def wrap(inner: Steps, spec: EnvSpec) -> Steps:
        if inner.has_memory:
            raise InputError("one_at_a_time takes a function. A policy with memory must take batches.")

        def act(memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Any]:
            return memory, [inner.act(None, rows_of(obs, row), rng)[1] for row in range(row_count(obs))]

        return Steps(act, step_cost=inner.step_cost + _CALL_COST)

    return Wrapped(function, wrap)


def rescaled(policy: Any) -> Any:
    """For a policy whose actions run from -1 to 1: stretches them to the action space."""

    def wrap(inner: Steps, spec: EnvSpec) -> Steps:
        space = spec.action_space
        if not (isinstance(space, Box) and space.is_bounded()):
            raise InputError(f"Actions can be rescaled only to a bounded Box, and the simulator has {space}.")
        middle, reach = (space.high + space.low) / 2.0, (space.high - space.low) / 2.0

        def act(memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Array]:
            memory, action = inner.act(memory, obs, rng)
            action = np.asarray(action, float)
            fits = action.shape[1:] == space.shape or len(reach) == 1 or action.shape[2:] == space.shape
            return memory, middle + reach * action if fits else action  # a wrong shape is named later

        def remember(memory: Any, command: Array) -> Any:
            return inner.remember(memory, (command - middle) / np.where(reach > 0, reach, 1))

        return replace(inner, act=act, remember=remember)

    return Wrapped(policy, wrap)


class _Past(NamedTuple):
    inner: Any
    observations: tuple[Array, ...]
    actions: tuple[Array, ...]


def with_history(policy: Any, observations: int = 1, actions: int = 0, *, fill: str = "first") -> Any:
    """Shows the policy one row: its last observations, then its last actions, each oldest first.

    Before the start, observations repeat the first, or are zero with `fill="zeros"`. Actions are zero.
    """
    _check_count("observations", observations, 1)
    _check_count("actions", actions, 0)
    if fill not in ("first", "zeros"):
        raise InputError(f"fill is {fill!r}. Choose 'first' or 'zeros'.")

    def inner_spec(spec: EnvSpec) -> EnvSpec:
        size = observations * _width(spec.observation_space) + actions * _width(spec.action_space)
        return replace(spec, observation_space=Box(-np.inf, np.inf, (size,)), parts=None)

    def wrap(inner: Steps, spec: EnvSpec) -> Steps:
        width = _width(spec.action_space)

        def act(past: _Past, obs: Any, rng: np.random.Generator) -> tuple[_Past, Any]:
            now = flat(spec, obs)
            seen = (*(past.observations or (now * (fill == "first"),) * observations), now)[1:]
            memory, action = inner.act(past.inner, np.hstack([*seen, *past.actions]), rng)
            given = np.asarray(action, float).reshape(len(now), -1)[:, :width]
            return _Past(memory, seen, (*past.actions, given)[1:]), action

        def remember(past: _Past, command: Array) -> _Past:
            given = (*past.actions[:-1], command.reshape(len(command), -1))[:actions]
            return _Past(inner.remember(past.inner, command), past.observations, given)

        def reset(n: int) -> _Past:
            return _Past(inner.reset(n), (), (np.zeros((n, width)),) * actions)

        return Steps(act, reset, remember, inner.step_cost)

    return Wrapped(policy, wrap, inner_spec)


class _Plans(NamedTuple):
    inner: Any
    time: int
    chunks: tuple[tuple[int, Array], ...]  # when each was asked for, and its actions; the oldest is running


def chunked(policy: Any, every: int, latency: int = 0) -> Any:
    """For a policy that returns `(n, steps, actions)`: a plan from the present step on.

    It is asked every `every` steps. A plan arrives `latency` steps later, and its actions for the steps that
    have passed are skipped. The action is zero until the first arrives.
    """
    _check_count("every", every, 1)
    _check_count("latency", latency, 0)

    def wrap(inner: Steps, spec: EnvSpec) -> Steps:
        shape = spec.action_space.shape or ()

        def act(plans: _Plans, obs: Any, rng: np.random.Generator) -> tuple[_Plans, Array]:
            memory, time, chunks = plans
            # A policy with memory sees every step, though only some of its plans are used.
            if time % every == 0 or inner.has_memory:
                memory, chunk = inner.act(memory, obs, rng)
                if time % every == 0:
                    chunks += ((time, _checked_chunk(np.asarray(chunk), every + latency)),)
            chunks = chunks[sum(asked + latency <= time for asked, _ in chunks[1:]) :]
            asked, chunk = chunks[0]
            action = chunk[:, time - asked] if time >= latency else np.zeros((len(chunk), *shape))
            return _Plans(inner.remember(memory, action), time + 1, chunks), action

        def remember(plans: _Plans, command: Array) -> _Plans:
            return plans._replace(inner=inner.remember(plans.inner, command))

        cost = inner.step_cost if inner.has_memory else inner.step_cost / every
        return Steps(act, lambda n: _Plans(inner.reset(n), 0, ()), remember, cost)

    return Wrapped(policy, wrap)


def flat(spec: EnvSpec, obs: Any) -> Array:
    """`(n, columns)`, from a batch as the user's code knows it."""
    if spec.parts is not None:
        return spec.parts.join(obs, (row_count(obs),))
    return obs.reshape(len(obs), -1)


def _width(space: Space) -> int:
    return int(np.prod(space.shape or 1))


def row_count(obs: Any) -> int:
    return len(next(iter(leaves(obs).values())))


def rows_of(obs: Any, rows: int | list[int]) -> Any:
    return {key: rows_of(part, rows) for key, part in obs.items()} if isinstance(obs, Mapping) else obs[rows]


def _checked_chunk(chunk: Array, needed: int) -> Array:
    if chunk.ndim < 2 or chunk.shape[1] < needed:
        raise InputError(
            f"The chunked policy returned shape {chunk.shape}. It must be (n, steps, actions), with at least "
            f"every + latency = {needed} steps."
        )
    return chunk


def _check_count(name: str, count: Any, least: int) -> None:
    if not (isinstance(count, Integral) and least <= int(count) <= 10_000):
        raise InputError(f"{name} is {count!r}. Give a whole number from {least} to 10,000.")
