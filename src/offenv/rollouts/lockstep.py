"""Walk through logged episodes side by side, one step at a time."""

from collections.abc import Iterator

import numpy as np

from offenv.core.arrays import Array
from offenv.core.transitions import Transitions


def batches(lengths: Array, largest: int) -> Iterator[Array]:
    """Yield the episodes' numbers in groups of similar length, since a batch runs as long as its longest."""
    ordered = np.argsort(-lengths, kind="stable")
    while len(ordered):
        next_up = lengths[ordered[:largest]]
        # A small batch costs little more than one copy, so idle copies matter only in a large one.
        size = max(min(len(next_up), 256), int(np.sum(2 * next_up >= next_up[0])))
        yield ordered[:size]
        ordered = ordered[size:]


def steps(logs: Transitions, episodes: Array) -> Iterator[tuple[Array, Array]]:
    """Yield, for each step, every episode's row and whether it is still running. An ended one stays put."""
    lengths, first = logs.lengths[episodes], logs.first_rows[episodes]
    for time in range(lengths.max()):
        yield first + np.minimum(time, lengths - 1), time < lengths
