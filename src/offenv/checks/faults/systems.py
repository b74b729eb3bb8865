"""Logs that are not of one unchanging system: two robots, or one that drifts.

Each episode gets its own strength for one effect, such as the motors'. The strengths are then tested for two
clusters and for a trend. Another controller meets other errors of the simulator, and so seems to be another
system. A finding therefore stands only if a flexible model of the steps cannot explain it away.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import fdtrc, stdtr

from offenv.checks.faults.effects import Effect, Errors, Strengths
from offenv.checks.faults.series import codes
from offenv.checks.faults.subject import Subject
from offenv.core.arrays import Array
from offenv.core.seeds import stream

_CHANCE = 1e-3  # of a false alarm, in each test
_FEWEST = 6  # strengths, to test
_SMALLEST_GROUP = 0.1
_SLIGHTEST = 0.15  # of the effect, or of the column's usual move: a smaller change is ordinary variation
_BLURRED = 0.35  # the same, for two groups that noise makes overlap
_CONFIRMED, _WITHIN = 3.5, 2.0  # standard errors, among like steps and within controllers
_SURVIVES = 0.6  # the share of a difference that the flexible model must leave
_AS_GOOD = 0.8  # of the error that the best effect accounts for
_DECISIVE = 0.5  # the share of the unexplained error that a difference between controllers must account for


@dataclass(frozen=True, eq=False)
class Change:
    """A difference between parts of the logs."""

    effect: Effect
    values: tuple[float, float]  # in the two groups, or at the start and the end
    groups: tuple[Array, Array] | None  # their episodes; None for a drift
    share: float  # of the otherwise unexplained error that it accounts for


def find_change(subject: Subject) -> Change | None:
    """Return the effect that best shows two groups of episodes or a drift, if any shows one."""
    if (errors := Errors.of(subject)) is None:
        return None
    found = [each for effect in errors.effects() if (each := _change_in(errors, effect)) is not None]
    # The motors come first, and are the plainest to name.
    return next((each for each in found if each.share >= _AS_GOOD * max(one.share for one in found)), None)


def _change_in(errors: Errors, effect: Effect) -> Change | None:
    if len((strengths := errors.strengths(effect)).parts) < _FEWEST or not strengths.values.std():
        return None
    parts = strengths.parts
    for pattern, least in _patterns(strengths, blurred=effect.kind == "motors"):
        if pattern.dtype == bool:
            groups, basis = errors.episodes_of(parts[~pattern], parts[pattern]), np.c_[~pattern, pattern]
            if groups is None and np.count_nonzero(np.diff(pattern)) > 1:
                continue
        else:  # a broken line, so that the latest value is not drawn toward the earlier ones
            groups, basis = None, np.maximum(1 - 2 * np.abs(pattern[:, None] - [0, 0.5, 1]), 0)
        levels = errors.levels(effect, parts, 1.0 * basis)[[0, -1]]
        if effect.kind == "step":  # the change is taken beside the shared model, since the gait affects it
            fitted = np.linalg.lstsq(1.0 * basis, strengths.values)[0][[0, -1]]
            levels, least = levels.mean() + fitted - fitted.mean(), 2 * least
        if effect.is_notable(levels, least) and (share := _confirmed(errors, effect, strengths, pattern)):
            return Change(effect, (float(levels[0]), float(levels[1])), groups, share)
    return None


def _patterns(strengths: Strengths, *, blurred: bool) -> Iterator[tuple[Array, float]]:
    """Yield the patterns that chance does not explain, each with the least change that counts.

    A split in two is a mask of the second group, and a trend is each part's time, from 0 to 1.
    """
    values, n = strengths.values, len(strengths.values)
    time, ordered = (strengths.parts - strengths.parts[0]) / np.ptp(strengths.parts), np.sort(values)
    (by_size,), (cut,) = _best_split(ordered[None])
    (by_time,), (switch,) = _best_split(values[None])
    by_line, by_curve = (
        np.var(values - np.polyval(np.polyfit(time, values, degree), time)) / values.var()
        for degree in (1, 2)
    )
    split = (values >= ordered[cut]) != (values[0] >= ordered[cut])
    if by_size < min(_chance_split(min(n, 200)), by_curve):
        yield split, _SLIGHTEST
    if by_time < by_curve and n * _chance(by_time, n) < 4 * _CHANCE:  # neighbouring cuts test much the same
        yield np.arange(n) >= switch, _SLIGHTEST
    if _chance(by_line, n) < _CHANCE:
        yield time, _SLIGHTEST
    if blurred and strengths.variances.all():
        # The parts differ by more than their noise, and within each of two groups they hardly do.
        weights = 1 / strengths.variances
        spread = np.sum(weights * (values - np.average(values, weights=weights)) ** 2) / (n - 1)
        if fdtrc(n - 1, strengths.degrees_of_freedom, spread) < _CHANCE / 4 and by_size * spread < 2:
            yield split, _BLURRED


def _chance(left: float, n: int) -> float:
    """Return the p-value of a regression on one variable that leaves this share of the variance."""
    return 2 * float(stdtr(n - 2, -np.sqrt((n - 2) * max(1 - left, 0) / max(left, 1e-12))))


def _best_split(ordered: Array) -> tuple[Array, Array]:
    """Return the share of each row's variance that the best cut in two leaves, and that cut."""
    n = ordered.shape[1]
    fewest = max(2, int(_SMALLEST_GROUP * n))
    cuts, centred = np.arange(fewest, n - fewest + 1), ordered - ordered.mean(axis=1, keepdims=True)
    between = np.cumsum(centred, axis=1)[:, cuts - 1] ** 2 * n / (cuts * (n - cuts))
    return 1 - between.max(axis=1) / np.maximum(np.sum(centred**2, axis=1), 1e-300), cuts[
        between.argmax(axis=1)
    ]


@lru_cache
def _chance_split(n: int) -> float:
    """Return how well one cluster may split by chance. A uniform one does so more than a normal one."""
    draws = np.sort(stream(0, "screening").random((int(4 / _CHANCE), n)), axis=1)
    return float(np.quantile(_best_split(draws)[0], _CHANCE))


def _confirmed(errors: Errors, effect: Effect, strengths: Strengths, pattern: Array) -> float:
    """Return the share of the error that the pattern accounts for, or 0 if controllers may explain it.

    It must be there among steps that are alike, and then within controllers too, or be decisive. A gait that
    drifts may leave no steps alike, and then a clear trend within controllers is enough.
    """
    trend, pattern = pattern.dtype != bool, pattern - pattern.mean()
    seen = pattern @ strengths.values / (pattern @ pattern)
    slope, error, share = errors.among_like_steps(effect, strengths.parts, pattern)
    inner, inner_error = _within(errors.controller[strengths.parts], strengths.values, pattern)

    def shows(own: float, own_error: float, level: float) -> bool:
        return bool(own / seen > _SURVIVES and abs(own) > level * own_error)

    if shows(slope, error, _CONFIRMED):
        return share if shows(inner, inner_error, _WITHIN) or share > _DECISIVE else 0.0
    silent = abs(seen) < _WITHIN * error and len(set(errors.controller)) > 1  # unnamed ones may be many
    return max(share, 1e-9) if trend and silent and shows(inner, inner_error, _CONFIRMED) else 0.0


def _within(controller: Array, strength: Array, pattern: Array) -> tuple[float, float]:
    """Return the strength's slope on the pattern, with a mean for each controller, and its standard error."""
    controller = codes(controller)
    strength, pattern = (
        each - (np.bincount(controller, each) / np.bincount(controller))[controller]
        for each in (strength, pattern)
    )
    degrees, information = len(controller) - controller.max() - 2, pattern @ pattern
    if information < 1e-9 or degrees < 1:
        return 0.0, np.inf
    slope = pattern @ strength / information
    return float(slope), float(np.sqrt(np.sum((strength - slope * pattern) ** 2) / degrees / information))
