"""Rows of text cells as a table, whether they come from a CSV file or a worksheet."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError
from offenv.logs.cells import MISSING
from offenv.logs.columns import ColumnMap
from offenv.logs.failures import NotALog
from offenv.logs.formats.text import FENCE
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import Batch, Table

Record = tuple[int, list[str]]  # a row's number and its cells

HEAD_ROWS = 100
_CELLS_AT_ONCE = 1 << 15
_FEWEST_ROWS = 256  # in a batch, so that a wide table is not converted a few cells at a time
_NUMBER = re.compile(r"(^|[\s\[(,;=])[-+\N{MINUS SIGN}]?[.,]?\d(?!/)")  # not the digit of m/s^2 or 1/s


def find_header(path: Path | str, head: Sequence[Record], columns: ColumnMap) -> Record:
    """The first row that names the observation and the action, or else the one with the most names."""
    best, best_merit = None, (0, 0)
    for record in head:
        cells = record[1]
        check_size(path, columns=len(cells))
        words = sum(bool(re.search(r"(?<![\d.])[^\W\d]", cell)) for cell in cells)  # not the e of 1e-3
        merit = (columns.roles_named(cells) if words and len(cells) > 1 else 0, words)
        if best is not None and best_merit[0] == 2:
            # A comment, or a row of group names, may use the words of the header below it.
            if merit[0] < 2 or not (best[1][0].startswith("#") or len(set(best[1])) < len(set(cells))):
                break
        elif merit <= best_merit:
            continue
        best, best_merit = record, merit
    if best is None:
        raise NotALog(f"{path} is empty or has no header. Its first row should name the columns.")
    if len(best[1]) < 2:
        raise NotALog(
            f"{path}: found no header with names separated by commas, semicolons, tabs or spaces. "
            f"Row {best[0]} is {quoted(best[1][0])}."
        )
    return best[0], [name.strip() for name in best[1]]


def refuse_data_in_title(path: Path | str, title: Iterable[Record], header: Record) -> None:
    """Sorting a whole file moves its header below some rows, which must not pass for a title."""
    for number, cells in title:
        numeric = sum(bool(re.fullmatch(r"[\s+-]*[.,]?\d[\d\s.,eE+-]*", cell)) for cell in cells)
        if len(cells) >= len(header[1]) and numeric >= 2 and not cells[0].startswith("#"):
            raise InputError(
                f"{path}, row {number} looks like data, but is above the header in row {header[0]}. "
                "Move the header to the top, or remove the row."
            )


def records_table(path: Path | str, names: list[str], body: Callable[[], Iterator[Record]]) -> Table:
    """`body` gives the rows below the header."""
    units: dict[str, str] = {}
    start = 0
    for number, cells in islice((each for each in body() if not is_filler(each[1], names)), 2):
        if not _holds_units(cells):
            break
        units, start = dict(zip(names, cells, strict=False)) | units, number
    return Table(path, names, partial(_batches, path, names, body, start, [*units.values()]), units=units)


def is_filler(cells: list[str], names: list[str]) -> bool:
    """Whether a row is empty, a comment, a Markdown fence, or the header again."""
    first = cells[0].strip() if cells else ""
    # With a cell for each column, #3 may be an episode's name, and #N/A a missing value.
    if first.startswith("#") and (len(cells) != len(names) or not first[1:2].strip("# ")):
        return True
    if first.startswith(FENCE) and len(cells) == 1:
        return True
    return not "".join(cells).strip() or [cell.strip() for cell in cells] == names


def named_width(names: Sequence[str]) -> int:
    """The columns, less those that only a trailing separator makes."""
    return max(column for column, name in enumerate(names) if name) + 1


def _holds_units(cells: list[str]) -> bool:
    words = [cell.strip().lower() for cell in cells if cell.strip()]
    values = {"true", "false", "inf", *MISSING} - {"none", "n/a"}
    return not any(_NUMBER.search(word) or word in values for word in words)


def _batches(
    path: Path | str,
    names: list[str],
    body: Callable[[], Iterator[Record]],
    start: int,
    units: list[str],
    wanted: Sequence[int],
) -> Iterator[Batch]:
    width = len(names)
    # Few rows start with one of these, and only those need a closer look.
    doubtful = {"", " ", "\t", "#", names[0][:1], *(unit[:1] for unit in units[:1])}

    numbers: list[int] = []
    flat: list[str] = []  # the cells of many rows; a list for each row would keep the garbage collector busy

    def batch() -> Batch:
        return {at: pa.array(flat[at::width], pa.string()) for at in wanted}, np.array(numbers)

    for number, cells in body():
        if number <= start:
            continue
        if len(cells) != width or cells[0][:1] in doubtful:
            if cells == units or is_filler(cells, names):
                continue
            if len(cells) != width:
                cells = _fitted(path, number, cells, names)
        numbers.append(number)
        flat += cells
        if len(flat) >= _CELLS_AT_ONCE and len(numbers) >= _FEWEST_ROWS:
            yield batch()
            numbers, flat = [], []
    if numbers:
        yield batch()


def _fitted(path: Path | str, number: int, cells: list[str], names: list[str]) -> list[str]:
    """The row with or without a trailing separator, and with each list whole that was not in quotes."""
    joined: list[str] = []
    for cell in cells:
        if joined and joined[-1].startswith(("[", "(")) and not joined[-1].rstrip().endswith(("]", ")")):
            joined[-1] += f", {cell}"
        else:
            joined.append(cell)
    if len(joined) < named_width(names) or "".join(joined[len(names) :]).strip():
        raise InputError(
            f"{path}, row {number}: {len(cells)} cells, but the header has {len(names)}: "
            f"{quoted(','.join(cells))}. Complete or remove the row, and put in quotes any cell that holds "
            "the separator."
        )
    return (joined + [""] * len(names))[: len(names)]
