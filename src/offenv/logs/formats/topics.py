"""One run that is kept as a table for each topic, as `ulog2csv` and `rostopic` write it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError
from offenv.logs.cells import Cells, NumberReader
from offenv.logs.columns import LIKE_TIME, ColumnMap, like, lists_holding, matches
from offenv.logs.limits import check_size
from offenv.logs.message_clock import Stamps, message_times
from offenv.logs.names import plain
from offenv.logs.notes import Notes
from offenv.logs.table import Batch, Table
from offenv.logs.time_units import unit_of_column
from offenv.logs.times import TimeReader

_ROS_STAMP = "field.header.stamp"


@dataclass(frozen=True)
class _Topic:
    table: Table
    time: int
    places: dict[int, int]  # where it has each column of the run, by the run's position for it


def time_column(table: Table, columns: ColumnMap) -> int | None:
    """Each topic needs its own times, under the name that was given or a usual one."""
    found = columns.find("time", table.names) or like(LIKE_TIME, table.names)
    return found[0] if found else None


def find_runs(tables: Mapping[str, Table], columns: ColumnMap) -> dict[str, dict[str, Table]]:
    """The runs that a folder's tables make up, if they are topics and not logs of their own.

    `tables` are by file name. Where those start with a run's name, as `flight1_vehicle_attitude_0` does, the
    topics that the mapping names tell where that name ends.
    """
    timed = {stem: table for stem, table in tables.items() if time_column(table, columns) is not None}
    named = {plain(pattern).partition("/")[0] for pattern in columns.patterns if "/" in pattern}
    prefixes = {
        stem[: -len(topic) - 1]
        for topic in named - {"", *map(plain, timed)}
        for stem in timed
        if stem.lower().endswith((f"_{topic}", f"-{topic}", f".{topic}"))
    }
    runs: dict[str, dict[str, Table]] = {}
    for stem, table in timed.items():
        own = (each for each in prefixes if stem.startswith(each) and not stem[len(each) :][:1].isalnum())
        if (prefix := max(own, key=len, default="")) or not prefixes:
            runs.setdefault(prefix, {})[stem[len(prefix) + 1 :] if prefix else stem] = table
    if any(columns.fits(_merge(topics, columns)[0]) for topics in runs.values() if len(topics) > 1):
        return runs
    headers = {frozenset(table.names) for table in timed.values()}
    whole_logs = any(columns.roles_named(table.names) == 2 for table in tables.values())
    return runs if len(headers) > max(1, len(timed) / 2) and not whole_logs else {}


def topics_table(path: Path, tables: Mapping[str, Table], columns: ColumnMap) -> Table:
    """Each column is named after its topic, as `joint_states/elbow/position`."""
    names, topics = _merge(tables, columns)
    check_size(path, columns=len(names))
    notes = Notes()
    by_header = "time" not in columns.given
    batches = partial(_batches, path, topics, by_header, notes)
    may_group = any(table.point_may_group for table in tables.values())
    return Table(path, names, batches, may_group, {"time": names[:1]}, streams=True, notes=notes)


def _merge(tables: Mapping[str, Table], columns: ColumnMap) -> tuple[list[str], list[_Topic]]:
    """The run's columns. All topics share the time, and the episode if they name it."""
    counts = Counter(plain(name) for table in tables.values() for name in table.names)
    positions = {next(iter(columns.given.get("time", ())), "time"): 0}
    topics = []
    for stem, table in tables.items():
        time, roles, places = time_column(table, columns) or 0, columns.roles(table.names), {}
        for at, name in enumerate(table.names):
            full = f"{stem}/{name}"
            in_full = any(matches(each, [full]) or lists_holding(each, [full]) for each in columns.patterns)
            # A name that only one topic has is enough by itself.
            alone = name in roles and not in_full and (counts[plain(name)] == 1 or roles[name] == "episode")
            if at != time and name and roles.get(name) != "time":
                places[positions.setdefault(name if alone else full, len(positions))] = at
        topics.append(_Topic(table, time, places))
    return list(positions), topics


def _batches(
    path: Path, topics: Sequence[_Topic], by_header: bool, notes: Notes, wanted: Sequence[int]
) -> Iterator[Batch]:
    homes = Counter(column for topic in topics for column in topic.places)
    used = [topic for topic in topics if any(homes[column] == 1 for column in topic.places.keys() & wanted)]
    chosen = _ros_times(path, used, notes) if by_header and 0 in wanted else {}
    for index, topic in enumerate(used):
        table, read = topic.table, 0
        own = {column: at for column, at in topic.places.items() if column in wanted}
        clock = table.names[topic.time]
        unit = unit_of_column(clock, table.units.get(clock, ""))
        reader = TimeReader(NumberReader(table.point_may_group), unit)
        for batch, rows in table.batches(sorted({topic.time, *own.values()})):
            cells = {0: batch[topic.time]} | {column: batch[at] for column, at in own.items()}
            if index in chosen:
                cells[0] = as_duration(chosen[index][read : read + len(rows)])
            elif unit:  # the topics may differ in it
                cells[0] = as_duration(reader.seconds(Cells(cells[0], table.path, clock, rows)))
            read += len(rows)
            yield {column: cells.get(column, pa.nulls(len(rows))) for column in wanted}, rows
        if not read:
            raise InputError(f"{table.path} has a header but no rows. Leave that topic or that run out.")
        notes.update(table.notes)


def as_duration(seconds: np.ndarray) -> Any:
    """Times whose unit is settled, so that `time_unit` does not apply to them."""
    ticks = np.round(np.nan_to_num(seconds) * 1e9).astype(np.int64)
    return pa.array(ticks, pa.duration("ns"), mask=np.isnan(seconds))


def _ros_times(path: Path, topics: Sequence[_Topic], notes: Notes) -> dict[int, np.ndarray]:
    """An export from a bag has the same two clocks as the bag."""
    tables = [topic.table for topic in topics]
    if not all("%time" in each.names for each in tables) or not any(
        _ROS_STAMP in each.names for each in tables
    ):
        return {}

    def seconds(table: Table, name: str) -> np.ndarray:
        at, reader = table.names.index(name), NumberReader(point_may_group=False)
        read = [
            reader.scalars(Cells(batch[at], table.path, name, rows)) for batch, rows in table.batches([at])
        ]
        return np.concatenate([[], *read]) / 1e9

    streams = []
    for table in tables:
        header = seconds(table, _ROS_STAMP) if _ROS_STAMP in table.names else None
        streams.append(Stamps(Path(table.path).name, seconds(table, "%time"), header))
    return dict(enumerate(message_times(path, streams, notes, "time='%time'")))
