"""Columns that a table does not store as such: one value of a list, and what a folder's name says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from offenv.logs.cells import Cells, NumberReader
from offenv.logs.columns import ColumnMap, lists_holding, matches
from offenv.logs.table import Batch, Table


def with_list_values(table: Table, columns: ColumnMap) -> tuple[Table, ColumnMap]:
    """Adds a column for each value in the lists that the mapping reaches into, and points the mapping there.

    A value goes by its position, as `q_2`, or by the name that the format gives it, as `elbow` or `q/elbow`.
    """
    added: dict[str, tuple[int, int]] = {}  # the list's column, and the position in the list
    given, cell_names = {}, dict(table.cell_names)
    for role, patterns in columns.given.items():
        homes = ColumnMap(table.defaults).find(role, table.names)
        given[role] = []
        for pattern in patterns:
            found = {} if matches(pattern, table.names) else _values_named(table, pattern, homes)
            for name, (column, index) in found.items():
                added[name] = column, index
                cell_names[name] = table.cell_names.get(table.names[column], ())[index : index + 1]
            given[role] += found or [pattern]
    if not added:
        return table, columns
    batches = partial(_with_values, table, [*added.values()])
    return replace(table, names=[*table.names, *added], batches=batches, cell_names=cell_names), ColumnMap(
        given
    )


def _values_named(table: Table, pattern: str, homes: Sequence[int]) -> dict[str, tuple[int, int]]:
    """A bare name is looked for in the role's own columns first, since a state and an action share joints."""
    places = {
        f"{name}/{cell}": (column, index)
        for column, name in enumerate(table.names)
        if name not in table.images
        for index, cell in enumerate(table.cell_names.get(name, ()))
    }
    in_full = list(places)
    bare = [table.cell_names[table.names[column]][index] for column, index in places.values()]
    at_home = [name if places[full][0] in homes else "" for name, full in zip(bare, in_full, strict=True)]
    for names in (at_home, in_full, bare):
        if found := matches(pattern, names):
            return {in_full[at]: places[in_full[at]] for at in found}
    numbered = {
        f"{table.names[column]}_{index}": (column, index)
        for column in lists_holding(pattern, table.names)
        for index in range(_width(table, column))
    }
    names = list(numbered)
    return {names[at]: numbered[names[at]] for at in matches(pattern, names)}


def _width(table: Table, column: int) -> int:
    for batch, rows in table.batches([column]):
        values = NumberReader(False).numbers(Cells(batch[column], table.path, table.names[column], rows))
        if not np.isnan(values).all():
            return values.shape[1] if values.ndim == 2 else 0
    return 0


def _with_values(table: Table, places: Sequence[tuple[int, int]], wanted: Sequence[int]) -> Iterator[Batch]:
    stored = len(table.names)
    lists = {places[at - stored][0] for at in wanted if at >= stored}
    for batch, rows in table.batches(sorted(lists | {at for at in wanted if at < stored})):
        values = {
            column: NumberReader(False).numbers(Cells(batch[column], table.path, table.names[column], rows))
            for column in lists
        }
        for at in wanted:
            if at >= stored:
                column, index = places[at - stored]
                has_it = values[column].ndim == 2 and index < values[column].shape[1]
                batch[at] = pa.array(values[column][:, index]) if has_it else pa.nulls(len(rows))
        yield batch, rows


def with_partitions(table: Table, folder: Path, columns: ColumnMap) -> Table:
    """Adds the policy or episode that a folder such as `policy=pid` names, as Spark and Arrow write it."""
    named = dict(unquote(part).split("=", 1) for part in folder.absolute().parts if "=" in part)
    keys, constants = list(named), {}
    for role in ("policy", "episode"):
        if not columns.find(role, table.names):
            constants |= {keys[at]: named[keys[at]] for at in columns.find(role, keys)[:1]}
    if not constants:
        return table
    return replace(
        table, names=[*table.names, *constants], batches=partial(_with_constants, table, constants)
    )


def _with_constants(table: Table, constants: Mapping[str, str], wanted: Sequence[int]) -> Iterator[Batch]:
    stored = len(table.names)
    for batch, rows in table.batches([at for at in wanted if at < stored]):
        for at, value in enumerate(constants.values(), start=stored):
            batch[at] = pa.repeat("" if value == "__HIVE_DEFAULT_PARTITION__" else value, len(rows))
        yield batch, rows
