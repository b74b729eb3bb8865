"""Named arrays as a table: flat, or in a set for each episode. NumPy's and h5py's are sliced alike."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError
from offenv.logs.cells import pc
from offenv.logs.columns import ColumnMap
from offenv.logs.images import is_image
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import ROWS_AT_ONCE, Batch, Table

Arrays = Mapping[str, Any]
Segment = tuple[str | None, Arrays]  # an episode's name and arrays; None if they may hold many episodes

_EPISODE, _ENDS = "episode", "episode_ends"
_BY_STEP = ("observation", "action", "next_observation", "reward", "time")
_NEVER_LOST = ("termina", "reward", "policy")
_PARTS = {
    "observation": ("observations/", "observation/", "obs/"),
    "action": ("actions/", "action/"),
}


def arrays_table(
    path: Path | str,
    first: Segment,
    segments: Callable[[], Iterable[Segment]],
    columns: ColumnMap,
    **defaults: Sequence[str],
) -> Table:
    """`first` shows the names and shapes. The parts of a Dict are named as paths, `observations/goal`."""
    label, arrays = first
    check_size(path, columns=len(arrays))
    names = [name for name in arrays if not (label and name == _EPISODE)]
    images = [name for name in names if is_image(arrays[name].shape[1:], arrays[name].dtype, "/" in name)]
    longest = max(names, key=lambda name: (name not in images, arrays[name].shape[:1]), default="")
    defaults |= default_parts(names)
    if label is not None or (_ENDS in names and _EPISODE not in names):
        names.append(_EPISODE)
    batches = partial(_batches, path, names, segments, columns.with_defaults(defaults), longest, images)
    return Table(
        path,
        names,
        batches,
        defaults=defaults,
        images=images,
        flat=label is None,
        by_episode=label is not None,
    )


def default_parts(names: Sequence[str]) -> dict[str, Sequence[str]]:
    parts = {role: [name for name in names if name.startswith(each)] for role, each in _PARTS.items()}
    return {role: found for role, found in parts.items() if found}


def _batches(
    path: Path | str,
    names: Sequence[str],
    segments: Callable[[], Iterable[Segment]],
    columns: ColumnMap,
    longest: str,
    images: Sequence[str],
    wanted: Sequence[int],
) -> Iterator[Batch]:
    roles = columns.roles(names)
    # With no mapping, as when the columns are only surveyed, the longest array sets the number of steps.
    action, observation = (
        next((names[at] for at in columns.find(role, names) if names[at] not in images), longest)
        for role in ("action", "observation")
    )
    roles = {observation: "observation", action: "action"} | roles
    needed = list(dict.fromkeys([*(names[at] for at in wanted), action, observation]))
    read = size = 0
    for label, stored in segments():
        where = str(path) if label is None else f"{path}, episode {quoted(label)}"
        if lost := [name for name in stored if name not in names and name.startswith(_NEVER_LOST)]:
            raise InputError(f"{where} has {quoted(lost[0])}, and the first episode has not. Give it to all.")
        arrays = _by_step(where, label, stored, needed, roles, action)
        lengths = {name: each.shape[0] for name, each in arrays.items() if name in roles}
        _check_lengths(where, lengths, action, {n for n in roles if roles[n] in ("observation", "time")})
        rows, size = lengths[observation], size + sum(math.prod(each.shape) for each in arrays.values())
        check_size(path, rows=(read := read + rows), numbers=size)  # a small file can unpack to any size
        for start in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - start)
            cells = {
                name: _cells(where, name, each[start : start + count], count) for name, each in arrays.items()
            }
            if _EPISODE in cells:  # a closing row belongs to the episode above it
                cells[_EPISODE] = (
                    pc.fill_null_forward(cells[_EPISODE]) if label is None else pa.repeat(label, count)
                )
            yield {at: cells.get(names[at], pa.nulls(count)) for at in wanted}, start + np.arange(count)


def _by_step(
    where: str, label: str | None, stored: Arrays, wanted: list[str], roles: Mapping[str, str], action: str
) -> dict[str, Any]:
    """The wanted arrays. What is given once for an episode is spread over its steps."""
    if not getattr(stored.get(action), "shape", ()):
        raise InputError(f"{where} has no array {quoted(action)}. Every episode needs one.")
    steps, arrays = stored[action].shape[0], {}
    check_size(where, rows=steps)
    for name in wanted:
        role = roles.get(name)
        if name == _EPISODE and label is not None:
            arrays[name] = np.zeros(steps, bool)
        elif name == _EPISODE and name not in stored:
            ends = np.ravel(stored[_ENDS][()])
            if not len(ends) or ends[-1] != steps or (np.diff(ends) <= 0).any():
                raise InputError(f"{where}: {_ENDS!r} should rise to the number of steps, {steps}.")
            arrays[name] = np.searchsorted(ends, np.arange(steps), "right")
        elif name not in stored:
            if role in _BY_STEP:
                raise InputError(f"{where} has no {quoted(name)}. Every episode needs the same arrays.")
        elif stored[name].shape:
            arrays[name] = stored[name]
        elif role in ("terminated", "truncated"):
            arrays[name] = (np.arange(steps) == steps - 1) * stored[name][()]
        elif role in ("policy", "success", "episode"):
            arrays[name] = np.full(steps, stored[name][()])
        elif role in _BY_STEP:
            raise InputError(
                f"{where}: {quoted(name)} is one value. Give it a row for each step, or pass {role}=[]."
            )
    return arrays


def _check_lengths(where: str, lengths: Mapping[str, int], action: str, may_close: set[str]) -> None:
    steps = lengths[action]
    if not steps:
        raise InputError(f"{where} has no steps. Leave it out.")
    for name, length in lengths.items():
        if length != steps and not (name in may_close and length == steps + 1):
            advice = ", or one more if they hold the last observation" if name in may_close else ""
            raise InputError(
                f"{where}: {quoted(name)} has {length} rows, and {quoted(action)} has {steps}. "
                f"They need as many{advice}."
            )


def _cells(where: str, name: str, values: Any, count: int) -> Any:
    """As PyArrow's, with an empty cell on a closing row."""
    values = np.asarray(values)
    if values.ndim > 2:  # a small matrix, such as a rotation, by rows as Gymnasium flattens it
        values = values.reshape(len(values), math.prod(values.shape[1:]))
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.dtype.kind in "SUO" and values.ndim == 1:
        cells = pa.array(values.tolist()).cast(pa.string())
    elif values.dtype.kind == "U" and values.shape[1]:
        cells = pa.FixedSizeListArray.from_arrays(pa.array(values.ravel().tolist()), values.shape[1])
    elif values.dtype.kind not in "biuf" or 0 in values.shape[1:]:
        raise InputError(
            f"{where}: {quoted(name)} holds {values.dtype} of shape {values.shape[1:]} for each step. It "
            "should hold a number, or one flat row of them."
        )
    else:
        cells = pa.array(
            values.astype(values.dtype.newbyteorder("=") if values.dtype.kind != "f" else float).ravel()
        )
        if values.ndim == 2:
            cells = pa.FixedSizeListArray.from_arrays(cells, values.shape[1])
    return pa.concat_arrays([cells, pa.nulls(count - len(cells), cells.type)])
