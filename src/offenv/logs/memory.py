"""Episodes that are already in memory: dicts, or objects with Minari's names."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode, Logs
from offenv.core.errors import InputError
from offenv.core.parts import leaves, part_names
from offenv.logs.clock import with_final_time
from offenv.logs.images import is_image
from offenv.logs.limits import check_size
from offenv.logs.names import listed
from offenv.logs.notes import Notes

# Ignoring one of these, when the proper name is absent, would lose what its author meant to say.
_NEAR_MISSES = {
    "observations": ("observation", "obs", "states"),
    "actions": ("action", "acts"),
    "rewards": ("reward", "rews"),
    "terminations": ("termination", "terminated", "terminal", "terminals", "done", "dones"),
    "truncations": ("truncated", "timeouts"),
    "times": ("time", "timestamps"),
}


def read_episodes(
    items: Iterable[Any],
    observation_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
) -> Logs:
    """Checked copies of the episodes."""
    episodes: list[Episode] = []
    count = size = 0
    notes = Notes()
    for index, item in enumerate(items):
        item, names = _with_flat_observations(item, index, observation_names, notes)
        episode, observation_names = _episode(item, index, names), names
        episodes.append(episode)
        count, size = count + len(episode), size + episode.observations.size + episode.actions.size
        check_size("The logs", rows=count, numbers=size)
    notes.warn()
    return Logs(episodes, observation_names, action_names)


def describe(index: int, source: str) -> str:
    return f"episode {index} ({source})" if source else f"episode {index}"


def _with_flat_observations(
    item: Any, index: int, names: Sequence[str] | None, notes: Notes
) -> tuple[Any, Sequence[str] | None]:
    """A Dict's parts side by side, in the order of `names` if an earlier episode has set them."""
    parts, where = _get(item, "observations"), f"Logs, episode {index}"
    if isinstance(parts, list | tuple) and parts and all(isinstance(each, Mapping) for each in parts):
        steps = [leaves(each) for each in parts]
        parts = {key: [step.get(key) for step in steps] for key in steps[0]}
    elif isinstance(parts, tuple) and _is_tuple_of_parts(parts, item):
        parts = with_tuples_as_dicts(parts)
    if not isinstance(parts, Mapping):
        return item, names
    columns = {}
    parts = {key: _flat_or_none(values) for key, values in leaves(parts).items()}
    if images := [key for key, values in parts.items() if values is None]:
        if len(images) == len(parts):
            raise InputError(f"{where}: `observations` holds only images. Log a state estimate beside them.")
        notes.add(where, f"holds images, in {listed(images)}, and is read without them.")
    for key in (key for key in parts if key not in images):
        part = _vectors({"observations": parts[key]}, "observations", f"{where}, {key!r}")
        part = part.reshape(len(part), -1)
        columns |= dict(zip(part_names(key, part.shape[1]), part.T, strict=True))
    names = names or list(columns)
    if sorted(names) != sorted(columns) or len({len(column) for column in columns.values()}) != 1:
        raise InputError(
            f"{where}: `observations` needs the same keys as the others, each with as many rows."
        )
    others = {
        name: _get(item, name) for key, misses in _NEAR_MISSES.items() for name in (key, *misses, "policy")
    }
    return others | {"observations": np.column_stack([columns[name] for name in names])}, names


def with_tuples_as_dicts(tree: Any) -> Any:
    """Names the parts of a Tuple space by their positions."""
    if isinstance(tree, tuple):
        tree = dict(enumerate(tree))
    return (
        {key: with_tuples_as_dicts(each) for key, each in tree.items()} if isinstance(tree, Mapping) else tree
    )


def _is_tuple_of_parts(parts: tuple[Any, ...], item: Any) -> bool:
    """Whether it has an array for each part, as Minari gives a Tuple space, and not an item for each step."""
    actions, arrays = _get(item, "actions"), leaves(with_tuples_as_dicts(parts)).values()
    if not isinstance(actions, Sized) or not all(
        isinstance(each, np.ndarray) and each.ndim for each in arrays
    ):
        return False
    by_step = len(parts) - len(actions) in (0, 1) and isinstance(item, Mapping)
    return not by_step and all(len(each) == len(actions) + 1 for each in arrays)


def _flat_or_none(values: Any) -> Any:
    """A part of the observation with a flat row for each step, or None for an image."""
    with suppress(
        TypeError, ValueError, IndexError, KeyError, RuntimeError
    ):  # reading it will say what is wrong
        first = np.asarray(values[0])
        if is_image(first.shape, first.dtype):
            return None
        if first.ndim == 2:
            return np.reshape(values, (len(values), -1))
    return [] if values is None else values


def _episode(item: Any, index: int, names: Sequence[str] | None) -> Episode:
    source = item.source if isinstance(item, Episode) else ""
    where = f"Logs, {describe(index, source)}"
    observations, actions = (_vectors(item, name, where) for name in ("observations", "actions"))
    steps = len(actions)
    if not steps:
        raise InputError(f"{where} has no steps. Leave it out.")
    if len(observations) not in (steps, steps + 1):
        raise InputError(
            f"{where} has {len(observations)} observations for {steps} actions. "
            f"It needs {steps + 1}, or {steps} if the last one was not logged."
        )
    _require_finite(observations, "observations", where, names)
    _require_finite(actions, "actions", where)
    known = item.final_observation_known if isinstance(item, Episode) else True
    if len(observations) == steps:
        if _get(item, "next_observations") is not None:
            raise InputError(f"{where}: append the last of `next_observations` to `observations`.")
        observations, known = np.concatenate([observations, observations[-1:]]), False
    _end_marks(item, "truncations", steps, where)
    return Episode(
        observations=observations,
        actions=actions,
        rewards=_series(item, "rewards", (steps,), where),
        terminations=_end_marks(item, "terminations", steps, where),
        times=_times(item, steps, where),
        policy=_policy(item, where),
        final_observation_known=known,
        source=source,
    )


def _get(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def _numbers(item: Any, name: str, where: str) -> Array | None:
    value = _get(item, name)
    if value is None:
        for other in _NEAR_MISSES[name]:
            if _get(item, other) is not None:
                raise InputError(f"{where} has `{other}` but no `{name}`. Rename it, or remove it.")
        return None
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, Mapping):
        raise InputError(
            f"{where}: `{name}` is a Dict with the keys {list(first)}. "
            "Join its parts into one array, in the simulator's order."
        )
    try:
        array = np.asarray(value)
        if array.ndim == 0 or array.dtype.kind not in "biufO":
            raise TypeError
        if array.ndim <= 2:
            check_size(where, numbers=array.size)
            array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise InputError(
            f"{where}: `{name}` should be an array of numbers, with one row of the same width for each step."
        ) from None
    if array.ndim > 2:
        advice = "Images cannot be used: log a state estimate, flat" if name == "observations" else "Keep it"
        raise InputError(f"{where}: `{name}` has shape {array.shape}. {advice} in one row a step.")
    return np.where(np.ma.getmask(value), np.nan, array) if np.ma.is_masked(value) else array


def _vectors(item: Any, name: str, where: str) -> Array:
    array = _numbers(item, name, where)
    if array is None:
        found = (
            f"has the keys {list(item)}" if isinstance(item, Mapping) else f"is of type {type(item).__name__}"
        )
        raise InputError(
            f"{where} has no `{name}`: it {found}. An episode is a dict or an object with `observations`, "
            "`actions`, `rewards` and `terminations`."
        )
    return array


def _series(item: Any, name: str, lengths: tuple[int, ...], where: str) -> Array | None:
    array = _numbers(item, name, where)
    if array is None:
        return None
    if len(array) not in lengths or array.size != len(array):
        raise InputError(f"{where}: `{name}` has shape {array.shape}, but should have ({lengths[0]},).")
    array = array.reshape(-1).astype(np.float64, copy=False)
    _require_finite(array, name, where)
    return array


def _require_finite(array: Array, name: str, where: str, names: Sequence[str] | None = None) -> None:
    if np.isfinite(array).all():
        return
    step, *columns = position = tuple(np.argwhere(~np.isfinite(array))[0])
    place = f"step {step}"
    for column in columns:
        place += f", column {column}" + (
            f" ({names[column]})" if names and len(names) == array.shape[1] else ""
        )
    value = "NaN" if np.isnan(array[position]) else "an infinite value"
    raise InputError(f"{where}, {place}: `{name}` has {value}. Fill it in, or end the episode before it.")


def _end_marks(item: Any, name: str, steps: int, where: str) -> Array:
    marks = _series(item, name, (steps,), where)
    if marks is None:
        return np.zeros(steps, bool)
    if (odd := (marks != 0) & (marks != 1)).any():
        raise InputError(f"{where}, step {np.argmax(odd)}: `{name}` should be true or false (1 or 0).")
    if marks[:-1].any():
        raise InputError(
            f"{where}, step {np.argmax(marks)}: `{name}` is true, but the episode goes on for {steps} steps. "
            "Split it there: each item of the list is one episode."
        )
    return marks == 1


def _times(item: Any, steps: int, where: str) -> Array | None:
    times = _series(item, "times", (steps + 1, steps), where)
    if times is None:
        return None
    if (back := np.diff(times) < 0).any():
        raise InputError(
            f"{where}, step {np.argmax(back) + 1}: `times` goes back. Sort the steps, or split it."
        )
    return times if len(times) > steps else with_final_time(times)


def _policy(item: Any, where: str) -> str | None:
    policy = _get(item, "policy")
    if policy is not None and not isinstance(policy, str | int | np.integer):
        raise InputError(f"{where}: `policy` should be one name, not a {type(policy).__name__}.")
    return None if policy is None else str(policy)
