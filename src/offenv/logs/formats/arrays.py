"""Named arrays as a table: flat, or in a set for each episode. NumPy's and h5py's are sliced alike."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import ROWS_AT_ONCE, Batch, Table

Arrays = Mapping[str, Any]
Segment = tuple[str | None, Arrays]  # an episode's name and arrays; None if they may hold many episodes

_EPISODE = "episode"
_PARTS = {
    "observation": ("observations/", "observation/", "obs/"),
    "action": ("actions/",),
}


def arrays_table(
    path: Path, first: Segment, segments: Callable[[], Iterable[Segment]], columns: ColumnMap
) -> Table:
    """`first` shows the names and shapes. The parts of a Dict are named as paths, `observations/goal`."""
    label, arrays = first
    names = [name for name, array in arrays.items() if array.shape and not (label and name == _EPISODE)]
    check_size(path, columns=len(names))
    images = [name for name in names if len(arrays[name].shape) > 2]
    defaults: dict[str, Sequence[str]] = {}
    for role, prefixes in _PARTS.items():
        if parts := [name for name in names if name.startswith(prefixes)]:
            defaults[role] = parts
    if label is not None:
        names.append(_EPISODE)
        # Where episodes are kept apart, `dones` often marks just the last step, or each one of success.
        defaults["terminated"] = [n for n in ("terminations", "terminated", "terminals") if n in names][:1]
    batches = partial(_batches, path, names, segments, columns.with_defaults(defaults))
    return Table(path, names, batches, defaults=defaults, images=images, flat=label is None)


def _batches(
    path: Path,
    names: Sequence[str],
    segments: Callable[[], Iterable[Segment]],
    columns: ColumnMap,
    wanted: Sequence[int],
) -> Iterator[Batch]:
    selection, read, size = columns.select(names), 0, 0
    may_close = {names[column] for role in ("observation", "time") for column in selection.get(role, ())}
    for label, arrays in segments():
        where = str(path) if label is None else f"{path}, episode {quoted(label)}"
        stored = [names[column] for column in wanted if label is None or names[column] != _EPISODE]
        if missing := [name for name in stored if not getattr(arrays.get(name), "shape", ())]:
            raise InputError(f"{where} has no {quoted(missing[0])}. Every episode needs the same arrays.")
        lengths = {name: arrays[name].shape[0] for name in stored}
        action = names[selection["action"][0]]
        _check_lengths(where, lengths, action, may_close)
        rows = lengths[names[selection["observation"][0]]]
        size += sum(math.prod(arrays[name].shape) for name in stored)
        check_size(path, rows=read + rows, numbers=size)  # by shape: a small file can unpack to any size
        for start in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - start)
            cells = {name: _cells(where, name, arrays[name][start : start + count], count) for name in stored}
            cells.setdefault(_EPISODE, pa.repeat(label or "", count))
            yield {column: cells[names[column]] for column in wanted}, start + np.arange(count)
        read += rows


def _check_lengths(where: str, lengths: Mapping[str, int], action: str, may_close: set[str]) -> None:
    steps = lengths[action]
    if not steps:
        raise InputError(f"{where} has no steps. Leave it out.")
    for name, length in lengths.items():
        if length != steps and not (name in may_close and length == steps + 1):
            advice = ", or one more if they hold the last observation" * (name in may_close)
            raise InputError(
                f"{where}: {quoted(name)} has {length} rows, and {quoted(action)} has {steps}. "
                f"They need as many{advice}."
            )


def _cells(where: str, name: str, values: Any, count: int) -> Any:
    """As PyArrow's, with an empty cell on a closing row."""
    values = np.asarray(values)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.dtype.kind in "SUO" and values.ndim == 1:
        cells = pa.array(values.tolist()).cast(pa.string())
    elif values.dtype.kind not in "biuf" or values.ndim > 2 or 0 in values.shape[1:]:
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
