"""A table with a row for each real episode, in any format that logs may have."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.errors import InputError
from offenv.core.standings import Outcome
from offenv.logs.cells import Cells, NumberReader, label_codes
from offenv.logs.columns import ColumnMap
from offenv.logs.failures import explained
from offenv.logs.formats.delimited import open_csv
from offenv.logs.names import listed, plain
from offenv.logs.table import Table

# The names that each column may have, the most usual first.
_NAMES = {
    "policy": ("policy", "policy_name", "controller", "name"),
    "return": ("return", "returns", "episode_return", "total_reward"),
    "terminated": ("terminated", "terminations", "fell", "crashed"),
}
# The readers find a header by its observation and its action.
_HEADER = ColumnMap({"observation": _NAMES["policy"], "action": _NAMES["return"]})
_LARGEST_FILE = 20 * 2**20


def read_table(source: Any, most: int) -> list[tuple[str, Outcome]]:
    """Return each row's place and outcome, unchecked. It stops soon after `most` rows."""
    is_file = isinstance(source, str | PathLike)
    found: list[tuple[str, Outcome]] = []
    with explained(Path(source) if is_file else "The data frame", "a table of outcomes"):
        table = _open(Path(source)) if is_file else _open_frame(source)
        columns = _columns(table)
        reader, labels, marked = NumberReader(table.point_may_group), {}, False
        for values, rows in table.batches(list(columns.values())):
            cells = {
                role: Cells(values[at], table.path, table.names[at], rows) for role, at in columns.items()
            }
            codes, returns = label_codes(cells["policy"], labels), reader.scalars(cells["return"])
            flags = np.zeros(len(rows), bool)
            if "terminated" in cells:
                flags = reader.flags(cells["terminated"])
                marked = marked or bool((label_codes(cells["terminated"], {}) >= 0).any())
            names = [*labels, ""]
            found += [
                (f"{table.path}, row {row}", Outcome(names[code], float(value), bool(flag)))
                for row, code, value, flag in zip(rows, codes, returns, flags, strict=True)
                if code >= 0 or not np.isnan(value)
            ]
            if len(found) > most:
                break
        reader.finish()
    table.notes.warn()
    # Some mark only the falls. But a column with no mark at all may just not have been filled in.
    return found if marked else [(where, each._replace(terminated=None)) for where, each in found]


def _open(path: Path) -> Table:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give one table, with the columns policy and return.")
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(
            f"{path} is over {_LARGEST_FILE >> 20} MB. Give a row for each episode, not each step."
        )
    if path.suffix.lower() in (".csv", ".tsv", ".txt", ""):
        return open_csv(path, _HEADER)
    from offenv.logs.formats.known import file_format  # slow to load

    if (known := file_format(path)) is None:
        raise InputError(f"{path} is in no format that offenv reads. Save the outcomes as a .csv file.")
    tables = known.open(path, _HEADER)
    if not isinstance(tables, list):
        return tables
    fitting = [table for table in tables if _HEADER.roles_named(table.names) == 2] or tables[:1]
    if len(fitting) != 1:
        raise InputError(f"{path} has {len(fitting)} tables of outcomes. Put them all in one.")
    return fitting[0]


def _open_frame(frame: Any) -> Table:
    from offenv.logs.formats.frames import open_frame  # slow to load

    return open_frame(frame)


def _columns(table: Table) -> dict[str, int]:
    header, found = [*map(plain, table.names)], {}
    for role, names in _NAMES.items():
        if name := next((name for name in names if name in header), None):
            if header.count(name) > 1:
                raise InputError(f"{table.path} has two columns called {name!r}. Remove one.")
            found[role] = header.index(name)
        elif role != "terminated":
            raise InputError(
                f"{table.path} has no column {role!r}, only {listed(table.names)}. Give it the header "
                "policy,return and a row for each episode. A column called terminated is optional."
            )
    return found
