"""Delimited text, sniffed and parsed by the standard library's `csv`."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from offenv.core.errors import InputError, one_line
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.records import (
    HEAD_ROWS,
    Record,
    find_header,
    is_filler,
    named_width,
    records_table,
    refuse_data_in_title,
)
from offenv.logs.formats.text import CUT_LINE, encoding_of, lines_of
from offenv.logs.notes import Notes
from offenv.logs.table import Table

_DELIMITERS = "\t;,| "  # a name may hold a later one, as in `position, m;speed`, but hardly an earlier one
_LONGEST_LINE = 1 << 20
_LIKE_A_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,eEdD+-]*")


def open_csv(path: Path, columns: ColumnMap) -> Table:
    """Only the header is sniffed: a title, decimal commas or lists in the other lines would mislead."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    encoding = encoding_of(path)
    head = list(islice(lines_of(path, encoding, _LONGEST_LINE), HEAD_ROWS))
    if head and "\0" in head[0]:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    candidates = [(at + 1, names) for at in range(len(head)) if (names := _as_header(head, at))]
    header = number, names = find_header(path, candidates, columns)
    delimiter = _sniff(head[number - 1])
    if columns.roles_named(names) == 2:
        title = ((at + 1, _split(line, delimiter)) for at, line in enumerate(head[: number - 1]))
        refuse_data_in_title(path, title, header)
    notes = Notes()
    table = records_table(path, names, partial(_body, path, encoding, delimiter, header, notes))
    return replace(table, point_may_group=delimiter == ";", notes=notes)


def _sniff(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(re.sub(r"\"[^\"]*\"|['\"]", "x", line.strip()), _DELIMITERS).delimiter
    except csv.Error:
        return ","  # a single word


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _as_header(head: Sequence[str], at: int) -> list[str]:
    """The names in a line, or none if it is plainly data."""
    line = head[at]
    if len(re.findall(r"(?<!\w)\d+\.\d", line)) >= len(re.findall(r"(?<![\w.])[^\W\d]+", line)):
        return []
    delimiter = _sniff(line)
    if delimiter != " ":
        return _split(line, delimiter)
    # Any sentence has spaces, so these part names only if there are as many values below.
    names = _split(line.strip().lstrip("#%").strip(), " ")
    below = islice((each for each in head[at + 1 :] if each.strip() and not each.startswith("#")), 3)
    for cells in (_split(each.strip(), " ") for each in below):
        # R starts each row with its name, which the header lacks.
        if len(cells) - len(names) in (0, 1) and any(map(_LIKE_A_NUMBER.fullmatch, cells)):
            return names
    return [line.strip()]


def _body(path: Path, encoding: str, delimiter: str, header: Record, notes: Notes) -> Iterator[Record]:
    """Each row is held back until another follows it, since the last may have been cut."""
    above, names = header
    last_line = ""

    def lines() -> Iterator[str]:
        nonlocal last_line
        for line in islice(lines_of(path, encoding, _LONGEST_LINE), above, None):
            last_line = line
            yield line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    recent: deque[Record] = deque(maxlen=50)
    number = above + 1
    try:
        for cells in reader:
            following = above + reader.line_num + 1
            if following > number + 1:
                _refuse_open_quote(path, number, cells, delimiter, len(names))
            if cells:
                if recent:
                    yield recent[-1]
                recent.append((number, cells))
            number = following
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number}: a quote opens here and is never closed ({one_line(error)}). Close it."
        ) from None
    if recent:
        last = recent.pop()
        if not is_filler(last[1], names) and _is_cut(last[1], last_line, recent, named_width(names)):
            notes.add(f"{path}, row {last[0]}", CUT_LINE)
        else:
            yield last


def _is_cut(cells: list[str], line: str, before: Iterable[Record], width: int) -> bool:
    earlier = [row for _, row in before if len(row) >= width]
    if len(cells) < width:
        return bool(earlier)
    if line.endswith("\n") or not earlier or not (cell := cells[-1].strip()):
        return False
    if line.count('"') % 2 or line.count("[") > line.count("]") or "\0" in cell:
        return True
    same_column = [row[-1].strip() for row in earlier if len(row) == len(cells)]
    if re.fullmatch(r"[-+]?\d*\.?\d*([eE][-+]?\d*)?", cell):
        return not re.search(r"\d\.?$", cell) or (len(same_column) >= 10 and _lost_digits(cell, same_column))
    words = {word.lower() for word in same_column}
    return cell.lower() not in words and any(
        w.startswith(cell.lower()) for w in {*words, "true", "false"} - {cell.lower()}
    )


def _lost_digits(number: str, others: Sequence[str]) -> bool:
    """Whether a number is shorter than the way in which the others are printed allows."""
    decimals = {len(each.partition(".")[2]) for each in others}  # with the exponent
    if len(decimals) == 1 and min(decimals) >= 4:
        return len(number.partition(".")[2]) < min(decimals)
    if any(re.search(r"e[-+]0\d$", each) for each in others) and re.search(r"e[-+]\d$", number):
        return True
    if all("e" in each for each in others) and "e" not in number:
        return True
    return len(number) < min(map(len, others)) - 2 and min(map(len, others)) >= 8


def _refuse_open_quote(path: Path, number: int, cells: list[str], delimiter: str, width: int) -> None:
    """A quote that is never closed, in a column of notes, would swallow the rows after it unseen."""
    for column, cell in enumerate(cells):
        is_list = cell.lstrip().startswith(("[", "array(", "tensor(")) and cell.count("[") == cell.count("]")
        if not is_list and any(line.count(delimiter) >= width - 1 for line in cell.split("\n")[1:]):
            raise InputError(
                f"{path}, row {number}, cell {column + 1}: a quote opens here and takes in the rows below. "
                "Close or remove it."
            )
