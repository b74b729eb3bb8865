"""A model of heteroscedastic noise: how the size of an error depends on where it is made."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.learning.folds import Split
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import fit_sparse, group_grams, least_squares
from offenv.storage.archive import stored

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
        used = self.coefficients[1:].any(axis=1).reshape(2, -1).any(axis=0)
        scaled = Scaling(self.scaling.mean[used], self.scaling.std[used])(features[:, used])
        logarithm = _terms(scaled) @ self.coefficients[np.concatenate([[True], used, used])]
        return np.exp(np.clip(logarithm, self.low, self.high))


def _terms(scaled: Array) -> Array:
    scaled = np.clip(scaled, -6, 6)
    return np.concatenate(
        [np.ones((len(scaled), 1), scaled.dtype), scaled, np.log(np.abs(scaled) + 0.3)], axis=1
    )


def _gamma_regression(terms: Array, size: Array) -> Array:
    coefficients = np.zeros(terms.shape[1])
    for _ in range(8):  # Fisher scoring; the cap keeps one wild error from steering it
        ratio = np.minimum(size * np.exp(-np.clip(terms @ coefficients, -5, 5)), _WIDEST_RATIO)
        coefficients += 0.7 * least_squares(terms, ratio - 1, ridge=1e-3)
    return coefficients
