"""Runs one environment briefly, to learn what its wrappers do to observations and to time."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

from offenv.core.errors import InputError, users_code
from offenv.simulators.gym.classic import FAMILIES
from offenv.simulators.gym.family import Family
from offenv.simulators.gym.wrappers import Tap, defines, is_bookkeeping, layers_of, same_observation
from offenv.simulators.members import MAX_ACTIONS, MAX_STATES, is_integer, read_space
from offenv.simulators.random_actions import as_sample, random_actions

API_ADVICE = (
    "It must follow Gymnasium's API: reset(seed=...) returns (obs, info), and step(action) returns "
    "(obs, reward, terminated, truncated, info)."
)
_STEPS = 12
_COLUMN_MEMBERS = ("observation_names", "angles", "quaternions", "exogenous")


@dataclass(frozen=True)
class Survey:
    members: dict[str, Any]  # spaces and optional members, as a batched simulator would declare them
    family: Family | None
    customised: bool  # it is wrapped, subclassed or patched by the user
    setter: int | None  # the depth of the outermost layer with `set_observation`
    changed_by: str | None  # what alters the observation outside the part that could be synced

    @property
    def can_sync(self) -> bool:
        return self.changed_by is None and (self.setter is not None or self.family is not None)


def survey(env: gymnasium.Env) -> Survey:
    """This uses `env` up."""
    members: dict[str, Any] = {
        "observation_space": read_space(env, "observation_space", MAX_STATES),
        "action_space": read_space(env, "action_space", MAX_ACTIONS),
    }
    layers = layers_of(env)
    base = layers[-1]
    stock_class = next((c for c in type(base).__mro__ if c.__module__.startswith("gymnasium.envs.")), None)
    customised = (
        type(base) is not stock_class
        or not all(map(is_bookkeeping, layers[:-1]))
        or any(callable(getattr(stock_class, name, None)) for name in vars(base))
    )
    family = _family(base, stock_class, customised)
    unchanged, rates = _watch(layers, family, members)
    setter = next((depth for depth, layer in enumerate(layers) if defines(layer, "set_observation")), None)

    if family is not None and unchanged[-1]:
        members |= family.members
    for layer, same, rate in reversed(list(zip(layers, unchanged, rates, strict=False))):
        members |= _declared(layer, rate, same_columns=same)
    limits = [
        math.ceil(layer._max_episode_steps / (rate or 1))
        for layer, rate in zip(layers, rates, strict=True)
        if isinstance(layer, TimeLimit)
    ]
    members["step_limit"] = min(limits, default=members.get("step_limit"))

    changed_by = None
    if not unchanged[-1 if setter is None else setter]:
        changed_by = type(layers[unchanged.index(False) - 1]).__name__
    return Survey(members, family, customised, setter, changed_by)


def _family(base: Any, stock_class: type | None, customised: bool) -> Family | None:
    module = stock_class.__module__.removeprefix("gymnasium.envs.") if stock_class else ""
    if module.startswith("mujoco."):
        from offenv.simulators.gym.mujoco_envs import mujoco_family

        return mujoco_family(base, stock_class, customised=customised)
    return FAMILIES.get(module)


def _watch(
    layers: list[Any], family: Family | None, spaces: dict[str, Any]
) -> tuple[list[bool], list[int | None]]:
    """Whether each layer, and last the family, sees the outer observation; and each one's steps a step."""
    env, action_space = layers[0], spaces["action_space"]
    taps = [Tap(layer) for layer in layers]
    unchanged = [True] * (len(layers) + 1)
    counts: set[tuple[int, ...]] = set()
    ended = True
    with users_code("The environment", API_ADVICE):
        for seed, action in enumerate(random_actions(action_space, _STEPS, np.random.default_rng(0))):
            before = [tap.steps for tap in taps]
            if ended:
                (observation, _), ended = env.reset(seed=seed), False
            else:
                observation, _, terminated, truncated, _ = env.step(as_sample(action_space, action))
                ended = terminated or truncated
                if not ended:  # a wrapper that repeats actions stops early at the end
                    counts.add(tuple(tap.steps - count for tap, count in zip(taps, before, strict=True)))
            outer = np.asarray(observation, dtype=np.float64)
            if outer.size != math.prod(spaces["observation_space"].shape):
                raise InputError(
                    f"The environment returned an observation of shape {outer.shape}, but its "
                    f"observation_space has shape {spaces['observation_space'].shape}. Make them agree."
                )
            inner = [tap.observation for tap in taps]
            inner.append(inner[-1] if family is None else _read(family, layers[-1]))
            unchanged = [
                so_far and same_observation(outer, i) for so_far, i in zip(unchanged, inner, strict=True)
            ]
    rates = zip(*counts or [(1,) * len(layers)], strict=True)
    return unchanged, [seen[0] if len(set(seen)) == 1 else None for seen in rates]


def _read(family: Family, base: Any) -> Any:
    try:
        return family.read(base)
    except (AttributeError, TypeError, ValueError):  # a subclass that keeps its state some other way
        return ()


def _declared(layer: Any, rate: int | None, *, same_columns: bool) -> dict[str, Any]:
    """The optional members that a layer has. Environments use these words for other things too."""
    names = ("max_batch", "step_cost", "step_limit", "dt", *(_COLUMN_MEMBERS if same_columns else ()))
    found = {name: getattr(layer, name) for name in names if defines(layer, name)}
    if "dt" not in found and _is_cartpole(layer):
        found["dt"] = layer.tau
    dt = found.pop("dt", None)
    members = {name: value for name, value in found.items() if _is_labels(value) or name == "step_cost"}
    if isinstance(dt, Real) and rate:
        members["dt"] = float(dt) * rate
    return members


def _is_cartpole(layer: Any) -> bool:
    return any(c.__module__ == "gymnasium.envs.classic_control.cartpole" for c in type(layer).__mro__)


def _is_labels(value: Any) -> bool:
    """Counts, column numbers or names, as opposed to, say, the joint angles themselves."""
    if isinstance(value, list | tuple | range):
        return all(map(_is_labels, value))
    return is_integer(value) or isinstance(value, str)
