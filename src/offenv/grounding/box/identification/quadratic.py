"""The Gauss-Newton model of the loss about a point, kept by window so that windows can be held out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.optimize import lsq_linear

from offenv.core.arrays import Array
from offenv.grounding.box.identification.space import Space

_LONGEST_STEP = 0.25  # of a parameter's range; the model is not to be trusted further


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A window's loss after a step d is gradient . d + d' curvature d / 2.

    Contacts make the Jacobian noisy, so it is used as an instrumental variable: each direction counts by the
    share of its derivative that is signal. Errors within a window are correlated, so the loss is also divided
    by a `dispersion`, as in quasi-likelihood (Wedderburn, 1974), before the prior's is added.
    """

    space: Space
    point: Array
    gradients: Array  # (windows, coordinates)
    curvatures: Array  # (windows, coordinates, coordinates): forward Jacobian' backward Jacobian
    grams: Array  # likewise, J'J of their mean, which holds its noise too
    dispersion: float

    @cached_property
    def _directions(self) -> tuple[Array, Array, Array]:
        """Each principal direction's share of signal, the directions as columns, and their inverse."""
        # With the prior added, a direction that hardly moves the errors has no signal.
        gram = self.grams.sum(axis=0) + self.space.prior_precision
        signal, directions = eigh(self.curvatures.sum(axis=0), gram)
        return np.clip(signal, 0, 1), directions, directions.T @ gram

    @cached_property
    def scores(self) -> Array:
        """Each window's part of the gradient, weighted as `information` is."""
        signal, directions, inverse = self._directions
        return self.gradients @ directions * signal @ inverse / self.dispersion

    @cached_property
    def information(self) -> Array:
        """What the logs tell of the point: the Godambe information."""
        signal, _, inverse = self._directions
        return inverse.T * signal**2 @ inverse / self.dispersion

    @property
    def precision(self) -> Array:
        """The inverse covariance of the Laplace approximation to the posterior."""
        return self.information + self.space.prior_precision

    def step(self, damping: float = 0.0) -> Array:
        """Return the Levenberg-Marquardt step that is best within the bounds, with the prior."""
        space, point = self.space, self.point
        gradient = self.scores.sum(axis=0) + space.prior_precision @ point
        factor = np.linalg.cholesky(self.precision + damping * np.eye(len(point)))
        bounds = np.maximum(space.low - point, -_LONGEST_STEP), np.minimum(space.high - point, _LONGEST_STEP)
        return lsq_linear(factor.T, -solve_triangular(factor, gradient, lower=True), bounds, "bvls").x

    def score_covariance(self) -> Array:
        """Return the sampling covariance of the scores' sum, from their scatter over the windows."""
        centred, count = self.scores - self.scores.mean(axis=0), len(self.scores)
        return centred.T @ centred * count / max(count - 1, 1)

    def with_measured_dispersion(self) -> "Quadratic":
        """Set the dispersion to the gradients' variance, over what independent errors would give."""
        (signal, directions, _), count = self._directions, len(self.gradients)
        if count < 3 or not signal.any():
            return self
        ratios = count * np.var(self.gradients @ directions, axis=0, ddof=1)
        return replace(self, dispersion=max(float(np.average(ratios, weights=signal**2)), 1.0))

    def on(self, windows: Array) -> "Quadratic":
        return replace(
            self,
            gradients=self.gradients[windows],
            curvatures=self.curvatures[windows],
            grams=self.grams[windows],
        )

    def restricted(self, coarser: Space) -> "Quadratic":
        """Return the same model for steps in a space that ties more parameters together."""
        tie, point = coarser.within(self.space), coarser.point_of(self.point @ self.space.basis)
        curvatures, grams = (tie @ each @ tie.T for each in (self.curvatures, self.grams))
        return Quadratic(coarser, point, self.gradients @ tie.T, curvatures, grams, self.dispersion)
