"""A model of heteroscedastic noise: how the size of an error depends on where it is made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from offenv.core.arrays import Array
from offenv.learning.folds import Split
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import fit_sparse, group_grams
from offenv.storage.archive import stored

_RIDGE = 1e-3  # keeps the fit finite where errors are exactly zero
_WIDEST_RATIO = 10.0  # of an error's size to the usual one; more is not believed, from the data or the model


@stored("noise_scale", "scaling", "coefficients", "low", "high")
@dataclass(frozen=True, eq=False)
class NoiseScale:
    """A gamma regression: log E|error| is linear in the features and in the logarithms of their sizes."""

    scaling: Scaling
    coefficients: Array  # (2 * features + 1, outputs)
    low: Array
    high: Array

    @classmethod
    def fit(cls, features: Array, errors: Array, split: Split) -> "NoiseScale":
        scaling = Scaling.of(features)
        terms = _terms(scaling(features))
        centre = np.append(0, terms[:, 1:].mean(axis=0))
        centred = terms - centre
        coefficients = np.zeros((terms.shape[1], errors.shape[1]))
        for column, size in enumerate(np.abs(errors).T):
            if not size.any():
                continue
            size = size / size.mean()
            grams = group_grams(centred, np.minimum(size, _WIDEST_RATIO) - 1, split)
            used = fit_sparse(grams, len(size), np.zeros(len(centre)), split).overall != 0
            if used.any():
                used[0] = True
                coefficients[used, column] = _gamma_regression(centred[:, used], size)
        coefficients[0] -= centre @ coefficients
        low, high = np.quantile(terms @ coefficients, [0.01, 0.998], axis=0)
        limit = np.log(_WIDEST_RATIO)
        return cls(scaling, coefficients, np.maximum(low, -limit), np.minimum(high, limit))

    def __call__(self, features: Array) -> Array:
        """Return the size of each output's error, relative to its usual size."""
        if not self.coefficients.any():
            return np.ones((len(features), len(self.low)))
        used, scaling, coefficients = self._used
        return np.exp(np.clip(_terms(scaling(features[:, used])) @ coefficients, self.low, self.high))

    @cached_property
    def _used(self) -> tuple[Array, Scaling, Array]:
        """The features that have a coefficient, with their scaling and coefficients."""
        used = np.asarray(self.coefficients[1:].any(axis=1).reshape(2, -1).any(axis=0))
        scaling = Scaling(self.scaling.mean[used], self.scaling.std[used])
        return used, scaling, self.coefficients[np.concatenate([[True], used, used])]


def _terms(scaled: Array) -> Array:
    scaled = np.clip(scaled, -6, 6)
    return np.concatenate(
        [np.ones((len(scaled), 1), scaled.dtype), scaled, np.log(np.abs(scaled) + 0.3)], axis=1
    )


def _gamma_regression(terms: Array, size: Array) -> Array:
    """Minimise the gamma deviance, made linear past `_WIDEST_RATIO` so that no wild error steers it."""
    terms, log_size = terms.astype(np.float64), np.log(np.maximum(size, 1e-12))

    def deviance(coefficients: Array) -> tuple[float, Array]:
        log_ratio = log_size - terms @ coefficients
        capped = np.minimum(log_ratio, np.log(_WIDEST_RATIO))
        loss = np.exp(capped) * (1 + log_ratio - capped) - log_ratio
        gradient = (1 - np.exp(capped)) @ terms / len(size)
        return float(loss.mean() + _RIDGE * coefficients @ coefficients), gradient + 2 * _RIDGE * coefficients

    return minimize(deviance, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x
