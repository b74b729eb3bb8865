"""The ratio of two densities from samples of both."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.learning.folds import training_weights
from offenv.learning.losses import logistic
from offenv.learning.scaling import Scaling
from offenv.learning.training import train

FOLDS = 3
_STEPS = 600
_BLUR = 0.1  # in standard deviations
_FARTHEST = 8.0
TANH_CAP = 10.0


# Last layers that give the ratio's logarithm, in NumPy or JAX. Both give a ratio of 1 at an output of 0.
def _capped(outputs: Any, library: Any) -> Any:
    """A tanh, scaled to run from 0 to `TANH_CAP`."""
    return np.log(TANH_CAP) - library.logaddexp(0, np.log(TANH_CAP - 1) - 2 * outputs)


def _squared(outputs: Any, library: Any) -> Any:
    return library.log((1 + outputs) ** 2 + 1e-4)


def _variational(layer: Callable[[Any, Any], Any], outputs: Any, is_top: Any) -> Any:
    """Minus (E_top ln f - E_bottom f), whose optimum f is the ratio: Eq. 2 of the beta-DICE paper."""
    library = outputs.__array_namespace__()
    log_ratio = layer(outputs, library)
    return library.mean((1 - is_top) * library.exp(log_ratio) - is_top * log_ratio, axis=-1)


_LAYERS = {"tanh": _capped, "squared": _squared}
_LOSSES = {"logistic": logistic} | {form: partial(_variational, layer) for form, layer in _LAYERS.items()}


def fit_log_ratio(
    top: Array, top_folds: Array, bottom: Array, bottom_folds: Array, rng: np.random.Generator, form: str
) -> Callable[[Array], Array]:
    """log(density of `top` / density of `bottom`), as a function of `(rows, width)` points.

    Each row belongs to a fold in `range(FOLDS)`, and rows that depend on each other must share one:
    every network stops on a fold that it never saw, so it cannot gain by memorising. `form` is "logistic"
    for logistic regression, or names the last layer under the variational objective.
    """
    inputs = np.concatenate([top, bottom], dtype=np.float32)
    scaling = Scaling.of(inputs)

    def scaled(points: Array) -> Array:
        return np.clip(scaling(points), -_FARTHEST, _FARTHEST)

    # A sample that lies on a surface has no density. Blurring both gives it one, and a finite ratio.
    inputs = scaled(inputs) + _BLUR * rng.standard_normal(inputs.shape, np.float32)
    is_top = np.arange(len(inputs)) < len(top)
    folds = np.concatenate([top_folds, bottom_folds])
    weights = training_weights(folds, FOLDS)
    for side in (is_top, ~is_top):
        weights[:, side] /= np.maximum(weights[:, side].sum(axis=1, keepdims=True), 1)
    networks = train(
        _LOSSES[form],
        inputs,
        is_top[:, None],
        weights,
        rng,
        steps=_STEPS,
        hidden=48,
        label="Weighing the logs",
    )
    layer = _LAYERS.get(form, lambda outputs, _: outputs)

    def log_ratio(points: Array) -> Array:
        return layer(networks.predict_all(scaled(points))[..., 0], np).mean(axis=0).astype(np.float64)

    return log_ratio
