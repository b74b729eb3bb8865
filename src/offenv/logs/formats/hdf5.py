"""HDF5, through h5py: D4RL's flat arrays, or a group for each episode as robomimic has."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.errors import import_extra, warn
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import Segment, arrays_table
from offenv.logs.names import natural
from offenv.logs.table import Table


def open_hdf5(path: Path, columns: ColumnMap) -> Table:
    h5py = import_extra("h5py", "hdf5", f"Reading {path}")

    def datasets(group: Any) -> dict[str, Any]:
        """`visititems` follows no link, so nothing outside the file is read."""
        found: dict[str, Any] = {}
        group.visititems(lambda name, item: found.__setitem__(name, item))
        return {
            name: item
            for name, item in found.items()
            if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
        }

    def subgroups(group: Any) -> dict[str, Any]:
        names = [name for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)]
        return {
            name: group[name] for name in sorted(names, key=natural) if isinstance(group[name], h5py.Group)
        }

    def segments() -> Generator[Segment]:
        with h5py.File(path, "r") as file:
            groups = subgroups(subgroups(file).get("data", file))
            episodes = {name: group for name, group in groups.items() if name[-1:].isdigit()}
            if not episodes or "actions" in file:
                yield None, datasets(file)
                return
            for name, group in episodes.items():
                arrays, stated = datasets(group), group.attrs.get("num_samples")
                if stated is not None and "actions" in arrays and stated != len(arrays["actions"]):
                    warn(
                        f"{path}: {name} says {stated} samples, but holds {len(arrays['actions'])}, which "
                        "are read."
                    )
                yield (
                    name,
                    {key: np.asarray(each) for key, each in group.attrs.items() if not np.ndim(each)}
                    | arrays,
                )

    with closing(segments()) as opened:
        label, arrays = first = next(opened)
        if label is None or "dones" not in arrays:
            return arrays_table(path, first, segments, columns)
        # robomimic's `dones` marks each step of success, or just the last one of a demonstration.
        return arrays_table(path, first, segments, columns, terminated=[])
