"""JSON Lines. A line is a step, or a whole episode with Minari's names."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError, one_line
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import Segment, arrays_table, default_parts
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import Batch, Table

_LONGEST_LINE = 1 << 27
_LINES_AT_ONCE = 4096


def open_json_lines(path: Path, columns: ColumnMap) -> Table:
    names: dict[str, None] = {}
    for number, line in _lines(path):
        if not names and _is_episode(line):
            return arrays_table(path, next(_episodes(path)), partial(_episodes, path), columns)
        names |= dict.fromkeys(line)
        check_size(path, rows=number, columns=len(names))
    return Table(path, [*names], partial(_batches, path, [*names]), defaults=default_parts([*names]))


def _lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), start=1):
            if len(text) == _LONGEST_LINE:
                raise InputError(f"{path}, line {number} is over 128 MB. Write a line for each step.")
            if not text.strip():
                continue
            try:
                line = json.loads(text)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{path}, line {number} is corrupt or cut short ({error.msg}). Remove or complete it."
                ) from None
            if not isinstance(line, dict):
                raise InputError(f"{path}, line {number} is not a JSON object. Write one on each line.")
            yield number, leaves(line)


def _is_episode(line: dict[str, Any]) -> bool:
    def depth(value: Any) -> int:
        return 1 + depth(value[0]) if isinstance(value, list) and value else 0

    depths = {name: depth(value) for name, value in line.items()}
    actions, observations = depths.get("actions", 0), depths.get("observations", 0)
    return bool(
        actions == 2 or (actions and observations == 2) or depths.get("rewards") or depths.get("terminations")
    )


def _episodes(path: Path) -> Iterator[Segment]:
    for number, line in _lines(path):
        try:
            yield (
                str(number),
                {
                    name: np.array(each)
                    for name, each in line.items()
                    if each is not None and not name.startswith("info")
                },
            )
        except ValueError:
            raise InputError(
                f"{path}, line {number} has rows of different widths. Make them equal."
            ) from None


def _batches(path: Path, names: Sequence[str], wanted: Sequence[int]) -> Iterator[Batch]:
    lines = _lines(path)
    while some := list(islice(lines, _LINES_AT_ONCE)):
        rows = np.array([number for number, _ in some])
        yield {at: _cells(path, names[at], [line.get(names[at]) for _, line in some]) for at in wanted}, rows


def _cells(path: Path, name: str, values: list[Any]) -> Any:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError) as error:
        if any(isinstance(value, list) for value in values):
            raise InputError(
                f"{path}: {quoted(name)} should be a list of numbers on every line ({one_line(error)})."
            ) from None
        return pa.array([None if value is None else str(value) for value in values])  # read as in a CSV file
