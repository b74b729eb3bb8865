"""What a comparison says of the policies before any real trial, as arrays."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from offenv.core.arrays import Array
from offenv.core.comparison import Comparison
from offenv.core.results import Estimate

Range = tuple[float, float]

_CLIPPED = 0.98  # one side of an interval is under this share of the other only if a limit cut it
_SMALLEST_ERROR = 1e-3  # as a share of the span of the predicted returns; an interval may have no width


@dataclass(frozen=True, eq=False)
class Prior:
    """In the comparison's order."""

    values: Array
    errors: Array  # standard errors
    correlation: Array  # of those errors
    supported: Array
    scatter: Array  # the standard deviation of single returns; NaN if the comparison does not say
    span: Range  # of every return that it speaks of
    limits: Range  # of the possible returns; infinite if it shows none

    @classmethod
    def of(cls, comparison: Comparison) -> "Prior":
        estimates = list(comparison.values())
        score = NormalDist().inv_cdf((1 + estimates[0].confidence) / 2)
        values = np.array([each.value for each in estimates], float)
        below, above = np.abs(np.array([each.interval for each in estimates]) - values[:, None]).T
        reach = np.maximum(below, above)
        supported = np.array([each.verdict != "unsupported" for each in estimates])
        correlation = _correlation(reach, half_widths(comparison), supported)

        returns = [x for each in estimates for x in (*each.interval, *_single_returns(each))]
        low, high = min(returns), max(returns)
        cut_below = (below < _CLIPPED * above) & np.isclose(values - below, low, 1e-9, 1e-12)
        cut_above = (above < _CLIPPED * below) & np.isclose(values + above, high, 1e-9, 1e-12)
        limits = low if cut_below.any() else -math.inf, high if cut_above.any() else math.inf
        returns += [x for each in estimates for x in (each.sim_value, each.logs_value)]
        span = max(min(returns), limits[0]), min(max(returns), limits[1])

        # A policy that the logs cannot judge may be as good as the best, or as bad as the worst.
        reach = np.where(supported, reach, np.maximum(reach, np.ptp(values)))
        width = float(np.median(np.abs(values - span[0]) + np.abs(values - span[1])))
        least = _SMALLEST_ERROR * (width or float(np.abs(values).max()) or 1.0)
        errors = np.where(reach > 0, reach / score, least)
        return cls(
            values, errors, correlation, supported, np.array([*map(_scatter, estimates)]), span, limits
        )


def half_widths(comparison: Comparison) -> Array:
    """Return those of the intervals for each pair's difference."""
    return np.array(comparison._ranking.half_widths, float).reshape(len(comparison), len(comparison))


def _correlation(reach: Array, apart: Array, supported: Array) -> Array:
    """Undo var(a - b) = var(a) + var(b) - 2 cov(a, b), and mend what does not fit together."""
    linked = supported & (reach > 0)
    safe = np.where(linked, reach, 1.0)
    found = (safe[:, None] ** 2 + safe**2 - apart**2) / (2 * np.outer(safe, safe))
    found = np.clip(found, -1, 1) * np.outer(linked, linked)
    np.fill_diagonal(found, 1)
    variances, axes = np.linalg.eigh(found)
    root = axes * np.sqrt(np.maximum(variances, 0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return root @ root.T


def _single_returns(estimate: Estimate) -> list[float]:
    return [*(estimate.quantiles or {}).values(), *estimate.own_returns]


def _scatter(estimate: Estimate) -> float:
    found = [float(np.std(estimate.own_returns, ddof=1))] if len(estimate.own_returns) > 1 else []
    if estimate.quantiles and estimate.verdict != "unsupported":
        levels, returns = zip(*sorted(estimate.quantiles.items()), strict=True)
        found.append(float(np.interp(np.linspace(0.005, 0.995, 100), levels, returns).std()))
    return max(found, default=math.nan)
