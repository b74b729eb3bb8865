"""ROS 1 bags and ROS 2 recordings, through rosbags: a row for each message, at the time it was recorded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.errors import InputError, import_extra
from offenv.logs.columns import ColumnMap
from offenv.logs.limits import check_size
from offenv.logs.table import Batch, Table

_PICTURES = ("Image", "CompressedImage", "PointCloud2")
_JOINT_LISTS = ("name", "joint_names")
_LONGEST_ARRAY = 2048
_MESSAGES_AT_ONCE = 4096


def is_recording(folder: Path) -> bool:
    return (folder / "metadata.yaml").is_file() and any([*folder.glob("*.db3*"), *folder.glob("*.mcap*")])


def open_bag(path: Path, columns: ColumnMap) -> Table:
    topics: dict[str, str] = {}  # by column
    with _reader(path) as reader:
        check_size(path, rows=reader.message_count)
        images = [each.topic for each in reader.connections if each.msgtype.endswith(_PICTURES)]
        for connection in reader.connections:
            # ROS 2 may hold a type that it has no definition of. Such a topic has no columns.
            if connection.topic in images or connection.msgtype not in reader.typestore.fielddefs:
                continue
            for _, _, raw in reader.messages([connection]):
                message = reader.deserialize(raw, connection.msgtype)
                found = {name: connection.topic for name, _ in _numbers(message, connection.topic)}
                topics |= found
                check_size(path, columns=len(topics))
                # Several publishers may share a topic, each with its own joints.
                if found and not any(hasattr(message, name) for name in _JOINT_LISTS):
                    break
    names = ["time", *topics, *dict.fromkeys(images)]
    return Table(path, names, partial(_batches, path, names, topics), images=images, streams=True)


def _reader(path: Path) -> Any:
    highlevel = import_extra("rosbags.highlevel", "ros", f"Reading {path}")
    types = import_extra("rosbags.typesys", "ros", f"Reading {path}")
    # Recordings from before ROS 2 Iron hold no definitions, so they get the standard messages.
    return highlevel.AnyReader([path], default_typestore=types.get_typestore(types.Stores.ROS2_HUMBLE))


def _batches(
    path: Path, names: Sequence[str], topics: dict[str, str], wanted: Sequence[int]
) -> Iterator[Batch]:
    chosen, read = {topics[names[column]] for column in wanted if column}, 0
    if not chosen:
        raise InputError(f"{path}: no topic was chosen. Name the columns with observation= and action=.")
    with _reader(path) as reader:
        messages = reader.messages([each for each in reader.connections if each.topic in chosen])
        while some := list(islice(messages, _MESSAGES_AT_ONCE)):
            cells: dict[str, list[Any]] = defaultdict(lambda: [None] * len(some))
            for row, (connection, nanoseconds, raw) in enumerate(some):
                cells["time"][row] = (nanoseconds - reader.start_time) / 1e9
                for name, value in _numbers(reader.deserialize(raw, connection.msgtype), connection.topic):
                    cells[name][row] = float(value)
            batch = {column: pa.array(cells[names[column]], pa.float64()) for column in wanted}
            yield batch, read + 1 + np.arange(len(some))
            read += len(some)


def _numbers(value: Any, name: str, joints: Sequence[str] = ()) -> Iterator[tuple[str, Any]]:
    """Each number in a message, by its path. Those of a joint go by its name, as `/topic/elbow/position`."""
    if is_dataclass(value):
        named = (getattr(value, field, None) for field in _JOINT_LISTS)
        joints = next((each for each in named if isinstance(each, list)), joints)
        for field in fields(value):
            if field.name not in ("header", "layout") and not field.name.isupper():  # those are constants
                yield from _numbers(getattr(value, field.name), f"{name}/{field.name}", joints)
    elif isinstance(value, np.ndarray | list) and len(value) <= _LONGEST_ARRAY:
        parent, _, field = name.rpartition("/")
        by_joint = len(joints) == len(value) and not name.endswith("/points")
        for index, item in enumerate(value):
            if by_joint:
                yield from _numbers(item, f"{parent}/{joints[index]}/{field}")
            else:
                yield from _numbers(item, f"{name}/{index}", joints)
    elif isinstance(value, int | float | np.number | np.bool_):
        yield name, value
