"""The critic q = theta . phi whose expected Bellman error is least."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from offenv.core.arrays import Array
from offenv.estimators.beta_dice.features import Features
from offenv.estimators.beta_dice.solver import apply, gram, solve_positive, total

# Ridges are per effective row, so they all fade as the logs grow.
_REGRESSION_RIDGE = 0.05
RIDGE = 3e-4
_TEST_RIDGES = (1.0, 10.0, 100.0)
_WORTH_WAVES = 0.01  # the share of held-out Bellman error that they must explain
_UNPENALISED = 1e-6


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums over entries, from which a regression on phi follows."""

    square: Array  # phi phi^T
    flow: Array  # phi (phi - gamma phi')^T
    reward: Array  # phi r

    @classmethod
    def of(cls, weights: Array, now: Array, onward: Array, reward: Array) -> "Moments":
        square = gram(weights, now)
        return cls(square, square - gram(weights, now, onward), total(weights * reward, now))

    def plus(self, other: "Moments", sign: int = 1) -> "Moments":
        return Moments(
            self.square + sign * other.square,
            self.flow + sign * other.flow,
            self.reward + sign * other.reward,
        )

    def only(self, columns: Array) -> "Moments":
        block = np.ix_(columns, columns)
        return Moments(self.square[block], self.flow[block], self.reward[columns])

    def expected_flow(self, penalty: Array) -> Array:
        """Regress phi - gamma phi' on phi. Return the matrix T for which its conditional mean is phi @ T.

        Weights that saw the logged s' itself could bend random dynamics back toward the simulator's.
        """
        return solve_positive(self.square + np.diag(_REGRESSION_RIDGE * penalty), self.flow)

    def critic(self, penalty: Array, ridges: tuple[float, ...] = (RIDGE,)) -> Array:
        """Return theta for each ridge, from regressing r on E[phi - gamma phi' | s, a, t]."""
        expected = self.expected_flow(penalty)
        normal, right = self.flow.T @ expected, expected.T @ self.reward
        return np.array([solve_positive(normal + np.diag(ridge * penalty), right) for ridge in ridges])


def penalties(features: Features, unit: float) -> Array:
    """Return each feature's ridge penalty. `unit` is the weight of one effective row."""
    return unit * np.where(features.counts_mass, _UNPENALISED, 1.0)


def needs_waves(
    features: Features, reward: Array, weights: Array, parts: list[Moments], penalty: Array
) -> bool:
    """Return whether the critic needs its Fourier and learnt features as well as the polynomial ones.

    It does if they predict the polynomial critic's Bellman errors on held-out folds. The size of those errors
    would not do as a test: with random dynamics it favours too smooth a critic.
    """
    whole, columns = reduce(Moments.plus, parts), np.flatnonzero(features.degree < 3)
    theta = np.zeros(len(penalty))
    theta[columns] = whole.only(columns).critic(penalty[columns])[0]
    explained = np.zeros(len(_TEST_RIDGES))
    for part in parts:
        rest = whole.plus(part, -1)
        for k, ridge in enumerate(_TEST_RIDGES):
            fit = solve_positive(rest.square + np.diag(ridge * penalty), rest.reward - rest.flow @ theta)
            explained[k] += fit @ (2 * (part.reward - part.flow @ theta) - part.square @ fit)
    errors = reward + apply(features.onward, theta) - apply(features.now, theta)
    return bool(explained.max() > _WORTH_WAVES * (weights @ errors**2))
