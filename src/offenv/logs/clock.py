"""What time stamps say: the order of rows, the length of a step, and where logging paused."""

import numpy as np

from offenv.core.arrays import Array

_UNEVEN = 4  # a step this many times the usual one, or that much shorter, is no longer jitter


def time_order(times: Array) -> Array | None:
    """The order that sorts the stamps, or None if they seem to come from a clock that was reset."""
    setbacks = np.count_nonzero(np.diff(times) < 0)
    if not setbacks:
        return np.arange(len(times))
    order = np.argsort(times, kind="stable")
    steps = np.diff(times[order])
    # A coarse clock repeats a stamp on neighbouring rows. Any other tie has no known order.
    tied = steps == 0
    if tied.any() and ((np.diff(order)[tied] != 1).any() or 4 * setbacks > len(times)):
        return None
    relative = steps[~tied] / np.median(steps[~tied])
    if relative.min() < 1 / _UNEVEN or relative.max() > _UNEVEN:
        return None
    # A misplaced row parts a pair or two of neighbours. Two runs of a clock, merged, part them all.
    parted = np.count_nonzero(np.diff(np.argsort(order)) > 1)
    return None if parted > 4 * setbacks else order


def with_final_time(times: Array) -> Array | None:
    """The stamps and one more, a usual step later. A single stamp says nothing."""
    if len(times) < 2:
        return None
    steps = np.diff(times)
    return np.append(times, times[-1] + steps[~pauses(steps)].mean())


def pauses(steps: Array) -> Array:
    """Which of an episode's steps in time are far too long. A coarse clock catching up is not a pause."""
    ticks = np.sort(steps[steps > 0])
    if not len(ticks):
        return np.zeros(len(steps), bool)
    after_repeat = np.append(False, steps[:-1] == 0)
    return (steps > _UNEVEN * ticks[(len(ticks) - 1) // 2]) & ~after_repeat
