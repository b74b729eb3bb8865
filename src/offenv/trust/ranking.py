"""Which policy is best, given that their estimates share random numbers and ensemble members."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtrit

from offenv.core.arrays import Array
from offenv.core.comparison import Ranking
from offenv.core.results import Estimate
from offenv.estimators.problem import RawEstimate

_DRAWS = 20_000
_SHARED = 0.9  # shrinks the correlation of two policies' errors, which is estimated from few members


@dataclass(frozen=True, eq=False)
class ErrorComponents:
    """An estimate's standard error, and the parts of it that other policies may share."""

    value: float
    error: float
    dof: float
    of_rollouts: float = 0.0
    of_members: float = 0.0
    samples: tuple[Array, ...] = ()  # the rollouts' noise is that of these means: returns, then extra starts
    members: Array | None = None  # the value in each member of each model
    floor: float | None = None  # the interval's lower end, if the logs cannot tell

    @classmethod
    def of(cls, estimate: Estimate, raw: RawEstimate) -> "ErrorComponents":
        value, dof, rollouts = estimate.value, raw.degrees_of_freedom, raw.rollouts
        reach = max(abs(end - value) for end in estimate.interval)
        error = reach / float(stdtrit(dof, (1 + estimate.confidence) / 2))
        floor = estimate.interval[0] if estimate.verdict == "unsupported" else None
        if rollouts is None or (estimate.own_returns and raw.uses_logs):
            return cls(value, error, dof, floor=floor)
        noise = min(rollouts.standard_error, error)
        fitting = math.hypot(raw.errors.get("resampling", 0), raw.errors.get("rivals", 0))
        samples = rollouts.adjusted_returns, rollouts.extra_start_values
        fitting = min(fitting, math.sqrt(error**2 - noise**2))
        return cls(value, error, dof, noise, fitting, samples, raw.member_offsets, floor)


def rank(entrants: Sequence[ErrorComponents], confidence: float, rng: np.random.Generator) -> Ranking:
    """Return each policy's chance of being best, and the half-width of every difference.

    The errors are taken to follow a multivariate t distribution. docs/trust.md gives its covariance.
    A wide interval alone would win some draws, so an unsupported policy enters each at its lower end.
    """
    covariance = np.diag([each.error**2 for each in entrants])
    for first, second in combinations(range(len(entrants)), 2):
        covariance[first, second] = covariance[second, first] = _covariance(entrants[first], entrants[second])
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(np.maximum(variances, 0))  # pair by pair, the parts need not quite fit together
    dof, values = min(each.dof for each in entrants), np.array([each.value for each in entrants])
    errors = rng.standard_normal((_DRAWS, len(values))) @ root.T
    draws = values + errors / np.sqrt(rng.chisquare(dof, (_DRAWS, 1)) / dof)
    floors = np.array([each.floor for each in entrants], float)
    if np.isnan(floors).any():
        draws = np.where(np.isnan(floors), draws, floors)
    best = draws >= draws.max(axis=1, keepdims=True) - 1e-7 * np.abs(values).max()
    half_widths = np.linalg.norm(root[:, None] - root, axis=2) * stdtrit(dof, (1 + confidence) / 2)
    chances = np.mean(best / best.sum(axis=1, keepdims=True), axis=0)
    return Ranking(tuple(chances.tolist()), tuple(map(tuple, half_widths.tolist())))


def _covariance(one: ErrorComponents, other: ErrorComponents) -> float:
    if not (one.samples and other.samples):
        return 0.0
    alike = np.array(list(map(_correlation_of_means, one.samples, other.samples)))
    by_episode = float(alike @ (_shares(one.samples) * _shares(other.samples)))
    by_member = (
        0.0
        if one.members is None or other.members is None
        else _correlation_of_means(one.members, other.members)
    )
    shared = _SHARED * by_member * one.of_members * other.of_members
    return float(by_episode * one.of_rollouts * other.of_rollouts + shared)


def _shares(samples: tuple[Array, ...]) -> Array:
    """Return the standard error of each mean, over that of their sum."""
    errors = np.array([each.std() / np.sqrt(len(each)) for each in samples])
    return errors / (np.linalg.norm(errors) or 1.0)


def _correlation_of_means(one: Array, other: Array) -> float:
    """Return the correlation of two samples' means. They are paired for as long as both last."""
    paired = min(len(one), len(other))
    return _correlation(one[:paired], other[:paired]) * paired / np.sqrt(len(one) * len(other))


def _correlation(one: Array, other: Array) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else 0.0
