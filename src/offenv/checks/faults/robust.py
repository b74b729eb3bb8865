"""Scales and regressions that a few wild rows do not move."""

from collections.abc import Callable

import numpy as np

from offenv.core.arrays import Array
from offenv.learning.sparse import least_squares

_NORMAL = {0.5: 0.674, 0.75: 1.150, 0.9: 1.645, 0.99: 2.576}  # quantiles of |z|
_ROUNDS = 4
_FULL_WEIGHT = 3.0  # standard deviations, up to which a row is not weighted down
_MOST_ROWS = 8000  # in one fit; a linear model gains nothing from more
_CHUNK = 20_000  # rows whose features are in memory at once
_RIDGE = 1e-6
_FINEST = 0.02  # of a target's own size: an exact fit must not make every other row an outlier


def spread(values: Array, share: float = 0.9) -> Array:
    """Return each column's standard deviation about zero, as one quantile of its magnitude implies it."""
    return np.quantile(np.abs(values), share, axis=0) / _NORMAL[share]


def size(values: Array) -> Array:
    """Return each column's root mean square, with the largest hundredth cut down to the rest."""
    magnitude = np.abs(values)
    return np.sqrt(np.mean(np.minimum(magnitude, np.quantile(magnitude, 0.99, axis=0)) ** 2, axis=0))


def positive(scale: Array) -> Array:
    """Make a scale safe to divide by: whatever is measured against a zero becomes zero."""
    return np.where(scale > 0, scale, np.inf)


def evenly(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


class Regression:
    """Linear regression by iteratively reweighted least squares. A row's worst column sets its weight."""

    def __init__(self, features_of: Callable[[Array], Array], targets: Array, rows: Array) -> None:
        """`features_of` takes row numbers, and `rows` is a mask of those to fit."""
        chosen = evenly(np.flatnonzero(rows), _MOST_ROWS)
        features, targets = features_of(chosen), targets[chosen]
        self.bounds, self.deviation = (features.min(axis=0), features.max(axis=0)), features.std(axis=0)
        mean, deviation = features.mean(axis=0), self.deviation
        scale = positive(np.where(deviation > 1e-9 * np.abs(mean), deviation, 0))
        design = np.column_stack([(features - mean) / scale, np.ones(len(features))])
        errors = targets - np.median(targets, axis=0)
        floor, fitted = _FINEST * size(errors), np.zeros((design.shape[1], targets.shape[1]))
        for _ in range(_ROUNDS):
            worst = np.max(np.abs(errors) / positive(spread(errors, 0.75) + floor), axis=1)
            limit = max(_FULL_WEIGHT, float(np.quantile(worst, 0.75)))
            root = (limit / np.maximum(worst, limit))[:, None] ** 2
            fitted = least_squares(design * root, targets * root, _RIDGE)
            errors = targets - design @ fitted
        self.slopes = fitted[:-1] / scale[:, None]
        self._intercept = fitted[-1] - mean @ self.slopes

    def __call__(self, features_of: Callable[[Array], Array], rows: Array) -> Array:
        """Predict the rows with these numbers."""
        chunks = np.array_split(rows, len(rows) // _CHUNK + 1)
        return np.concatenate([features_of(each) @ self.slopes for each in chunks]) + self._intercept
