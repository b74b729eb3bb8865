"""JSON objects as a table. Each is a step, or a whole episode with Minari's names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap
from offenv.logs.failures import NotALog
from offenv.logs.formats.arrays import Arrays, Segment, arrays_table, default_parts
from offenv.logs.images import is_image
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import Batch, Table

# Gives each object's number, and its values by their paths.
Objects = Callable[[], Iterator[tuple[int, dict[str, Any]]]]

_OBJECTS_AT_ONCE = 4096


def objects_table(path: Path, objects: Objects, columns: ColumnMap) -> Table:
    names: dict[str, None] = {}
    images: list[str] = []
    for number, values in objects():
        if not names and _is_episode(values):
            return arrays_table(
                path, next(_episodes(path, objects)), partial(_episodes, path, objects), columns
            )
        if values.keys() - names.keys():
            images += [
                n for n, each in values.items() if n not in names and is_image(_shape(each), np.dtype(float))
            ]
            names |= dict.fromkeys(values)
        check_size(path, rows=number, columns=len(names))
    if not names:
        raise NotALog(f"{path} holds no steps. Write a JSON object for each.")
    batches = partial(_batches, objects, [*names])
    return Table(path, [*names], batches, defaults=default_parts([*names]), images=images)


def as_arrays(where: str, values: Mapping[str, Any]) -> Arrays:
    """Lists by step as arrays, with NaN for a null."""
    arrays = {}
    for name, each in values.items():
        if each is None or name.startswith("info"):
            continue
        if isinstance(each, list) and None in each:
            sample = next((item for item in each if item is not None), 0)
            blank = "" if isinstance(sample, str) else np.full(_shape(sample), np.nan)
            each = [blank if item is None else item for item in each]
        try:
            array = np.array(each)
            # A row that mixes nulls, numbers and text is read as in a CSV file.
            arrays[name] = array.astype(str) if array.dtype == object and array.ndim > 1 else array
        except (ValueError, TypeError):
            raise InputError(
                f"{where}: {quoted(name)} has rows of different widths. Make them equal."
            ) from None
    return arrays


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value), *_shape(value[0])) if isinstance(value, list) and value else ()


def _is_episode(values: dict[str, Any]) -> bool:
    depths = {name: len(_shape(value)) for name, value in values.items()}
    actions, observations = depths.get("actions", 0), depths.get("observations", 0)
    return bool(
        actions == 2 or (actions and observations == 2) or depths.get("rewards") or depths.get("terminations")
    )


def _episodes(path: Path, objects: Objects) -> Iterator[Segment]:
    for number, values in objects():
        yield str(number), as_arrays(f"{path}, episode {quoted(number)}", values)


def _batches(objects: Objects, names: Sequence[str], wanted: Sequence[int]) -> Iterator[Batch]:
    chosen = [names[at] for at in wanted]
    remaining = ((number, [values.get(name) for name in chosen]) for number, values in objects())
    while some := list(islice(remaining, _OBJECTS_AT_ONCE)):
        numbers, rows = zip(*some, strict=True)
        by_column = zip(wanted, zip(*rows, strict=True), strict=True)
        yield {at: _cells(values) for at, values in by_column}, np.array(numbers)


def _cells(values: Sequence[Any]) -> Any:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # of mixed types, so they are read as in a CSV file
        return pa.array([_as_text(value) for value in values])


def _as_text(value: Any) -> str | None:
    if isinstance(value, list):
        return f"[{', '.join(_as_text(item) or 'nan' for item in value)}]"
    return None if value is None else str(value)
