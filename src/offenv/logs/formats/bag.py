"""ROS 1 bags and ROS 2 recordings: a row for each message."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap, matches
from offenv.logs.failures import explained
from offenv.logs.formats.bag_messages import Undecodable, decode, numbers_in, reader_of, stamp_of, subjects
from offenv.logs.limits import check_size
from offenv.logs.message_clock import Stamps, message_times
from offenv.logs.names import plain
from offenv.logs.notes import Notes
from offenv.logs.table import Batch, Table

_PICTURES = ("Image", "CompressedImage", "PointCloud2")
_CLOCKS = ("time", "recorded")  # the better of the two clocks, and the recorder's
_MESSAGES_AT_ONCE = 4096
_LONGEST_SEAM = 10**9  # nanoseconds between the files of one recording
_IN_EVERY_BAG = {"/rosout", "/rosout_agg", "/clock", "/parameter_events", "/events/write_split"}


class _Span(NamedTuple):
    start: int
    end: int
    topics: set[str]


def is_recording(folder: Path) -> bool:
    return (folder / "metadata.yaml").is_file() and any([*folder.glob("*.db3*"), *folder.glob("*.mcap*")])


def split_recordings(bags: Sequence[Path]) -> dict[Path, list[Path]]:
    """The bags of each run, by the first: those that follow on in time, or hold its other topics."""
    if len(bags) < 2:
        return {bag: [bag] for bag in bags}
    spans = {}
    for bag in bags:
        with explained(bag, "a ROS bag"), reader_of(bag) as reader:
            topics = {each.topic for each in reader.connections} - _IN_EVERY_BAG
            spans[bag] = _Span(reader.start_time, reader.end_time, topics)
    runs = [[bags[0]]]
    for bag in bags[1:]:
        last, own = spans[runs[-1][-1]], spans[bag]
        overlap = min(_LONGEST_SEAM, last.end - last.start) // 10  # a few messages may be written late
        follows = -overlap <= own.start - last.end <= _LONGEST_SEAM and own.start > last.start
        beside = own.start < last.end and last.start < own.end and not own.topics & last.topics
        if bag.parent == runs[-1][-1].parent and (follows or beside):
            runs[-1].append(bag)
        else:
            runs.append([bag])
    return {run[0]: run for run in runs}


def open_bag(path: Path, columns: ColumnMap) -> Table:
    return open_bags([path], columns)


def open_bags(paths: Sequence[Path], columns: ColumnMap) -> Table:
    """The bags of one run as one table."""
    topics: dict[str, str] = {}  # by column
    images: dict[str, None] = {}
    failures: dict[str, Undecodable] = {}
    for everything in (False, True):  # the other topics' names are needed only to say what there is
        for path in paths:
            with reader_of(path) as reader:
                check_size(path, rows=reader.message_count)
                for connection in reader.connections:
                    if connection.msgtype.endswith(_PICTURES):
                        images[connection.topic] = None
                    elif _may_be_in(columns.patterns, connection.topic) != everything:
                        try:
                            topics |= dict.fromkeys(
                                _columns_of(path, reader, connection), str(connection.topic)
                            )
                        except Undecodable as error:
                            failures[connection.topic] = error
        names = [*_CLOCKS, *topics, *images]
        for pattern in (each for each in columns.patterns if not matches(each, names)):
            for topic in (each for each in failures if _may_be_in([pattern], each)):
                raise failures[topic]
        if columns.fits(names):
            break
    notes = Notes()
    batches = partial(_batches, paths, names, topics, notes)
    return Table(paths[0], names, batches, images=images, streams=True, notes=notes)


def _may_be_in(patterns: Sequence[str], topic: str) -> bool:
    """Whether any of the patterns could match a column of the topic."""
    prefix = plain(topic) + "/"
    starts = (re.split(r"[*?\[]", plain(pattern))[0] for pattern in patterns)
    return any(start.startswith(prefix) or prefix.startswith(start) for start in starts)


def _columns_of(path: Path, reader: Any, connection: Any) -> list[str]:
    names: dict[str, Any] = {}
    seen = set()
    for _, _, raw in reader.messages([connection]):
        message = decode(path, connection, raw)
        # Several publishers may share a topic, each with its own joints or frames.
        if (about := subjects(message)) not in seen or not names:
            seen.add(about)
            names |= dict(numbers_in(message, connection.topic))
            check_size(path, columns=len(names))
        if names and about is None:
            break
    return list(names)


def _messages(paths: Sequence[Path], topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
    for path in paths:
        with reader_of(path) as reader:
            if connections := [each for each in reader.connections if each.topic in topics]:
                for connection, nanoseconds, raw in reader.messages(connections):
                    yield connection.topic, nanoseconds, decode(path, connection, raw)


def _batches(
    paths: Sequence[Path], names: Sequence[str], topics: dict[str, str], notes: Notes, wanted: Sequence[int]
) -> Iterator[Batch]:
    chosen, read = {topics[names[column]] for column in wanted if names[column] in topics}, 0
    if not chosen:
        raise InputError(f"{paths[0]}: no topic was chosen. Name the columns with observation= and action=.")
    with reader_of(paths[0]) as reader:
        start = reader.start_time
    times = _times(paths, chosen, start, notes) if 0 in wanted else None
    messages = _messages(paths, chosen)
    while some := list(islice(messages, _MESSAGES_AT_ONCE)):
        cells: dict[str, Any] = defaultdict(lambda: [None] * len(some))
        for row, (topic, nanoseconds, message) in enumerate(some):
            cells["recorded"][row] = (nanoseconds - start) / 1e9
            for name, value in numbers_in(message, topic):
                cells[name][row] = float(value)
        if times is not None:
            cells["time"] = times[read : read + len(some)]
        batch = {column: pa.array(cells[names[column]], pa.float64()) for column in wanted}
        yield batch, read + 1 + np.arange(len(some))
        read += len(some)


def _times(paths: Sequence[Path], topics: Collection[str], start: int, notes: Notes) -> Array:
    """Each message's seconds from `start`. The choice of a clock needs all the stamps at once."""
    by_publisher: dict[tuple[str, frozenset[str] | None], list[tuple[int, float, float]]] = defaultdict(list)
    for row, (topic, nanoseconds, message) in enumerate(_messages(paths, topics)):
        header = np.nan if (stamp := stamp_of(message)) is None else (stamp - start) / 1e9
        by_publisher[topic, subjects(message)].append((row, (nanoseconds - start) / 1e9, header))
    streams, rows = [], []
    for (topic, _), stamps in by_publisher.items():
        own, recorded, headers = np.array(stamps).T
        streams.append(Stamps(topic, recorded, None if np.isnan(headers).any() else headers))
        rows.append(own.astype(int))
    times = np.zeros(sum(map(len, rows)))
    for own, chosen in zip(rows, message_times(paths[0], streams, notes, "time='recorded'"), strict=True):
        times[own] = chosen
    return times
