"""What every file format hands to the rest of the layer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offenv.core.arrays import Array

# PyArrow arrays by position in the header, and the number of each row as its author would count it.
Batch = tuple[dict[int, Any], Array]


@dataclass(frozen=True)
class Table:
    path: Path
    names: Sequence[str]
    batches: Callable[[Sequence[int]], Iterator[Batch]]  # reads the given columns, a few rows at a time
    point_may_group: bool = False  # whether 1.234 might be a thousand and more
