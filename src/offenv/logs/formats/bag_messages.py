"""The messages of a ROS bag, through rosbags. A topic is decoded only when it is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.errors import InputError, import_extra, one_line

_JOINT_LISTS = ("name", "joint_names")
_LONGEST_ARRAY = 2048
_NEXT_DEFINITION = "=" * 80 + "\n"


class Undecodable(InputError):
    """A topic's messages cannot be decoded. The bag's other topics may be fine."""


def reader_of(path: Path) -> Any:
    """Not `AnyReader`, which refuses a whole bag over one definition that it cannot parse."""
    module = "rosbags.rosbag1" if _is_ros1(path) else "rosbags.rosbag2"
    return import_extra(module, "ros", f"Reading {path}").Reader(path)


def decode(path: Path, connection: Any, raw: bytes) -> Any:
    try:
        definition = connection.msgdef
        return _decoder(_is_ros1(path), connection.msgtype, definition.format.name, definition.data)(raw)
    except Exception as error:
        why = one_line(error) if connection.msgdef.data else "the recording does not hold its definition"
        raise Undecodable(
            f"{path}: the topic {connection.topic!r}, of type {connection.msgtype}, cannot be decoded "
            f"({why}). Use another topic, or record it as a standard message."
        ) from error


def _is_ros1(path: Path) -> bool:
    return path.suffix.lower() == ".bag" and not path.is_dir()


@lru_cache(maxsize=256)
def _decoder(ros1: bool, message_type: str, language: str, definition: str) -> Callable[[bytes], Any]:
    types = import_extra("rosbags.typesys", "ros", "Reading a bag")
    # Recordings from before ROS 2 Iron hold no definitions, so they get the standard messages.
    store = types.get_typestore(types.Stores.EMPTY if definition else types.Stores.ROS2_HUMBLE)
    if language == "MSG":
        store.register(types.get_types_from_msg(definition, message_type))
    elif language == "IDL":
        for part in filter(None, definition.split(_NEXT_DEFINITION)):
            store.register(
                types.get_types_from_idl(part.partition("\n")[2] if part.startswith("IDL: ") else part)
            )
    return partial(store.deserialize_ros1 if ros1 else store.deserialize_cdr, typename=message_type)


def subjects(message: Any) -> frozenset[str] | None:
    """The joints or frames that a message is about, if publishers that share its topic may differ in them."""
    if _is_transforms(getattr(message, "transforms", None)):
        return frozenset(each.child_frame_id for each in message.transforms)
    joints = _joints(message)
    return None if joints is None else frozenset(joints)


def stamp_of(message: Any) -> int | None:
    """In nanoseconds."""
    if _is_transforms(transforms := getattr(message, "transforms", None)) and transforms:
        message = transforms[0]
    stamp = getattr(getattr(message, "header", None), "stamp", None)
    return stamp.sec * 10**9 + stamp.nanosec if stamp is not None and hasattr(stamp, "nanosec") else None


def numbers_in(value: Any, name: str, joints: Sequence[str] = ()) -> Iterator[tuple[str, Any]]:
    """Each number in a message, by its path.

    A joint's go by its name, as `/topic/elbow/position`, and a transform's by its two frames, as
    `/tf/odom/base_link/translation/x`.
    """
    parent, _, last = name.rpartition("/")
    if is_dataclass(value):
        joints = _joints(value) or joints
        for field in fields(value):
            if field.name not in ("header", "layout") and not field.name.isupper():  # those are constants
                yield from numbers_in(getattr(value, field.name), f"{name}/{field.name}", joints)
    elif last == "transforms" and _is_transforms(value):
        for each in value:
            frames = (frame.strip("/") for frame in (each.header.frame_id, each.child_frame_id))
            yield from numbers_in(each.transform, "/".join([parent, *frames]))
    elif isinstance(value, np.ndarray | list) and len(value) <= _LONGEST_ARRAY:
        by_joint = len(joints) == len(value) and last != "points"
        for index, item in enumerate(value):
            if by_joint:
                yield from numbers_in(item, f"{parent}/{joints[index]}/{last}")
            else:
                yield from numbers_in(item, f"{name}/{index}", joints)
    elif isinstance(value, int | float | np.number | np.bool_):
        yield name, value


def _joints(message: Any) -> list[str] | None:
    named = (getattr(message, field, None) for field in _JOINT_LISTS)
    return next((each for each in named if isinstance(each, list)), None)


def _is_transforms(value: Any) -> bool:
    return isinstance(value, list) and all(hasattr(each, "child_frame_id") for each in value)
