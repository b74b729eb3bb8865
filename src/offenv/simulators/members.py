"""Reads and checks what a simulator declares about itself: its spaces and optional members."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.core.errors import InputError, users_code
from offenv.core.spec import EnvSpec, Space

MAX_COLUMNS = 512
MAX_STATES = 1_000_000
MAX_ACTIONS = 1024


def read_spec(simulator: Any) -> EnvSpec:
    observation_space = read_space(simulator, "observation_space", MAX_STATES)
    action_space = read_space(simulator, "action_space", MAX_ACTIONS)
    columns = observation_space.shape[0] if isinstance(observation_space, Box) else 0
    angles = _columns("angles", member(simulator, "angles"), columns)
    quaternions = _quaternions(member(simulator, "quaternions"), columns)
    rotations = [*angles, *(column for group in quaternions for column in group)]
    if len(set(rotations)) < len(rotations):
        raise _invalid("quaternions", quaternions, "share no column with each other or with `angles`")
    return EnvSpec(
        observation_space,
        action_space,
        _names(member(simulator, "observation_names"), max(columns, 1)),
        angles=angles,
        quaternions=quaternions,
        exogenous=_columns("exogenous", member(simulator, "exogenous"), columns),
        dt=read_positive(simulator, "dt", "the length of a step in seconds"),
        reward_range=_reward_range(member(simulator, "reward_range")),
    )


def member(simulator: Any, name: str) -> Any:
    """An optional member, or None if it is absent."""
    with users_code(f"The simulator's `{name}`", "Fix it, or leave it out."):
        return getattr(simulator, name, None)


def read_count(simulator: Any, name: str) -> int | None:
    count = member(simulator, name)
    if count is not None and not (is_integer(count) and count >= 1):
        raise _invalid(name, count, "be a whole number, 1 or more")
    return None if count is None else int(count)


def read_method(simulator: Any, name: str) -> Any:
    method = member(simulator, name)
    if method is not None and not callable(method):
        raise _invalid(name, method, "be a method, or be left out")
    return method


def read_space(simulator: Any, name: str, max_values: int) -> Space:
    space = member(simulator, name)
    where = f"The simulator's {name}"
    if isinstance(space, Discrete):
        if space.n > max_values:
            raise InputError(
                f"{where} has {space.n:,} values; the limit is {max_values:,}. "
                "Describe it as a Box with a column for each of its parts."
            )
        return space
    if not isinstance(space, Box):
        raise InputError(
            f"{where} is {'missing' if space is None else f'a {type(space).__name__}'}; it must be a "
            "gymnasium.spaces.Box of shape (d,) or a Discrete, for one copy. Put the parts side by side in "
            "one Box (gymnasium.wrappers.FlattenObservation does so for observations), or number their "
            "combinations as one Discrete."
        )
    if len(space.shape) >= 2 and (space.dtype == np.uint8 or math.prod(space.shape) > MAX_COLUMNS):
        raise InputError(
            f"{where} has shape {space.shape}, which looks like an image. Use a state estimate, such as "
            "poses and velocities, in the simulator and in the logs. offenv.with_images then renders images "
            "for a policy that needs them."
        )
    if len(space.shape) != 1 or space.shape[0] == 0:
        raise InputError(
            f"{where} has shape {space.shape}; a Box must have shape (d,) and describe one copy. Flatten "
            "it, and leave any stacking of past observations to the policy."
        )
    if space.shape[0] > MAX_COLUMNS:
        raise InputError(
            f"{where} has {space.shape[0]:,} columns; the limit is {MAX_COLUMNS}. Keep what was measured, "
            "and compute other features in the policy."
        )
    return space


def is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _invalid(name: str, value: Any, requirement: str) -> InputError:
    return InputError(f"The simulator's `{name}` is {value!r}; it must {requirement}.")


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _names(declared: Any, count: int) -> tuple[str, ...]:
    if declared is None:
        return tuple(f"obs_{column}" for column in range(count))
    names = tuple(declared) if _is_list(declared) else ()
    if not (all(isinstance(name, str) for name in names) and len(names) == len(set(names)) == count):
        raise _invalid("observation_names", declared, f"list {count} different names, one a column")
    return tuple(map(str, names))


def _columns(name: str, declared: Any, count: int) -> tuple[int, ...]:
    if declared is None:
        return ()
    columns: list[Any] = list(declared) if _is_list(declared) else [None]
    if columns and count == 0:
        raise _invalid(name, declared, "be left out, since a Discrete observation has no columns")
    if not all(is_integer(column) and 0 <= column < count for column in columns):
        raise _invalid(name, declared, f"be a list of column numbers, from 0 to {count - 1}")
    if len(set(columns)) < len(columns):
        raise _invalid(name, declared, "name each column once")
    return tuple(map(int, columns))


def _quaternions(declared: Any, count: int) -> tuple[tuple[int, ...], ...]:
    """Groups of four, from `[(3, 4, 5, 6)]`, `[3, 4, 5, 6]` or `[3]`."""
    entries = list(declared) if _is_list(declared) else []
    if entries and all(map(_is_list, entries)):
        groups = [_columns("quaternions", group, count) for group in entries]
    else:
        flat = _columns("quaternions", entries or declared, count)
        # First columns lie at least four apart, which the columns of one quaternion practically never do.
        if all(np.diff(sorted(flat)) >= 4):
            groups = [tuple(range(first, first + 4)) for first in flat]
        else:
            groups = [flat[start : start + 4] for start in range(0, len(flat), 4)]
    if not all(len(group) == 4 and max(group) < count for group in groups):
        raise _invalid(
            "quaternions", declared, f"list four of the {count} columns for each, as in [(3, 4, 5, 6)]"
        )
    return tuple(groups)


def read_positive(simulator: Any, name: str, meaning: str) -> float | None:
    declared = member(simulator, name)
    if declared is None:
        return None
    if isinstance(declared, bool) or not isinstance(declared, Real) or not 0 < float(declared) < math.inf:
        raise _invalid(name, declared, f"be {meaning}, above zero")
    return float(declared)


def _reward_range(declared: Any) -> tuple[float, float]:
    if declared is None:
        return (-math.inf, math.inf)
    bounds = list(declared) if _is_list(declared) else []
    if not (len(bounds) == 2 and all(isinstance(b, Real) for b in bounds) and bounds[0] <= bounds[1]):
        raise _invalid("reward_range", declared, "be (lowest, highest) reward of one step")
    return float(bounds[0]), float(bounds[1])
