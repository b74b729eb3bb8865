"""Tables that are read whole: data frames, and JSON Lines."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json

from offenv.core.errors import InputError, one_line
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import Segment, arrays_table
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import ROWS_AT_ONCE, Batch, Table

_FRAME = "The data frame"
_LONGEST_LINE = 1 << 25


def open_frame(frame: Any) -> Table:
    """Of pandas, Polars or PyArrow. Only the columns that are used are converted."""
    if isinstance(frame, pa.Table):
        return _table(_FRAME, frame.column_names, frame.column)
    if any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index([name for name in frame.index.names if name and name not in frame.columns])
    keys = list(frame.columns)

    def column(index: int) -> Any:
        try:
            return pa.array(frame[keys[index]])
        except (pa.ArrowException, TypeError) as error:
            raise InputError(
                f"{_FRAME}: column {quoted(keys[index])} should hold numbers, or flat lists of them "
                f"({one_line(error)}). In place of images, log a state estimate."
            ) from None

    return _table(_FRAME, [*map(str, keys)], column)


def open_json_lines(path: Path, columns: ColumnMap) -> Table:
    """A line is a step, or a whole episode with Minari's names."""
    with path.open("rb") as file:
        lines = json.read_json(file, json.ReadOptions(use_threads=False, block_size=_LONGEST_LINE))
    check_size(path, rows=len(lines))
    while any(pa.types.is_struct(kind) for kind in lines.schema.types):
        lines = lines.flatten()
    names = [name.replace(".", "/") if _is_part(name) else name for name in lines.column_names]
    lines = lines.rename_columns(names)
    depth = {name: str(kind).count("list<") for name, kind in zip(names, lines.schema.types, strict=True)}
    if not (depth.get("actions") == 2 or depth.get("rewards") or depth.get("terminations")):
        parts = [name for name in names if name.startswith(("obs/", "observation/", "observations/"))]
        return _table(path, names, lines.column, {"observation": parts} if parts else {})

    def segments() -> Iterator[Segment]:
        for number in range(len(lines)):
            line = leaves(lines.slice(number, 1).to_pylist()[0])
            arrays = {name: _array(path, number, name, each) for name, each in line.items() if depth[name]}
            steps = len(line.get("actions") or ())
            arrays |= {name: np.array([each] * steps) for name, each in line.items() if not depth[name]}
            arrays["time"] = arrays.pop("times", arrays.get("time"))
            yield str(number + 1), {name: each for name, each in arrays.items() if each is not None}

    return arrays_table(path, next(segments()), segments, columns)


def _is_part(name: str) -> bool:
    return name.removeprefix("next_").startswith(("obs.", "observation.", "observations."))


def _array(path: Path, number: int, name: str, values: Any) -> Any:
    try:
        return None if values is None else np.array(values)
    except ValueError:
        raise InputError(f"{path}, line {number + 1}: the rows of {quoted(name)} differ in length.") from None


def _table(path: Path | str, names: list[str], column: Callable[[int], Any], defaults: Any = ()) -> Table:
    check_size(path, columns=len(names))
    return Table(path, names, partial(_batches, column), defaults=dict(defaults))


def _batches(column: Callable[[int], Any], wanted: Sequence[int]) -> Iterator[Batch]:
    read = 0
    for batch in pa.table({str(index): column(index) for index in wanted}).to_batches(ROWS_AT_ONCE):
        yield {index: batch.column(str(index)) for index in wanted}, read + 1 + np.arange(len(batch))
        read += len(batch)
