"""A tree of dataclasses and arrays in one NumPy archive, with a JSON manifest and no pickle.

Field names are the format: renaming or adding one needs a new `format_version` and a migration.
"""

import json
import zlib
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints
from zipfile import BadZipFile

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.storage.atomic import replacing

Record = TypeVar("Record")


def write_archive(path: str | PathLike[str], kind: str, version: int, record: Any) -> None:
    arrays: dict[str, Any] = {}
    manifest = {"kind": kind, "format_version": version, "content": _flatten(record, "content", arrays)}
    with replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, manifest=np.array(json.dumps(manifest)), **arrays)


def read_archive(path: str | PathLike[str], kind: str, newest: int, record: type[Record]) -> Record:
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            manifest = json.loads(str(archive["manifest"]))
            if manifest["kind"] != kind:
                raise InputError(f"{path} holds a {manifest['kind']}, not a {kind}. Check the path.")
            if manifest["format_version"] > newest:
                raise InputError(
                    f"{path} has format_version {manifest['format_version']}, and this offenv reads up to "
                    f"{newest}. Upgrade offenv."
                )
            return _rebuild(manifest["content"], record, archive)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except (BadZipFile, zlib.error, EOFError, KeyError, StopIteration, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a {kind} saved by offenv. Save it again.") from error


def _flatten(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        return {f.name: _flatten(getattr(value, f.name), f"{name}.{f.name}", arrays) for f in fields(value)}
    if isinstance(value, tuple):
        return [_flatten(item, f"{name}.{index}", arrays) for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _rebuild(node: Any, hint: Any, arrays: Any) -> Any:
    """Types come from the code's own annotations, never from the file."""
    if isinstance(node, list):
        return tuple(_rebuild(item, get_args(hint)[0], arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if node.keys() == {"array"}:
        return arrays[node["array"]]
    choices = get_args(hint) if get_origin(hint) is UnionType else (hint,)
    record: Any = next(c for c in choices if is_dataclass(c) and {f.name for f in fields(c)} == node.keys())
    hints = get_type_hints(record)
    return record(**{name: _rebuild(child, hints[name], arrays) for name, child in node.items()})
