"""A Minari dataset's folder, in HDF5 or Arrow, through Minari."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from offenv.core.errors import InputError, import_extra, warn
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import Segment, arrays_table
from offenv.logs.limits import check_size
from offenv.logs.table import Table


def is_minari(folder: Path) -> bool:
    stored = (folder / "main_data.hdf5").is_file() or (folder / "0" / "metadata.json").is_file()
    return stored and (folder / "metadata.json").is_file()


def open_minari(path: Path, columns: ColumnMap) -> Table:
    """`path` is the dataset's `data` folder."""
    storages = import_extra("minari.dataset.minari_storage", "minari", f"Reading {path}")
    metadata = json.loads((path / "metadata.json").read_bytes())
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise InputError(
            f"{path} does not record its spaces, and Minari would run the code that it names to find them. "
            "If you trust it, load it with Minari and pass list(dataset.iterate_episodes())."
        )
    check_size(path, rows=metadata.get("total_steps", 0))
    storage, numbers = storages.MinariStorage.read(path), _episodes_in(path)
    if len(numbers) != metadata.get("total_episodes"):
        warn(
            f"{path}: the metadata says {metadata.get('total_episodes')} episodes, but there are "
            f"{len(numbers)}, which are read."
        )

    def segments() -> Iterator[Segment]:
        for episode in storage.get_episodes(numbers):
            arrays: dict[str, Any] = leaves({key: value for key, value in episode.items() if key != "infos"})
            yield str(episode["id"]), {name: each for name, each in arrays.items() if hasattr(each, "shape")}

    return arrays_table(path, next(segments(), (None, {})), segments, columns)


def _episodes_in(path: Path) -> list[int]:
    if not (path / "main_data.hdf5").is_file():
        return sorted(int(entry.name) for entry in path.iterdir() if entry.name.isdecimal())
    with import_extra("h5py", "minari", f"Reading {path}").File(path / "main_data.hdf5", "r") as file:
        return sorted(int(name.removeprefix("episode_")) for name in file)
