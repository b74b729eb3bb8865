"""The flow equation for functions that are linear in some features: dense ones, or a sparse table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from offenv.core.arrays import Array
from offenv.estimators.beta_dice.solver import gram
from offenv.estimators.flow.steps import Points, Steps

Matrix = Any  # a NumPy array, or a SciPy sparse array
Basis = Callable[[Points], Matrix]

_THINNEST = 1e-6  # of the largest direction's variance; less is rounding in single precision
_RIDGE = 100.0  # in effective rows
_REFINEMENTS = 2


@dataclass(frozen=True, eq=False)
class Design:
    """Features phi, turned so that E[phi phi^T] is the identity."""

    steps: Steps
    now: Matrix  # (entries, features)
    onward: Matrix  # carry E[phi(following)]
    inflow: Array  # E phi(starts) / mass
    simulated: Matrix
    spectrum: Array  # each feature's mean square before the turn: how much a kernel cares for it

    @classmethod
    def of(cls, steps: Steps, basis: Basis) -> "Design":
        now = basis(steps.now)
        square = cross(steps.share, now)
        if sparse.issparse(now):
            spectrum = square.diagonal()
            turn = sparse.diags_array(spectrum**-0.5)
        else:
            spectrum, axes = np.linalg.eigh(square)
            kept = spectrum > _THINNEST * spectrum[-1]
            spectrum, turn = spectrum[kept], (axes[:, kept] / np.sqrt(spectrum[kept])).astype(np.float32)
        onward = scaled_rows(steps.carry / len(steps.following), sum(map(basis, steps.following)))
        inflow = basis(steps.starts).mean(axis=0) @ turn / steps.mass
        return cls(steps, now @ turn, onward @ turn, inflow, basis(steps.simulated) @ turn, spectrum)

    @property
    def ridge(self) -> float:
        """Flow balances to within 1 / mass of itself, so only a ridge far below its square leaves it be."""
        return min(_RIDGE / self.steps.effective_rows, 1.0) / self.steps.mass**2

    @cached_property
    def flow(self) -> Matrix:
        """E[(phi - carry phi') phi^T]"""
        return cross(self.steps.share, self.now - self.onward, self.now)

    def unmet(self, weights: Array) -> Array:
        """What each feature's flow equation misses by."""
        mass = self.steps.share * weights
        return total(mass, self.now) - total(mass, self.onward) - self.inflow

    def rewards(self, readout: str) -> Array:
        """E[phi r]"""
        if readout == "logged":
            return total(self.steps.share * self.steps.reward, self.now)
        return total(self.steps.simulated_reward, self.simulated) / len(self.steps.simulated_reward)

    def solve_weights(self, importance: Array | float = 1.0) -> Array:
        """The alpha for which w = 1 + phi . alpha leaves the least sum of `importance` times unmet^2."""
        return self._least_squares(self.flow, -self.unmet(np.ones(len(self.steps.share))), importance)

    def solve_values(self, rewards: Array, importance: Array | float = 1.0) -> Array:
        """The zeta for which q = phi . zeta best meets E[phi (q - carry q')] = `rewards`."""
        return self._least_squares(self.flow.T, rewards, importance)

    def bellman_errors(self, zeta: Array) -> Array:
        return self.steps.reward + apply(self.onward, zeta) - apply(self.now, zeta)

    def _least_squares(self, matrix: Matrix, wanted: Array, importance: Array | float) -> Array:
        importance = np.broadcast_to(importance / np.median(importance), wanted.shape)
        weighted = scaled_rows(importance, matrix).T
        normal, solution = plus_diagonal(weighted @ matrix, self.ridge), np.zeros(matrix.shape[1])
        # Solving again for what is left undoes the ridge's bias wherever the equations are firm.
        for _ in range(_REFINEMENTS):
            solution += solve(normal, weighted @ (wanted - matrix @ solution))
        return solution


def cross(weights: Array, left: Matrix, right: Matrix | None = None) -> Matrix:
    """sum_i weights_i left_i right_i^T, where `right` is `left` unless given."""
    if sparse.issparse(left):
        return scaled_rows(weights, left).T @ (left if right is None else right)
    return gram(weights, left, right)


def scaled_rows(factors: Array, matrix: Matrix) -> Matrix:
    if sparse.issparse(matrix):
        return sparse.diags_array(factors) @ matrix
    return factors[:, None].astype(matrix.dtype) * matrix


def apply(matrix: Matrix, coefficients: Array) -> Array:
    return (matrix @ coefficients.astype(matrix.dtype)).astype(np.float64)


def total(weights: Array, matrix: Matrix) -> Array:
    return cross(weights, matrix, np.ones((len(weights), 1), matrix.dtype))[:, 0]


def plus_diagonal(matrix: Matrix, diagonal: Array | float) -> Matrix:
    diagonal = np.broadcast_to(diagonal, matrix.shape[0])
    return matrix + (sparse.diags_array(diagonal) if sparse.issparse(matrix) else np.diag(diagonal))


def solve(matrix: Matrix, right: Array) -> Array:
    return np.asarray(
        spsolve(matrix.tocsc(), right) if sparse.issparse(matrix) else np.linalg.solve(matrix, right)
    )
