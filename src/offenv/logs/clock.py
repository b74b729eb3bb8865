"""What time stamps say: the order of rows, the length of a step, and where logging paused."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode

UNEVEN = 4  # a step this many times the usual one, or that much shorter, is no longer jitter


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
    if relative.min() < 1 / UNEVEN or relative.max() > UNEVEN:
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
    return (steps > UNEVEN * ticks[(len(ticks) - 1) // 2]) & ~after_repeat


def split_at_pauses(episode: Episode) -> list[Episode]:
    """The step before a pause keeps its reward, but nobody knows where it led."""
    if episode.times is None or not len(paused := np.flatnonzero(pauses(np.diff(episode.times)))):
        return [episode]
    pieces = []
    for start, stop in pairwise(sorted({0, *(paused + 1).tolist(), len(episode)})):
        piece = replace(
            episode,
            observations=episode.observations[start : stop + 1],
            actions=episode.actions[start:stop],
            rewards=None if episode.rewards is None else episode.rewards[start:stop],
            terminations=episode.terminations[start:stop],
            times=episode.times[start : stop + 1],
        )
        if stop - 1 in paused:
            observations = np.concatenate([piece.observations[:-1], piece.observations[-2:-1]])
            times = with_final_time(episode.times[start:stop])
            piece = replace(piece, observations=observations, times=times, final_observation_known=False)
        pieces.append(piece)
    return pieces
