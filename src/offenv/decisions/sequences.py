"""Confidence sequences: intervals from real returns alone, which hold at every number of episodes at once.

Each keeps the means that a test martingale has not rejected. By Ville's inequality, a martingale that starts
at 1 ever reaches 1 / alpha with a chance of at most alpha. So no rule for stopping can spoil them.
"""

import math

import numpy as np

from offenv.core.arrays import Array
from offenv.decisions.prior import Range

_STAKES = np.array(
    [0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999]
)  # the shares of their wealth that bettors risk
_PRECISION = 0.1  # of the normal mixture over the mean's distance, in standard deviations
_GRID = np.linspace(0, 1, 17)


def confidence_sequence(returns: Array, alpha: float, limits: Range, span: Range) -> Range:
    """Return an interval for the expectation of independent returns. Its ends may be infinite.

    With finite `limits`, it holds for any distribution within them. Otherwise it holds for any within `span`,
    and also for any normal distribution.
    """
    if not len(returns):
        return limits
    if math.isfinite(limits[1] - limits[0]):
        return _bounded(returns, alpha, *limits)
    seen = min(span[0], returns.min()), max(span[1], returns.max())
    ends = (*_bounded(returns, alpha, *range_assumed(limits, seen)), *_normal(returns, alpha))
    return max(min(ends), limits[0]), min(max(ends), limits[1])


def range_assumed(limits: Range, span: Range) -> Range:
    """Return the limits, with the span in place of any that is infinite."""
    low, high = (limit if math.isfinite(limit) else end for limit, end in zip(limits, span, strict=True))
    return float(min(low, limits[1])), float(max(high, limits[0]))


def _bounded(returns: Array, alpha: float, low: float, high: float) -> Range:
    if low == high:
        return low, high
    shares = np.clip((returns - low) / (high - low), 0, 1)
    below, above = _lower_end(shares, alpha / 2), _lower_end(1 - shares, alpha / 2)
    return float(low + (high - low) * below), float(high - (high - low) * above)


def _lower_end(shares: Array, alpha: float) -> float:
    """Return the highest mean m at which betting on shares above m has multiplied the stakes by 1 / alpha."""
    low, high = 0.0, float(shares.mean())
    for _ in range(4 if high else 0):
        means = low + (high - low) * _GRID
        odds = shares / means[1:-1, None, None] - 1
        wealth = np.logaddexp.reduce(np.log1p(_STAKES[:, None] * odds).sum(axis=2), axis=1)
        rejected = int(np.sum(wealth >= math.log(len(_STAKES) / alpha)))  # wealth falls as m rises
        low, high = means[rejected], means[rejected + 1]
    return float(low)


def _normal(returns: Array, alpha: float) -> Range:
    """Invert the sequential t-test's Bayes factor, which is a martingale whatever the variance."""
    count, mean = len(returns), float(returns.mean())
    total = count + _PRECISION
    level = (alpha**2 * _PRECISION / total) ** (1 / count)
    if level * total <= _PRECISION:
        return -math.inf, math.inf
    reach = math.sqrt(returns.var() * total * (1 - level) / (level * total - _PRECISION))
    return mean - reach, mean + reach
