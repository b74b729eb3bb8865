"""The logs as time series: their readings, runs of rows, and values that bridge a gap."""

from collections.abc import Callable

import numpy as np

from offenv.core.arrays import Array
from offenv.core.transitions import Transitions


def readings(logs: Transitions) -> tuple[Array, Array]:
    """Return every observation once, each episode's last one included, and its episode."""
    values = np.insert(logs.observation, logs.last_rows + 1, logs.next_observation[logs.last_rows], axis=0)
    return values, np.repeat(np.arange(logs.episodes), logs.lengths + 1)


def reading_of(logs: Transitions) -> Array:
    """Return where each row's observation is among the `readings`. Its next observation follows it."""
    return np.arange(len(logs)) + logs.episode


def shifted(logs: Transitions, steps: int, rows: Array | None = None) -> Array:
    """Return the row that is so many steps after each, or the nearest in its episode."""
    rows = np.arange(len(logs)) if rows is None else rows
    episode = logs.episode[rows]
    return np.clip(rows + steps, logs.first_rows[episode], logs.last_rows[episode])


def codes(*keys: Array) -> Array:
    """Number the different combinations of some columns of keys, from zero."""
    code = np.zeros(len(keys[0]), int)
    for column in np.column_stack(keys).T:
        levels, own = np.unique(column, return_inverse=True)
        code = np.unique(code * len(levels) + own, return_inverse=True)[1]
    return code


def runs(mask: Array, episode: Array) -> tuple[Array, Array]:
    """Return the starts and stops of the mask's runs. None crosses from one episode to the next."""
    joined = mask[1:] & mask[:-1] & (episode[1:] == episode[:-1])
    starts = np.flatnonzero(mask & ~np.append(False, joined))
    return starts, np.flatnonzero(mask & ~np.append(joined, False)) + 1


def covered(starts: Array, stops: Array, length: int) -> Array:
    """Return the mask of these runs."""
    edges = np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1)
    return np.cumsum(edges[:length]) > 0


def bridged(
    values: Array, missing: Array, episode: Array, difference: Callable[[Array, Array], Array] = np.subtract
) -> Array:
    """Interpolate the missing cells within their episodes. At an episode's end, hold the nearest value."""
    filled, order = values.copy(), np.arange(len(values))
    for column in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):
        gaps, kept = order[missing[:, column]], order[~missing[:, column]]
        after = np.searchsorted(kept, gaps)
        left, right = kept[np.maximum(after - 1, 0)], kept[np.minimum(after, len(kept) - 1)]
        left = np.where(episode[left] == episode[gaps], left, right)
        right = np.where(episode[right] == episode[gaps], right, left)
        step = difference(values[right], values[left])[:, column] / np.maximum(right - left, 1)
        between = values[left, column] + (gaps - left) * step
        whole = (values[kept, column] % 1 == 0).all()  # a count or a flag must stay one
        filled[gaps, column] = np.round(between) if whole else between
    return filled
