"""One table's rows as arrays, in the file's order."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.added_columns import with_list_values
from offenv.logs.cells import Cells, NumberReader, counter, label_codes
from offenv.logs.columns import ColumnMap, Selection, matches
from offenv.logs.failures import NotALog
from offenv.logs.limits import check_size
from offenv.logs.names import listed, plain, quoted
from offenv.logs.table import Table
from offenv.logs.time_units import unit_named, unit_of_column
from offenv.logs.times import TimeReader

_VECTORS = ("observation", "action", "next_observation")
_LABELS = ("episode", "policy", "like_episode", "environment")
_UNSEEN = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\u200b]")  # colour codes, padding and zero-width spaces
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class Rows:
    """`values` has an array for each role that the table has. Empty cells are NaN, or -1 for labels."""

    path: Path | str
    numbers: Array  # of the rows, as their author would count them
    values: dict[str, Array]
    names: dict[str, list[str]]  # of the columns behind each role
    labels: dict[str, list[str]]  # what the codes of a label role stand for
    counts_by_episode: bool = False

    def __len__(self) -> int:
        return len(self.numbers)

    def place(
        self, row: int | np.integer | Array, role: str | None = None, column: int | np.integer = 0
    ) -> str:
        cell = "" if role is None else f", column {quoted(self.names[role][column])}"
        if self.counts_by_episode:
            cell += f" of episode {quoted(self.labels['episode'][self.values['episode'][row]])}"
        return f"{self.file(row)}, row {self.numbers[row]}{cell}"

    def file(self, row: int | np.integer | Array) -> Path | str:
        """Where a row is stored, which for a table in parts is not always `path`."""
        return self.labels["file"][self.values["file"][row]] if "file" in self.values else self.path

    def take(self, index: Array) -> "Rows":
        """The chosen rows. This one is emptied as they are copied, so that nothing is held twice for long."""
        values = {role: self.values.pop(role)[index] for role in list(self.values)}
        return replace(self, numbers=self.numbers[index], values=values)

    def with_labels(self, role: str, codes: Array, labels: list[str]) -> "Rows":
        names = {role: [role]} | self.names
        return replace(
            self, values=self.values | {role: codes}, labels=self.labels | {role: labels}, names=names
        )


def read_rows(table: Table, columns: ColumnMap, time_unit: str | None = None) -> Rows:
    table, columns = with_list_values(table, columns)
    selection = _select(table, columns)
    reader = NumberReader(table.point_may_group)
    clock = table.names[selection["time"][0]] if "time" in selection else ""
    unit = unit_named(time_unit) if time_unit else unit_of_column(clock, table.units.get(clock, ""))
    times = TimeReader(reader, unit)
    known: dict[str, dict[str, int]] = {role: {} for role in _LABELS if role in selection}

    def convert(role: str, cells: Cells) -> Array:
        if role in known:
            return label_codes(cells, known[role])
        if role in _VECTORS:
            return reader.numbers(cells)
        if role == "step":
            return counter(cells)
        return {"reward": reader.scalars, "time": times.seconds}.get(role, reader.flags)(cells)

    pieces: dict[tuple[str, int], list[Array]] = defaultdict(list)
    numbers: list[Array] = []
    count = size = 0
    for batch, rows in table.batches(sorted({column for role in selection.values() for column in role})):
        if not len(rows):
            continue
        for role, positions in selection.items():
            for column in positions:
                piece = convert(role, Cells(batch[column], table.path, table.names[column], rows))
                pieces[role, column].append(piece.copy())  # or PyArrow would keep a whole block for it
                size += piece.size
        numbers.append(rows.astype(np.int32))
        count += len(rows)
        check_size(table.path, rows=count, numbers=size)
    if not count:
        raise NotALog(f"{table.path} has a header but no rows. Remove it, or log at least one step.")
    reader.finish()

    values, names = {}, {}
    for role, positions in selection.items():
        parts = [(table.names[column], pieces.pop((role, column))) for column in positions]
        if role in _VECTORS:
            values[role], names[role] = _side_by_side(table, parts, count)
        else:
            values[role], names[role] = np.concatenate(parts[0][1]), [parts[0][0]]
    labels = {role: list(codes) for role, codes in known.items()}
    by_episode = "episode" in values and len(numbers) > 1 and numbers[1][0] == 0
    found = Rows(table.path, np.concatenate(numbers), values, names, labels, by_episode)
    for role in labels.keys() & {"episode", "policy"}:
        _check_labels(found, role)
    return found


def _check_labels(rows: Rows, role: str) -> None:
    """Each of these would be read as one more episode, or policy."""
    spellings: dict[str, str] = {}
    for code, label in enumerate(rows.labels[role]):
        key = unicodedata.normalize("NFKC", _UNSEEN.sub("", label)).casefold().rstrip(".").lstrip("#")
        if whole_number := re.fullmatch(r"0*(\d+)(\.0+)?", key):
            key = whole_number[1]
        if (other := spellings.setdefault(key, label)) != label:
            problem = f"{quoted(label)} is nearly {quoted(other)}. Spell them alike, or more differently."
        elif role == "episode" and key.rstrip(":") in _SUMMARIES and np.sum(rows.values[role] == code) == 1:
            problem = f"{quoted(label)} looks like a row that sums up the others. Remove it."
        else:
            continue
        raise InputError(f"{rows.place(np.argmax(rows.values[role] == code), role)}: {problem}")


def _select(table: Table, columns: ColumnMap) -> Selection:
    """Images are passed over, unless one is asked for by name or there is nothing else."""
    mapped = columns.with_defaults(table.defaults)
    chosen = [table.names[at] for role in ("observation", "action") for at in mapped.find(role, table.names)]
    images = [name for name in chosen if name in table.images]
    others = ["" if name in table.images else name for name in table.names]
    if images and (
        mapped.roles_named(others) < 2 or set(map(plain, images)) & set(map(plain, columns.patterns))
    ):
        raise InputError(
            f"{table.path}: {listed(images)} holds images or grids, which offenv cannot use. Log a state "
            "estimate, and name its columns with observation=[...]."
        )
    if images:
        table.notes.add(str(table.path), f"holds images, in {listed(images)}, and is read without them.")
    usable = {
        role: [each for each in patterns if matches(each, others) or not matches(each, table.names)]
        for role, patterns in mapped.given.items()
    }
    try:
        return ColumnMap(usable).select(others if images else table.names)
    except InputError as error:
        joints = list(dict.fromkeys(name for names in table.cell_names.values() for name in names))
        more = (
            f" The lists name their values {listed(joints)}." if joints and "matches no" in str(error) else ""
        )
        raise InputError(f"{table.path}: {error}{more}") from None


def _side_by_side(table: Table, parts: list[tuple[str, list[Array]]], count: int) -> tuple[Array, list[str]]:
    """One matrix from each column's pieces. A column of lists, `q`, becomes `q_0`, `q_1`, ..."""
    names: list[str] = []
    owners: list[str] = []
    path, firsts = table.path, []
    for name, pieces in parts:
        firsts.append(len(names))
        widths = {piece.shape[1] for piece in pieces if piece.ndim == 2 and piece.size}
        if len(widths) > 1:
            raise InputError(f"{path}: the lists in column {quoted(name)} have {sorted(widths)} values.")
        own = [f"{name}_{index}" for index in range(widths.pop())] if widths else [name]
        stated = table.cell_names.get(name, ())
        names += stated if len(set(stated)) == len(stated) == len(own) else own
        owners += [name] * len(own)
    # Two lists may name their values alike, as a position and a velocity of the same joints do.
    if len(set(names)) < len(names):
        names = [
            name if owner.endswith(name) else f"{owner}/{name}"
            for owner, name in zip(owners, names, strict=True)
        ]
    check_size(path, columns=len(names))
    matrix = np.full((count, len(names)), np.nan)
    for first, (_, pieces) in zip(firsts, parts, strict=True):
        row = 0
        for piece in pieces:
            block = piece[:, None] if piece.ndim == 1 else piece
            matrix[row : row + len(block), first : first + block.shape[1]] = block
            row += len(block)
        pieces.clear()
    return matrix, names
