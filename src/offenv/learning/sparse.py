"""Forward stepwise regression (orthogonal least squares), with the number of terms chosen by grouped CV.

It works on each group's Gram matrix, so every fold and ensemble member is a weighted sum of those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.learning.folds import MEMBERS, Split
from offenv.learning.significance import clearly_better

_MOST_TERMS = 40
_RIDGE = 1e-6
_DENSE_RIDGES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
_ENTRY_PRICE = 2.0  # in chi-squared, as in Akaike's criterion


@dataclass(frozen=True, eq=False)
class SparseFit:
    """The coefficients of a linear regression, which are zero for features that were not selected."""

    overall: Array  # (features,)
    members: Array  # (members, features), one for each half-sample
    cross_fitted: Array  # (members, features), each without its own member fold
    by_controller_fold: Array  # (folds, features), each without that fold of controllers


def group_grams(features: Array, target: Array, split: Split) -> Array:
    """Return each group's Gram matrix, `(groups, features + 1, features + 1)`, with the target last."""
    grams = np.empty((split.groups, features.shape[1] + 1, features.shape[1] + 1))
    for group in range(split.groups):
        rows = np.flatnonzero(split.group == group)
        block = np.column_stack([features[rows], target[rows]]).astype(np.float64)
        grams[group] = block.T @ block
    return grams


def fit_sparse(
    grams: Array, rows: int, selection_penalty: Array, split: Split, may_be_dense: bool = False
) -> SparseFit:
    """Select and fit features, for all the data, for each member, and for cross-fitting.

    `selection_penalty` is the extra chi-squared that each feature must explain to be preferred. With
    `may_be_dense`, ridge regression on all features replaces the result if it is clearly better.
    """

    def path(pool: _Pool, terms: int) -> Array:
        return _greedy_path(pool.gram, rows * pool.share, selection_penalty, terms)

    pools, most = _Pools(grams, split), min(_MOST_TERMS, len(selection_penalty), rows // 10)
    losses = pools.held_out_losses(lambda pool: path(pool, most))
    terms = _fewest_terms(losses)
    if may_be_dense and terms and (dense := _fit_dense(pools, losses[terms])) is not None:
        return dense
    overall = path(pools.whole, terms)[-1]
    return SparseFit(
        overall,
        members=np.array([_refit(half.gram, overall != 0) for half in pools.half_samples]),
        cross_fitted=np.array([path(pool, terms)[-1] for pool in pools.without_member]),
        by_controller_fold=np.array([path(pool, terms)[-1] for pool in pools.without_fold]),
    )


class _Pool(NamedTuple):
    gram: Array
    share: float  # of the groups


class _Pools:
    """Every weighted sum of the groups' grams that a fit needs, from one pass over them."""

    def __init__(self, grams: Array, split: Split) -> None:
        self._grams, self._held_out = (
            grams,
            split.controller_fold == np.unique(split.controller_fold)[:, None],
        )
        others = split.member_fold != np.arange(MEMBERS)[:, None]
        weights = np.vstack([np.ones(split.groups), split.member_weights, others, ~self._held_out])
        self.whole, *rest = map(_Pool, np.tensordot(weights, grams, 1), weights.mean(axis=1))
        self.half_samples, self.without_member = rest[:MEMBERS], rest[MEMBERS : 2 * MEMBERS]
        self.without_fold = rest[2 * MEMBERS :]

    def held_out_losses(self, fit: Callable[[_Pool], Array]) -> Array:
        """Return squared errors, `(candidates, groups)`, of what `fit` finds without each fold."""
        by_group = {}
        for pool, held_out in zip(self.without_fold, self._held_out, strict=True):
            coefficients = fit(pool)
            errors = np.column_stack([coefficients, -np.ones(len(coefficients))])
            used = np.flatnonzero(errors.any(axis=0))
            errors = errors[:, used]
            for group in np.flatnonzero(held_out):
                gram = self._grams[group]
                gram = gram if len(used) == len(gram) else gram[used][:, used]
                by_group[group] = np.sum((errors @ gram) * errors, axis=1)
        return np.column_stack([by_group[group] for group in sorted(by_group)])


def _fit_dense(pools: _Pools, incumbent: Array) -> SparseFit | None:
    """Fit ridge regression on every feature, if that clearly beats the sparse fit's held-out losses.

    A response spread over many lags has no few terms that a greedy search could find.
    """
    # Sized on all groups, so that a feature which varies in only one is still held in without it.
    penalty = np.diag(np.diagonal(pools.whole.gram)[:-1] + 1e-12)

    def fitted(pool: _Pool, ridges: Sequence[float]) -> Array:
        return np.array(
            [np.linalg.solve(pool.gram[:-1, :-1] + r * penalty, pool.gram[:-1, -1]) for r in ridges]
        )

    losses = pools.held_out_losses(lambda pool: fitted(pool, _DENSE_RIDGES))
    best = int(np.argmin(losses.sum(axis=1)))
    if not clearly_better(losses[best], incumbent):
        return None
    ridge = [_DENSE_RIDGES[best]]
    return SparseFit(
        fitted(pools.whole, ridge)[0],
        members=np.concatenate([fitted(half, ridge) for half in pools.half_samples]),
        cross_fitted=np.concatenate([fitted(pool, ridge) for pool in pools.without_member]),
        by_controller_fold=np.concatenate([fitted(pool, ridge) for pool in pools.without_fold]),
    )


def _refit(gram: Array, used: Array) -> Array:
    coefficients, columns = np.zeros(len(used)), np.flatnonzero(used)
    square = gram[np.ix_(columns, columns)]
    coefficients[used] = np.linalg.solve(square + _RIDGE * np.diag(np.diag(square)), gram[columns, -1])
    return coefficients


def _fewest_terms(losses: Array) -> int:
    """Choose the number of terms by the one-standard-error rule; zero unless that clearly beats no terms."""
    excess = losses - losses[np.argmin(losses.sum(axis=1))]
    standard_error = excess.std(axis=1) * np.sqrt(losses.shape[1]) + 1e-7 * losses[0].sum()
    terms = int(np.argmax(excess.sum(axis=1) <= standard_error))
    return next((k for k in range(terms, 0, -1) if clearly_better(losses[k], losses[0])), 0)


def _greedy_path(gram: Array, rows: float, selection_penalty: Array, terms: int) -> Array:
    """Return the coefficients with 0, 1, ..., `terms` features, by a pivoted Cholesky factorisation."""
    width = len(selection_penalty)
    size = np.diag(gram)[:width]
    left, overlap, unexplained = size * (1 + _RIDGE), gram[:width, width].copy(), gram[width, width]
    factor, basis = np.zeros((terms, width)), np.zeros((terms, width))
    path, smallest = np.zeros((terms + 1, width)), 10 * _RIDGE * size + 1e-12 * size.max()
    for k in range(terms):
        usable = left > smallest
        gain = overlap**2 / np.where(usable, left, np.inf)
        variance = max(unexplained - gain.max(), 0) / max(rows, 1)
        merit = np.where(usable, gain - (_ENTRY_PRICE + selection_penalty) * variance, 0)
        best = int(np.argmax(merit))
        if merit[best] <= 0:
            path[k + 1 :] = path[k]
            break
        norm = np.sqrt(left[best])
        factor[k] = (gram[best, :width] - factor[:k, best] @ factor[:k]) / norm
        basis[k] = factor[:k, best] @ basis[:k] / -norm
        basis[k, best] += 1 / norm
        along = overlap[best] / norm
        path[k + 1] = path[k] + along * basis[k]
        overlap -= along * factor[k]
        unexplained -= along**2
        left = left - factor[k] ** 2
        left[best] = 0
    return path


def least_squares(features: Array, targets: Array, ridge: float = _RIDGE) -> Array:
    """Return least-squares coefficients, with a ridge relative to each feature's own size."""
    features = features.astype(np.float64, copy=False)
    gram = features.T @ features
    penalty = np.diag(ridge * np.diag(gram) + 1e-12 * np.trace(gram) / len(gram) + 1e-300)
    return np.linalg.solve(gram + penalty, features.T @ targets)
