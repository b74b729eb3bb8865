"""The weights nearest to beta that obey the flow equation."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from offenv.core.arrays import Array

_ROWS_AT_ONCE = 4096
_LARGEST_EXPONENT = 60.0
_HALVINGS = 30


@dataclass(frozen=True, eq=False)
class Solution:
    weights: Array  # omega = beta * w, with w = exp(c . flows)
    converged: bool


def solve(
    beta: Array,
    flows: Array,
    inflow: Array,
    slack: Array,
    *,
    tolerance: float = 1e-9,
    steps: int = 50,
) -> Solution:
    """Minimise KL(omega | beta) + sum_j (omega @ flows - inflow)_j^2 / (2 slack_j), by Newton on the dual.

    `beta` is `(rows,)`, `flows` is `(rows, equations)`, and `inflow` and `slack` are `(equations,)`.
    A slack of 0 holds its equation exactly. The dual is to minimise, over c,

        sum_i beta_i exp(c . flows_i) - c . inflow + sum_j slack_j c_j^2 / 2.

    It has converged when a full step would gain less than `tolerance` times the total of `beta`.
    """

    def weights_at(exponent: Array) -> Array:
        return beta * np.exp(np.minimum(exponent, _LARGEST_EXPONENT))

    def dual(c: Array, exponent: Array) -> float:
        return float(weights_at(exponent).sum() - c @ inflow + slack @ c**2 / 2)

    c, exponent = np.zeros(len(inflow)), np.zeros(len(beta))
    for _ in range(steps):
        omega = weights_at(exponent)
        gradient = total(omega, flows) - inflow + slack * c
        step = -solve_positive(gram(omega, flows) + np.diag(slack), gradient)
        gain, move, before = -gradient @ step, apply(flows, step), dual(c, exponent)
        for size in 0.5 ** np.arange(_HALVINGS):
            if dual(c + size * step, exponent + size * move) <= before - 0.1 * size * gain:
                c, exponent = c + size * step, exponent + size * move
                break
        else:
            return Solution(omega, bool(gain <= tolerance * beta.sum()))
        if gain <= tolerance * beta.sum():
            return Solution(weights_at(exponent), True)
    return Solution(weights_at(exponent), False)


# The large matrices may be float32, for speed. Sums over their rows are carried in float64.


def apply(matrix: Array, vector: Array) -> Array:
    return (matrix @ vector.astype(matrix.dtype)).astype(np.float64)


def total(weights: Array, matrix: Array) -> Array:
    """sum_i weights_i matrix_i"""
    result = np.zeros(matrix.shape[1])
    for rows in _pieces(len(weights)):
        result += _like(matrix, weights[rows]) @ matrix[rows]
    return result


def gram(weights: Array, left: Array, right: Array | None = None) -> Array:
    """sum_i weights_i left_i right_i^T, where `right` is `left` unless given."""
    result = np.zeros((left.shape[1], (left if right is None else right).shape[1]))
    for rows in _pieces(len(weights)):
        if right is None:
            half = np.sqrt(_like(left, weights[rows]))[:, None] * left[rows]
            result += half.T @ half
        else:
            result += (_like(left, weights[rows])[:, None] * left[rows]).T @ right[rows]
    return result


def solve_positive(matrix: Array, right: Array) -> Array:
    """Solve with a positive semi-definite matrix, adding the least to its diagonal that lets it factor."""
    diagonal = np.maximum(np.diag(matrix), 1e-12)
    for jitter in 10.0 ** np.arange(-11, 1):
        try:
            return cho_solve(cho_factor(matrix + np.diag(jitter * diagonal)), right)
        except np.linalg.LinAlgError:
            continue
    return (right.T / diagonal).T


def _pieces(rows: int) -> list[slice]:
    return [slice(first, first + _ROWS_AT_ONCE) for first in range(0, rows, _ROWS_AT_ONCE)]


def _like(matrix: Array, weights: Array) -> Array:
    # Products of vanishing weights are subnormal numbers, which slow a processor a hundredfold.
    return np.where(np.abs(weights) > 1e-16, weights, 0).astype(matrix.dtype)
