"""The ratio of two densities from samples of both, by logistic regression."""

from collections.abc import Callable

import numpy as np

from offenv.core.arrays import Array
from offenv.learning.losses import logistic
from offenv.learning.scaling import Scaling
from offenv.learning.training import train

FOLDS = 3
_STEPS = 600
_BLUR = 0.1  # in standard deviations
_FARTHEST = 8.0


def fit_log_ratio(
    top: Array, top_folds: Array, bottom: Array, bottom_folds: Array, rng: np.random.Generator
) -> Callable[[Array], Array]:
    """log(density of `top` / density of `bottom`), as a function of `(rows, width)` points.

    Each row belongs to a fold in `range(FOLDS)`, and rows that depend on each other must share one:
    every network stops on a fold that it never saw, so it cannot gain by memorising.
    """
    inputs = np.concatenate([top, bottom], dtype=np.float32)
    scaling = Scaling.of(inputs)

    def scaled(points: Array) -> Array:
        return np.clip(scaling(points), -_FARTHEST, _FARTHEST)

    # A sample that lies on a surface has no density. Blurring both gives it one, and a finite ratio.
    inputs = scaled(inputs) + _BLUR * rng.standard_normal(inputs.shape, np.float32)
    is_top = np.arange(len(inputs)) < len(top)
    folds = np.concatenate([top_folds, bottom_folds])
    weights = (folds != np.arange(FOLDS)[:, None]).astype(np.float64)
    for side in (is_top, ~is_top):
        weights[:, side] /= np.maximum(weights[:, side].sum(axis=1, keepdims=True), 1)
    networks = train(
        logistic, inputs, is_top[:, None], weights, rng, steps=_STEPS, hidden=48, label="Weighing the logs"
    )
    return lambda points: networks.predict_mean(scaled(points))[:, 0].astype(np.float64)
