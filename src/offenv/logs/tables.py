"""The episodes of one or more tables."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from offenv.core.episodes import Episode, Logs
from offenv.core.errors import InputError
from offenv.logs.limits import check_size
from offenv.logs.names import listed, plain
from offenv.logs.options import Reading
from offenv.logs.rows import Rows, read_rows
from offenv.logs.streams import align
from offenv.logs.table import Table
from offenv.logs.table_episodes import episodes_of


def read_tables(tables: Iterable[AbstractContextManager[Table]], reading: Reading) -> Logs:
    episodes: list[Episode] = []
    first: tuple[Path | str, dict[str, list[str]]] | None = None
    count = size = 0
    for opening in tables:
        with opening as table:
            rows = read_rows(table, reading.columns)
        if reading.period is not None:
            rows = align(rows, reading.period)
        elif table.streams:
            raise InputError(
                f"{table.path} holds streams of messages. Give the seconds of one control step, to align "
                "them to: period=0.02, say."
            )
        first = first or (table.path, rows.names)
        count, size = count + len(rows), size + sum(values.size for values in rows.values.values())
        check_size(f"The logs up to {table.path}", rows=count, numbers=size)
        episodes += episodes_of(_in_order_of(rows, *first), reading, table.flat)
    return Logs(episodes, first and first[1]["observation"], first and first[1]["action"])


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
