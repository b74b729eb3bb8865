"""A LeRobot dataset's folder, v2 or v3. Both keep a row for each frame in Parquet files under `data`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pyarrow import parquet

from offenv.core.errors import InputError, warn
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.parquet import open_parquet
from offenv.logs.limits import check_size
from offenv.logs.names import natural, quoted
from offenv.logs.table import Batch, Table

# `next.done` is true at the end of every episode, so it does not say that one terminated.
_DEFAULTS = {"observation": "observation.state", "reward": "next.reward", "time": "timestamp"}


def is_lerobot(folder: Path) -> bool:
    return (folder / "meta" / "info.json").is_file()


def open_lerobot(path: Path, columns: ColumnMap) -> Table:
    info = json.loads((path / "meta" / "info.json").read_bytes())
    if not str(version := info.get("codebase_version")).startswith(("v2", "v3")):
        raise InputError(f"{path} is a LeRobot {quoted(version)} dataset. Convert it to v2 or v3.")
    files = sorted((path / "data").rglob("[!.]*.parquet"), key=lambda file: natural(str(file)))
    if not files:
        raise InputError(f"{path} has no Parquet files under data/. Download the dataset's data as well.")
    check_size(path, files=len(files))
    parts, features = [open_parquet(file, columns) for file in files], info.get("features", {})
    _compare_with_metadata(path, files, info)
    images = [name for name, each in features.items() if each.get("dtype") in ("image", "video")]
    names = [*parts[0].names, *(name for name in images if name not in parts[0].names)]
    defaults = {role: [name] for role, name in _DEFAULTS.items() if name in names}
    defaults.setdefault("observation", [name for name in names if name.startswith("observation.")])
    cell_names = {name: _cell_names(each) for name, each in features.items()}
    batches = partial(_batches, parts, names)
    return Table(path, names, batches, defaults=defaults, cell_names=cell_names, images=images)


def _batches(parts: Sequence[Table], names: Sequence[str], wanted: Sequence[int]) -> Iterator[Batch]:
    read = 0
    for part in parts:
        if missing := [names[column] for column in wanted if names[column] not in part.names]:
            raise InputError(f"{part.path} has no column {quoted(missing[0])}. All files need the same ones.")
        own, before = [part.names.index(names[column]) for column in wanted], read
        for batch, rows in part.batches(own):
            read += len(rows)
            yield {column: batch[at] for column, at in zip(wanted, own, strict=True)}, before + rows


def _cell_names(feature: Mapping[str, Any]) -> list[str]:
    """Datasets write these as a list, a list in a list, or a mapping to a list."""
    names = feature.get("names") or []
    names = list(names.values()) if isinstance(names, Mapping) else names
    return [str(name) for each in names for name in (each if isinstance(each, list) else [each])]


def _compare_with_metadata(path: Path, files: Sequence[Path], info: Mapping[str, Any]) -> None:
    episodes, frames = set(), 0
    for file in files:
        with file.open("rb") as opened:
            numbers = parquet.ParquetFile(opened).read(["episode_index"])["episode_index"]
        episodes.update(numbers.unique().to_pylist())
        frames += len(numbers)
        check_size(path, rows=frames)
    if (stated := (info.get("total_episodes"), info.get("total_frames"))) != (len(episodes), frames):
        warn(
            f"{path}: the metadata says {stated[0]} episodes and {stated[1]} frames, but the files hold "
            f"{len(episodes)} and {frames}, which are read."
        )
