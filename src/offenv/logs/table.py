"""What every file format hands to the rest of the layer."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from offenv.core.arrays import Array
from offenv.logs.notes import Notes

# PyArrow arrays by position in the header, and the number of each row as its author would count it.
Batch = tuple[dict[int, Any], Array]

ROWS_AT_ONCE = 65_536


@dataclass(frozen=True)
class Table:
    path: Path | str
    names: Sequence[str]
    batches: Callable[[Sequence[int]], Iterator[Batch]]  # reads the given columns, a few rows at a time
    point_may_group: bool = False  # whether 1.234 might be a thousand and more
    defaults: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the format's own columns, by role
    cell_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # within a column of lists
    units: Mapping[str, str] = field(default_factory=dict)  # by column, where the file states them
    images: Collection[str] = ()
    streams: bool = False  # each row holds only some columns, so they must be aligned
    flat: bool = False  # arrays of a kind that usually holds many episodes back to back
    by_episode: bool = False  # each episode is stored whole, so none goes on in another file
    notes: Notes = field(default_factory=Notes)  # filled in while the batches are read
