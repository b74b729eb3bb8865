"""Walk through logged episodes side by side, one step at a time."""

from collections.abc import Iterator

import numpy as np

from offenv.core.arrays import Array
from offenv.core.transitions import Transitions


def batches(logs: Transitions, episodes: Array, largest: int) -> Iterator[Array]:
    """Groups of episodes of similar length, since a batch runs for as long as its longest."""
    ordered = episodes[np.argsort(-logs.lengths[episodes], kind="stable")]
    while len(ordered):
        lengths = logs.lengths[ordered[:largest]]
        # A small batch costs little more than one copy, so idle copies matter only in a large one.
        size = max(min(len(lengths), 128), int(np.sum(2 * lengths >= lengths[0])))
        yield ordered[:size]
        ordered = ordered[size:]


def steps(logs: Transitions, episodes: Array, most: int | None = None) -> Iterator[tuple[Array, Array]]:
    """For each step, every episode's row and whether it is still running; one that is over stays put."""
    lengths, first = logs.lengths[episodes], logs.first_rows[episodes]
    for time in range(min(lengths.max(), most or lengths.max())):
        yield first + np.minimum(time, lengths - 1), time < lengths
