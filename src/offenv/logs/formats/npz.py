"""NumPy's `.npz`: flat arrays, or arrays stacked as (episodes, steps, ...)."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import Segment, arrays_table
from offenv.logs.limits import check_size
from offenv.logs.names import plain, quoted
from offenv.logs.table import Table


@dataclass
class _Stored:
    """Known by its header, and loaded only if it is used."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @cached_property
    def _values(self) -> Array:
        check_size(self.path, numbers=math.prod(self.shape))
        with np.load(self.path, allow_pickle=False) as arrays:
            return arrays[self.name]

    def __getitem__(self, index: Any) -> Array:
        return self._values[index]


@dataclass(frozen=True)
class _OneOf:
    stacked: _Stored
    episode: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stacked.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.stacked.dtype

    def __getitem__(self, rows: Any) -> Array:
        return self.stacked[self.episode, ...][rows]


def open_npz(path: Path, columns: ColumnMap) -> Table:
    headers, pickled = _headers(path)
    shapes = {name: shape for name, (shape, _) in headers.items()}
    if pickled and not columns.roles_named(list(shapes)) == 2:
        raise InputError(
            f"{path}: {quoted(pickled[0])} is pickled, and loading a pickle can run any code, so offenv does "
            "not. Save arrays of numbers, with episodes back to back and a `truncated` or `episode` array."
        )
    lists = [shape for name, shape in shapes.items() if plain(name) in ("reward", "rewards", "terminations")]
    actions = [shape for name, shape in shapes.items() if plain(name) in ("action", "actions")]
    stacked = [shape for shape in actions if len(shape) == 3] or [s for s in lists if len(s) > 1 and s[1] > 1]

    def segments() -> Iterator[Segment]:
        arrays = {name: _Stored(path, name, *header) for name, header in headers.items()}
        if not stacked:
            yield None, arrays
            return
        for episode in range(count := stacked[0][0]):
            yield str(episode), {n: _OneOf(a, episode) for n, a in arrays.items() if a.shape[:1] == (count,)}

    return arrays_table(path, next(segments(), (None, {})), segments, columns)


def _headers(path: Path) -> tuple[dict[str, tuple[tuple[int, ...], np.dtype]], list[str]]:
    shapes, pickled, npy = {}, [], np.lib.format
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                old = npy.read_magic(file) == (1, 0)
                shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
            if dtype.hasobject:
                pickled.append(member.removesuffix(".npy"))
            else:
                shapes[member.removesuffix(".npy")] = shape, dtype
    # Leaving one of these out would lose episode ends or rewards in silence.
    if needed := [
        n for n in pickled if plain(n).startswith(("reward", "term", "trunc", "time", "episode", "done"))
    ]:
        return {}, needed
    return shapes, pickled
