"""The episodes of one or more tables."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from offenv.core.episodes import Episode, Logs
from offenv.core.errors import InputError
from offenv.logs.added_columns import with_partitions
from offenv.logs.failures import NotALog, explained
from offenv.logs.files import Log
from offenv.logs.limits import check_size
from offenv.logs.names import composed, listed, plain
from offenv.logs.notes import Notes
from offenv.logs.options import Reading
from offenv.logs.parts import continues, joined
from offenv.logs.repeats import without_repeats
from offenv.logs.rows import Rows, read_rows
from offenv.logs.streams import align, join_by_stamp
from offenv.logs.table_episodes import episodes_of


def read_tables(logs: Iterable[Log], reading: Reading) -> Logs:
    """The episodes hold NaN where a value or a row is missing. `split_at_missing` takes those steps out."""
    episodes: list[Episode] = []
    names: dict[str, list[str]] = {}
    notes = Notes()
    count = size = 0
    for rows, flat in _whole_tables(logs, reading, notes):
        rows = without_repeats(rows, notes)
        if reading.period is not None:
            rows = align(rows, reading.period, notes)
        count, size = count + len(rows), size + sum(values.size for values in rows.values.values())
        check_size(f"The logs up to {rows.path}", rows=count, numbers=size)
        episodes += episodes_of(rows, reading, flat, notes)
        names = rows.names
    notes.warn()
    return Logs(episodes, names.get("observation"), names.get("action"))


def _whole_tables(logs: Iterable[Log], reading: Reading, notes: Notes) -> Iterator[tuple[Rows, bool]]:
    """Each table's rows, with those of the files that continue it, and whether it is `flat`."""
    parts: list[Rows] = []
    first: tuple[Path | str, dict[str, list[str]]] | None = None
    flat, count, size = False, 0, 0
    for log in logs:
        try:
            rows = _rows_of(log, reading)
        except NotALog:
            if not log.may_leave_out:
                raise
            notes.add(str(log.table.path), "has a header but no rows, and is left out.")
            continue
        notes.update(log.table.notes)
        first = first or (rows.path, rows.names)
        rows = _in_order_of(rows, *first)
        if parts and (log.table.streams or log.table.by_episode or not continues(parts[-1], rows)):
            yield joined(parts), flat
            parts = []
        parts.append(rows)
        count, size = count + len(rows), size + sum(values.size for values in rows.values.values())
        check_size(f"The logs up to {rows.path}", rows=count, numbers=size)
        flat = log.table.flat
    if parts:
        yield joined(parts), flat


def _rows_of(log: Log, reading: Reading) -> Rows:
    table = with_partitions(log.table, log.folder, reading.columns) if log.folder else log.table
    with explained(table.path, log.format_name):
        rows = read_rows(table, reading.columns, reading.time_unit)
    if table.streams and reading.period is None:
        rows = join_by_stamp(rows)
    if reading.policy_from and log.path and log.folder:
        source = {"file": log.path, "folder": log.folder, "parent": log.folder / ".."}[reading.policy_from]
        name = composed(Path(os.path.abspath(source)).name)  # noqa: PTH100 (a link keeps its own name)
        rows = rows.with_labels("policy", np.zeros(len(rows), np.int32), [name])
    return rows


def _in_order_of(rows: Rows, first: Path | str, reference: dict[str, list[str]]) -> Rows:
    """The rows with their columns in the first file's order, since a glob follows each file's own."""
    values, names = dict(rows.values), dict(rows.names)
    for role in ("observation", "action"):
        if rows.names[role] == reference[role]:
            continue
        own, wanted = [*map(plain, rows.names[role])], [*map(plain, reference[role])]
        if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
            raise InputError(
                f"{rows.path} has the {role} columns {listed(rows.names[role])}, but {first} has "
                f"{listed(reference[role])}. All files need the same ones."
            )
        order = [own.index(name) for name in wanted]
        for moved in (role, f"next_{role}"):
            if len(names.get(moved, ())) == len(order):
                values[moved], names[moved] = values[moved][:, order], [names[moved][at] for at in order]
    return replace(rows, values=values, names=names)
