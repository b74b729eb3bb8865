"""What `rostopic echo -p` prints: a CSV file for each topic, whose joints go by position in the message."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from offenv.logs.cells import pc
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.delimited import open_csv
from offenv.logs.limits import check_size
from offenv.logs.table import Batch, Table

_TIME = "%time"
_OF_A_JOINT = r"field\.(position|velocity|effort)(\d+)"


def open_text(path: Path, columns: ColumnMap) -> Table:
    table = open_csv(path, columns)
    return _by_joint(table, columns) if _TIME in table.names and "field.name0" in table.names else table


def is_topics(folder: Path) -> bool:
    """Whether it holds the different topics of one run, rather than one topic of different runs."""
    headers = set()
    for file in _files(folder):
        with file.open("rb") as opened:
            headers.add(header := opened.readline(1 << 20))
        if not header.startswith(_TIME.encode()):
            return False
    return len(headers) > 1


def open_topics(folder: Path, columns: ColumnMap) -> Table:
    """Each column is named after its file, as `joint_states/elbow/position`."""
    tables = {file.stem: open_text(file, columns) for file in _files(folder)}
    homes = [(stem, at) for stem, table in tables.items() for at in range(1, len(table.names))]
    names = [_TIME, *(f"{stem}/{tables[stem].names[at]}" for stem, at in homes)]

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for stem, table in tables.items():
            if own := {
                column: homes[column - 1][1] for column in wanted if column and homes[column - 1][0] == stem
            }:
                for batch, rows in table.batches([0, *own.values()]):
                    cells = {0: batch[0]} | {column: batch[at] for column, at in own.items()}
                    yield {column: cells.get(column, pa.nulls(len(rows))) for column in wanted}, rows

    return Table(folder, names, batches, streams=True)


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.csv"))


def _by_joint(table: Table, columns: ColumnMap) -> Table:
    """`field.position2` becomes the position of the third joint to appear, wherever a row lists it."""
    slots = [at for at, name in enumerate(table.names) if re.fullmatch(r"field\.name\d+", name)]
    joints: dict[str, None] = {}
    for batch, _ in table.batches(slots):
        joints |= {batch[at][0].as_py(): None for at in slots if len(batch[at])}
        joints |= {name: None for at in slots for name in batch[at].unique().to_pylist()}
        check_size(table.path, columns=len(joints))
    found = {name: re.fullmatch(_OF_A_JOINT, name) for name in table.names}
    kinds = dict.fromkeys(match[1] for match in found.values() if match)
    cells = [(kind, index, joint) for kind in kinds for index, joint in enumerate(filter(None, joints))]
    numbered = any(
        re.search(r"field\.[pve]", each.lower()) for role in columns.given.values() for each in role
    )
    others = [at for at, name in enumerate(table.names) if not found[name]]
    names = [table.names[at] for at in others]
    names += [f"field.{kind}{index}" if numbered else f"{joint}/{kind}" for kind, index, joint in cells]
    return replace(table, names=names, batches=partial(_sorted_batches, table, slots, others, cells))


def _sorted_batches(
    table: Table,
    slots: list[int],
    others: list[int],
    cells: list[tuple[str, int, str]],
    wanted: Sequence[int],
) -> Iterator[Batch]:
    def cell(batch: dict[int, Any], column: int) -> Any:
        if column < len(others):
            return batch[others[column]]
        kind, _, joint = cells[column - len(others)]
        values = pa.nulls(len(batch[0]), pa.string())
        for slot, at in enumerate(slots):
            if (name := f"field.{kind}{slot}") in table.names:
                values = pc.if_else(pc.equal(batch[at], joint), batch[table.names.index(name)], values)
        return values

    for batch, rows in table.batches(range(len(table.names))):
        yield {column: cell(batch, column) for column in wanted}, rows
