"""A Minari dataset's folder, in HDF5 or Arrow, through Minari."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from offenv.core.errors import InputError, import_extra, warn
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import Segment, arrays_table
from offenv.logs.images import is_image
from offenv.logs.limits import check_size
from offenv.logs.memory import with_tuples_as_dicts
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
        episodes = (
            storage.get_episodes(numbers) if storage.FORMAT == "hdf5" else _from_arrow(storage, numbers)
        )
        for number, episode in zip(numbers, episodes, strict=True):
            arrays = leaves(
                {key: with_tuples_as_dicts(each) for key, each in episode.items() if key != "infos"}
            )
            yield str(number), {name: each for name, each in arrays.items() if hasattr(each, "shape")}

    return arrays_table(path, next(segments(), (None, {})), segments, columns)


def _from_arrow(storage: Any, numbers: Sequence[int]) -> Iterator[dict[str, Any]]:
    """Minari's own reader takes each batch of 32,768 rows for an episode, so the files are read directly."""
    from pyarrow import dataset

    for number in numbers:
        folder = Path(storage.data_path, str(number)).absolute()
        stored = dataset.dataset(folder, format=storage.FORMAT, ignore_prefixes=["_", ".", "metadata.json"])
        table = stored.to_table([name for name in stored.schema.names if name != "infos"], use_threads=False)
        steps = table[:-1]  # the last row only holds the last observation
        yield {
            "observations": _decoded(storage.observation_space, table["observations"].combine_chunks()),
            "actions": _decoded(storage.action_space, steps["actions"].combine_chunks()),
            **{name: steps[name].to_numpy() for name in ("rewards", "terminations", "truncations")},
        }


def _decoded(space: spaces.Space, values: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _decoded(part, values.field(key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_decoded(part, values.field(str(at))) for at, part in enumerate(space))
    if isinstance(space, spaces.Discrete):
        return values.to_numpy()
    if space.shape is None:  # text
        return None
    if is_image(space.shape, np.dtype(space.dtype)):  # only its shape is needed
        return np.broadcast_to(np.zeros((), space.dtype), (len(values), *space.shape))
    return values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), *space.shape)


def _episodes_in(path: Path) -> list[int]:
    if not (path / "main_data.hdf5").is_file():
        return sorted(int(entry.name) for entry in path.iterdir() if entry.name.isdecimal())
    with import_extra("h5py", "minari", f"Reading {path}").File(path / "main_data.hdf5", "r") as file:
        return sorted(int(name.removeprefix("episode_")) for name in file)
