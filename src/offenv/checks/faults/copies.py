"""Episodes that are in the logs more than once, exactly or to rounding."""

from collections import Counter

import numpy as np

from offenv.checks.faults.robust import positive, size
from offenv.checks.faults.series import codes, readings
from offenv.checks.faults.subject import Subject
from offenv.core.arrays import Array
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions

_ROUNDING = 0.05  # standard deviations that a copy may differ by, in most columns
_EXACT = 1e-5  # and single precision's rounding
_ROUGH = 1.0  # white noise changes from step to step by twice its variance, and a real difference by far less
_NEIGHBOURS = 8  # episodes that each is compared with, in the order of their means
_APART = 10  # times a copy's distance from its original, beyond which another episode is clearly different
_MANY = 8  # different episodes from one start, which no set of deterministic controllers is taken to explain
_CHANCE = 1e-3
_RESETS = 64
_LEVELS = 32  # different values, up to which states are as good as discrete


def find_copies(subject: Subject) -> Array:
    """Return, for each episode, the one that it is a copy of; its own number if it is none."""
    logs, own = subject.logs, np.arange(subject.logs.episodes)
    values, acted = readings(logs)[0].reshape(len(logs) + logs.episodes, -1), logs.command
    steps = np.column_stack([logs.observation, acted, logs.next_observation]).astype(float)
    countable = bool((values % 1 == 0).all()) or len(np.unique(values)) <= _LEVELS
    if not countable:
        steps /= positive(size(steps - np.median(steps, axis=0)))
    episodes = np.split(steps, logs.first_rows[1:])
    original, distance = _originals(episodes, logs.lengths, 0 if countable else _ROUNDING)
    if (original == own).all():
        return own
    if countable:
        return _beyond_chance(logs, original, steps, values.shape[1])
    if _repeats_itself(subject, original, episodes, max(distance, _EXACT), values.shape[1]):
        return own
    return original


def _originals(episodes: list[Array], lengths: Array, tolerance: float) -> tuple[Array, float]:
    """Group equal episodes under the first of them. Also return the furthest that any is from its group."""
    first: dict[bytes, int] = {}
    original = np.array([first.setdefault(each.tobytes(), at) for at, each in enumerate(episodes)])
    distinct, furthest = np.array([*first.values()]), 0.0
    if not tolerance:
        return original, furthest
    means = np.array([episodes[at].mean() for at in distinct])
    order = np.lexsort((means, lengths[distinct]))
    distinct, means = distinct[order], means[order]
    starts = np.array([episodes[at][0] for at in distinct])
    for back in range(1, _NEIGHBOURS + 1):
        near = (lengths[distinct[back:]] == lengths[distinct[:-back]]) & (
            _gap(starts[back:] - starts[:-back]) <= tolerance
        )
        for one, other in zip(distinct[back:][near], distinct[:-back][near], strict=True):
            difference = episodes[one] - episodes[other]
            distance = _distance(episodes[one], episodes[other])
            if np.abs(difference).max() <= _EXACT or (distance <= tolerance and _is_rounding(difference)):
                low, high = sorted((original[one], original[other]))
                original[original == high], furthest = low, max(furthest, distance)
    return original, furthest


def _is_rounding(difference: Array) -> bool:
    """Whether each column is rough. Two runs that only began close together differ smoothly."""
    if len(difference) < _MANY or np.abs(difference).max() > 1:
        return False
    squares = np.mean(difference**2, axis=0)
    changes = np.mean(np.diff(difference, axis=0) ** 2, axis=0)
    return bool(np.median(changes[squares > 0] / squares[squares > 0]) > _ROUGH)


def _repeats_itself(
    subject: Subject, original: Array, episodes: list[Array], tolerance: float, width: int
) -> bool:
    """Whether the starts are fixed and nothing is random, so that real episodes come out equal."""
    logs, distinct = subject.logs, np.unique(original)
    starts = np.array([episodes[at][0, :width] for at in distinct])
    shared = []
    for at in np.unique(original[original != np.arange(len(original))])[:_RESETS]:
        siblings = distinct[_gap(starts - episodes[at][0, :width]) <= tolerance]
        shared.append(len(siblings) > max(1, len(distinct) // _MANY))
        different = [
            each
            for each in siblings
            if logs.controllers[each] == logs.controllers[at]
            and _distance(episodes[each], episodes[at]) > _APART * tolerance
        ]
        if len(different) >= (_MANY if logs.controllers[at] is None else 1):
            return False
    if _noise(np.concatenate([episodes[at] for at in distinct])) > _APART * tolerance:
        return False
    if np.mean(shared) > 0.75 or len(distinct) == 1:
        return True
    if (sim := subject.sim) is None:
        return False
    drawn = sim.reset(min(_RESETS, sim.max_batch), stream(0, "screening"))[1]
    logged = logs.observation[logs.first_rows[distinct[:_RESETS]]]
    return bool(np.mean([np.isclose(each, drawn).all(axis=1).any() for each in logged]) > 0.75)


def _noise(steps: Array) -> float:
    """Return the size of the largest white noise in any column: dither, or a sensor's."""
    if len(moves := np.diff(steps, axis=0)) < _MANY:
        return 0.0
    turns = np.mean(moves[1:] * moves[:-1] < 0, axis=0)  # 2 / 3 for white noise, and 1 for chatter
    noisy = (np.abs(turns - 2 / 3) < 0.1) & (np.mean(moves != 0, axis=0) > 0.9)
    return float(np.median(np.abs(moves), axis=0)[noisy].max(initial=0))


def _gap(difference: Array) -> Array:
    """Return how far apart most columns are. One that hardly varies may be rounded coarsely."""
    return np.quantile(np.abs(difference), 0.75, axis=-1)


def _distance(one: Array, other: Array) -> float:
    return float(_gap(np.abs(one - other).max(axis=0))) if len(one) == len(other) else np.inf


def _beyond_chance(logs: Transitions, original: Array, steps: Array, width: int) -> Array:
    """Of equal episodes with countable states, keep as copies those that chance does not explain."""
    own = np.arange(logs.episodes)
    counted = (original == own)[logs.episode]

    def count(keys: Array) -> Array:
        code = codes(keys)
        return np.bincount(code, counted)[code]

    # An unnamed controller may be several deterministic ones, so only a named one's choices count as chance.
    named = np.array([each is not None for each in logs.controllers])[logs.episode]
    state, cell = steps[:, :width], steps[:, :-width]
    chosen = [count(np.column_stack([each, logs.controller, logs.time])) for each in (cell, state)]
    chance = count(steps) / count(cell) * np.where(named, chosen[0] / np.maximum(chosen[1], 1), 1)
    likelihood = np.exp(np.bincount(logs.episode, np.log(np.maximum(chance, 1e-300))))

    times = np.bincount(original)
    factor = np.gcd.reduce(times)
    if factor > 1 and np.count_nonzero(times) >= _MANY and (likelihood < 1).any():
        # The whole set is there several times. Each episode keeps its share, so that none is favoured.
        seen: Counter[int] = Counter()
        surplus = np.zeros(len(own), bool)
        for at, each in enumerate(original.tolist()):
            seen[each] += 1
            surplus[at] = seen[each] > times[each] // factor
        return np.where(surplus, original, own)
    return np.where(likelihood[original] * logs.episodes**2 < _CHANCE, original, own)
