"""Data frames, and a dict of flat arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError, one_line
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import arrays_table
from offenv.logs.formats.parquet import images_in
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import ROWS_AT_ONCE, Batch, Table

_FRAME = "The data frame"


def open_frame(frame: Any) -> Table:
    """Only the columns that are used are converted."""
    check_size(_FRAME, columns=len(frame.columns))
    if isinstance(frame, pa.Table):
        return Table(
            _FRAME, frame.column_names, partial(_batches, frame.column), images=images_in(frame.schema)
        )
    if levels := [
        n for n in getattr(getattr(frame, "index", None), "names", ()) if n and n not in frame.columns
    ]:
        frame = frame.reset_index(levels)
    keys = list(frame.columns)

    def column(index: int) -> Any:
        try:
            return pa.array(frame[keys[index]])
        except (pa.ArrowException, TypeError) as error:
            raise InputError(
                f"{_FRAME}: column {quoted(keys[index])} should hold numbers, or flat lists of them "
                f"({one_line(error)}). In place of images, log a state estimate."
            ) from None

    firsts = {str(key): next(iter(frame[key]), None) for key in keys}
    images = [
        name for name, cell in firsts.items() if isinstance(cell, bytes) or getattr(cell, "ndim", 0) > 1
    ]
    return Table(_FRAME, [*map(str, keys)], partial(_batches, column), images=images)


def open_arrays(source: Mapping[str, Any], columns: ColumnMap) -> Table:
    """As D4RL's `get_dataset` returns them."""
    try:
        whole = None, {name: np.asarray(each) for name, each in leaves(source).items() if each is not None}
    except ValueError:
        raise InputError(
            "The arrays have rows of different widths. For separate episodes, pass a list of them."
        ) from None
    return arrays_table("The arrays", whole, lambda: [whole], columns)


def _batches(column: Callable[[int], Any], wanted: Sequence[int]) -> Iterator[Batch]:
    read = 0
    for batch in pa.table({str(index): column(index) for index in wanted}).to_batches(ROWS_AT_ONCE):
        yield {index: batch.column(str(index)) for index in wanted}, read + 1 + np.arange(len(batch))
        read += len(batch)
