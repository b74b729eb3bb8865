"""Linear regression that adds one feature at a time, for as long as held-out rows approve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.learning.folds import MEMBERS, Split, clearly_better

_MOST_TERMS = 40
_RIDGE = 1e-6
_DENSE_RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_ENTRY_PRICE = 2.0  # in chi-squared, as in Akaike's criterion


@dataclass(frozen=True, eq=False)
class SparseFit:
    overall: Array  # (features,)
    members: Array  # (members, features), from the split's halves
    cross_fitted: Array  # (members, features), each without its own member fold


def unit_grams(features: Array, target: Array, split: Split) -> Array:
    """`(units, features + 1, features + 1)`: all that least squares needs to know, the target last."""
    grams = np.empty((split.units, features.shape[1] + 1, features.shape[1] + 1))
    for unit in range(split.units):
        rows = np.flatnonzero(split.unit == unit)
        block = np.column_stack([features[rows], target[rows]]).astype(np.float64)
        grams[unit] = block.T @ block
    return grams


def fit_sparse(
    grams: Array, rows: int, handicap: Array, split: Split, may_be_dense: bool = False
) -> SparseFit:
    """`handicap` is how much more chi-squared each feature must explain than a plain one to be preferred."""

    def path(weights: Array, terms: int) -> Array:
        return _greedy_path(np.tensordot(weights, grams, 1), rows * weights.mean(), handicap, terms)

    most = min(_MOST_TERMS, len(handicap), rows // 10)
    losses = np.empty((most + 1, split.units))
    for fold in np.unique(split.far_fold):
        held_out = split.far_fold == fold
        losses[:, held_out] = _losses(path(1.0 * ~held_out, most), grams[held_out])
    terms = _fewest_terms(losses)
    if may_be_dense and terms and (dense := _fit_dense(grams, split, losses[terms])) is not None:
        return dense
    overall = path(np.ones(split.units), terms)[-1]
    return SparseFit(
        overall,
        members=np.array([_refit(np.tensordot(half, grams, 1), overall != 0) for half in split.halves]),
        cross_fitted=np.array([path(1.0 * (split.member_fold != m), terms)[-1] for m in range(MEMBERS)]),
    )


def _fit_dense(grams: Array, split: Split, incumbent: Array) -> SparseFit | None:
    """Ridge regression on every feature, if that clearly beats the sparse fit's held-out losses.

    A response spread over many lags has no few terms that a greedy search could find.
    """
    # Sized on all units, so that a feature which varies in only one is still held in without it.
    penalty = np.diag(np.diagonal(grams.sum(axis=0))[:-1] + 1e-12)

    def fitted(weights: Array, ridges: Sequence[float]) -> Array:
        gram = np.tensordot(weights, grams, 1)
        return np.array([np.linalg.solve(gram[:-1, :-1] + r * penalty, gram[:-1, -1]) for r in ridges])

    losses = np.empty((len(_DENSE_RIDGES), split.units))
    for fold in np.unique(split.far_fold):
        held_out = split.far_fold == fold
        losses[:, held_out] = _losses(fitted(1.0 * ~held_out, _DENSE_RIDGES), grams[held_out])
    best = int(np.argmin(losses.sum(axis=1)))
    if not clearly_better(losses[best], incumbent):
        return None
    ridge = [_DENSE_RIDGES[best]]
    return SparseFit(
        fitted(np.ones(split.units), ridge)[0],
        members=np.concatenate([fitted(half, ridge) for half in split.halves]),
        cross_fitted=np.concatenate([fitted(1.0 * (split.member_fold != m), ridge) for m in range(MEMBERS)]),
    )


def _losses(coefficients: Array, grams: Array) -> Array:
    """Squared errors, `(candidates, units)`."""
    errors = np.column_stack([coefficients, -np.ones(len(coefficients))])
    return np.sum((errors @ grams) * errors, axis=-1).T


def _refit(gram: Array, used: Array) -> Array:
    coefficients, columns = np.zeros(len(used)), np.flatnonzero(used)
    square = gram[np.ix_(columns, columns)]
    coefficients[used] = np.linalg.solve(square + _RIDGE * np.diag(np.diag(square)), gram[columns, -1])
    return coefficients


def _fewest_terms(losses: Array) -> int:
    """The shortest path that is about as good as the best, or zero unless that clearly beats nothing."""
    excess = losses - losses[np.argmin(losses.sum(axis=1))]
    luck = excess.std(axis=1) * np.sqrt(losses.shape[1]) + 1e-7 * losses[0].sum()
    terms = int(np.argmax(excess.sum(axis=1) <= luck))
    return next((k for k in range(terms, 0, -1) if clearly_better(losses[k], losses[0])), 0)


def _greedy_path(gram: Array, rows: float, handicap: Array, terms: int) -> Array:
    """Coefficients with 0, 1, ..., `terms` features, by a Cholesky factorisation that picks its pivots."""
    width = len(handicap)
    size = np.diag(gram)[:width]
    left, overlap, unexplained = size * (1 + _RIDGE), gram[:width, width].copy(), gram[width, width]
    factor, basis = np.zeros((terms, width)), np.zeros((terms, width))
    path = np.zeros((terms + 1, width))
    for k in range(terms):
        usable = left > 10 * _RIDGE * size + 1e-12 * size.max()
        gain = overlap**2 / np.where(usable, left, np.inf)
        variance = max(unexplained - gain.max(), 0) / max(rows, 1)
        merit = np.where(usable, gain - (_ENTRY_PRICE + handicap) * variance, 0)
        best = int(np.argmax(merit))
        if merit[best] <= 0:
            path[k + 1 :] = path[k]
            break
        norm = np.sqrt(left[best])
        factor[k] = (gram[best, :width] - factor[:k, best] @ factor[:k]) / norm
        basis[k] = (np.eye(1, width, best)[0] - factor[:k, best] @ basis[:k]) / norm
        along = overlap[best] / norm
        path[k + 1] = path[k] + along * basis[k]
        overlap -= along * factor[k]
        unexplained -= along**2
        left = left - factor[k] ** 2
        left[best] = 0
    return path


def least_squares(features: Array, targets: Array, ridge: float = _RIDGE) -> Array:
    """Coefficients, with a ridge relative to each feature's own size."""
    features = features.astype(np.float64, copy=False)
    gram = features.T @ features
    penalty = np.diag(ridge * np.diag(gram) + 1e-12 * np.trace(gram) / len(gram) + 1e-300)
    return np.linalg.solve(gram + penalty, features.T @ targets)
