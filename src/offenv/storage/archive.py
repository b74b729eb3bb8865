"""A tree of records and arrays in one NumPy archive, with a JSON manifest and no pickle.

What a file calls a record and its fields is declared with `stored`, apart from the names in the code. So the
code may be renamed freely, and a change to a declaration needs a new `format_version` and a migration.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.storage.atomic import replacing

Record = TypeVar("Record", bound=type)
# By the name in the file: the dataclass, and the field that each key is read into.
SCHEMA: dict[str, tuple[type, dict[str, str]]] = {}


def stored(name: str, /, *same: str, **renamed: str) -> Callable[[Record], Record]:
    """Declare how a dataclass is stored: its name in a file, and a key for every field.

    `same` are the keys that are spelt like their fields, and `renamed` is `key="field"` for the others.
    """

    def declare(record: Record) -> Record:
        keys = {key: key for key in same} | renamed
        if sorted(keys.values()) != sorted(field.name for field in fields(record)):
            raise TypeError(f"The stored keys of {record.__name__} do not match its fields.")
        SCHEMA[name] = record, keys
        return record

    return declare


def write_archive(path: str | PathLike[str], kind: str, version: int, record: object) -> None:
    arrays: dict[str, Any] = {}
    manifest = {"kind": kind, "format_version": version, "content": _flatten(record, "content", arrays)}
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, manifest=np.array(json.dumps(manifest)), **arrays)


def read_archive(path: str | PathLike[str], kind: str, newest: int, migrate: Callable[[Any], Any]) -> Any:
    """Read a record. `migrate` brings the content of an older file's manifest up to the `newest` version."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            manifest = json.loads(str(archive["manifest"]))
            if manifest["kind"] != kind:
                raise InputError(f"{path} holds a {manifest['kind']}, not a {kind}. Check the path.")
            if (version := manifest["format_version"]) > newest:
                raise InputError(
                    f"{path} has format_version {version}, and this offenv reads up to {newest}. "
                    "Upgrade offenv."
                )
            content = manifest["content"] if version == newest else migrate(manifest["content"])
            return _rebuild(content, cache(archive.__getitem__))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind} saved by offenv. Save it again.") from error


def _flatten(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        # Models that share a stage share its arrays, which are then written once.
        path = next((earlier for earlier, array in arrays.items() if array is value), path)
        arrays[path] = value
        return {"array": path}
    if isinstance(value, tuple):
        return [_flatten(item, f"{path}.{index}", arrays) for index, item in enumerate(value)]
    for name, (record, keys) in SCHEMA.items():
        if type(value) is record:
            content = {
                key: _flatten(getattr(value, own), f"{path}.{key}", arrays) for key, own in keys.items()
            }
            return {"type": name, **content}
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(node: Any, arrays: Callable[[str], Array]) -> Any:
    """A file can name only the records that the code has declared."""
    if isinstance(node, list):
        return tuple(_rebuild(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays(node["array"])
    record, keys = SCHEMA[node["type"]]
    return record(**{own: _rebuild(node[key], arrays) for key, own in keys.items()})
