"""Delimited text: DuckDB sniffs the delimiter, PyArrow parses."""

import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.cells import pc, trimmed
from offenv.logs.columns import ColumnMap
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import Batch, Table

_HEAD_CHARACTERS = 1 << 20
_HEAD_LINES = 100
_BLOCK_BYTES = 1 << 20  # PyArrow reads dozens of blocks ahead, and a row must fit in one
_NOT_UTF8 = "is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."


def open_csv(path: Path, columns: ColumnMap) -> Table:
    """The header is the first line that names the observation and the action. Lines above it are a title.

    Only that line is sniffed: on a whole file, the sniffer may skip rows to make the others fit.
    """
    head = _head(path)
    best = None
    for number, line in _worded(head):
        delimiter, names = _split_header(line)
        check_size(path, columns=len(names))
        merit = (columns.roles_named(names) if len(names) > 1 else 0, len(names))
        if best is None or merit > best[0]:
            best = merit, number, delimiter, names
        if merit[0] == 2:
            break
    if best is None:
        raise InputError(f"{path} is empty or has no header. Its first row should name the columns.")
    merit, number, delimiter, names = best
    if len(names) < 2:
        raise InputError(
            f"{path}: found no header with names separated by commas, semicolons or tabs. "
            f"Row {number} is {quoted(''.join(names))}."
        )
    if merit[0] == 2:
        _refuse_data_in_title(path, head[: number - 1], delimiter, len(names))
    return Table(path, names, partial(_batches, path, number, delimiter, len(names)), delimiter == ";")


def is_prose(path: Path, columns: ColumnMap) -> bool:
    """Whether a text file is, say, a README beside the logs."""
    headers = (_split_header(line)[1] for _, line in _worded(_head(path)))
    return not any(len(names) > 1 and columns.roles_named(names) for names in headers)


def _head(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = file.read(_HEAD_CHARACTERS)
    except UnicodeDecodeError:
        raise InputError(f"{path} {_NOT_UTF8}") from None
    if "\0" in head:
        raise InputError(f"{path} is corrupt, or {_NOT_UTF8}")
    return head.split("\n", _HEAD_LINES)[:_HEAD_LINES]


def _worded(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, start=1):
        if re.search(r"(?<![\d.])[^\W\d]", line):  # a letter, other than the e of 1e-3
            yield number, line


def _refuse_data_in_title(path: Path, title: Sequence[str], delimiter: str, width: int) -> None:
    """Sorting a whole file moves its header below some rows, which must not pass for a title."""
    for number, line in enumerate(title, start=1):
        numeric = sum(
            bool(re.fullmatch(r'[\s"+-]*[.,]?\d[\d\s".,eE+-]*', cell)) for cell in line.split(delimiter)
        )
        if line.count(delimiter) >= width - 1 and numeric >= 2:
            raise InputError(
                f"{path}, row {number} looks like data, but is above the header in row {len(title) + 1}. "
                "Move the header to the top, or remove the row."
            )


@lru_cache(maxsize=256)  # the files of a folder share their header
def _split_header(line: str) -> tuple[str, tuple[str, ...]]:
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        # DuckDB takes a path for a glob or a URL, so it is never shown the user's.
        with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline | {"threads": 1}) as db:
            sample = Path(folder, "header.csv")
            sample.write_text(line + "\n", encoding="utf-8")
            query = "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, comment = '')"
            delimiter = db.execute(query, [str(sample)]).fetchall()[0][0]
        header = csv.read_csv(
            io.BytesIO(line.encode() + b"\n"),
            csv.ReadOptions(use_threads=False, block_size=8 * _BLOCK_BYTES),
            csv.ParseOptions(delimiter=delimiter),
        )
    except (duckdb.Error, pa.ArrowException):
        return ",", (line,)  # a title need not be valid CSV
    return delimiter, tuple(name.strip() for name in header.column_names)


def _batches(path: Path, header: int, delimiter: str, width: int, wanted: Sequence[int]) -> Iterator[Batch]:
    blank_lines: list[int] = []
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank_lines.append(row.number)
        return "skip"

    keys = [str(column) for column in range(width)]
    read = 0
    try:
        with path.open("rb") as file:
            for batch in csv.open_csv(
                file,
                csv.ReadOptions(
                    column_names=keys, skip_rows=header, use_threads=False, block_size=_BLOCK_BYTES
                ),
                csv.ParseOptions(
                    delimiter=delimiter,
                    ignore_empty_lines=False,  # so that rows keep their numbers
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged,
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            ):
                rows = header + 1 + read + np.arange(len(batch))
                rows += np.searchsorted(np.subtract(blank_lines, range(len(blank_lines))), rows, "right")
                read += len(batch)
                _refuse_open_quote(path, batch, rows, delimiter)
                filled = _filled(batch)
                if not filled.all():
                    batch, rows = batch.filter(pa.array(filled)), rows[filled]
                yield {column: batch.column(column) for column in wanted}, rows
    except pa.ArrowException as error:
        if ragged:
            raise InputError(
                f"{path}, row {ragged[0].number}: {ragged[0].actual_columns} cells, but the header has "
                f"{width}: {quoted(ragged[0].text)}. Complete or remove the row; the file may be cut short."
            ) from None
        if "UTF8" in str(error):
            raise InputError(f"{path} {_NOT_UTF8}") from None
        if not re.search("Empty CSV file|Could not skip initial", str(error)):  # a header and nothing else
            raise


def _filled(batch: Any) -> Array:
    filled = np.zeros(len(batch), bool)
    for cells in batch.columns:
        filled |= pc.not_equal(trimmed(cells), "").to_numpy(zero_copy_only=False)
        if filled.all():
            break
    return filled


def _refuse_open_quote(path: Path, batch: Any, rows: Array, delimiter: str) -> None:
    """A quote that is never closed, in a column of notes, would swallow the rows after it unseen."""
    whole_row = rf"[\r\n]([^\r\n]*[{delimiter}]){{{min(batch.num_columns - 1, 100)}}}"
    for column in range(batch.num_columns):
        swallowed = pc.index(pc.match_substring_regex(batch.column(column), whole_row), True).as_py()
        if swallowed >= 0:
            raise InputError(
                f"{path}, row {rows[swallowed]}, cell {column + 1}: a quote opens here and takes in the "
                "rows below. Close or remove it."
            )
