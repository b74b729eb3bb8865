"""The Gauss-Newton model of the loss about a point, kept by window so that windows can be held out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import lsq_linear

from offenv.core.arrays import Array
from offenv.grounding.box.identification.space import Space

_LONGEST_STEP = 0.25  # of a parameter's range; the model is not to be trusted further


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A window's loss after a step d is gradient . d + d' curvature d / 2.

    Errors within a window are correlated, so the likelihood overstates what they tell. The loss is divided by
    `dispersion` before it is added to the prior's, as in quasi-likelihood (Wedderburn, 1974).
    """

    space: Space
    point: Array
    gradients: Array  # (windows, coordinates)
    curvatures: Array  # (windows, coordinates, coordinates)
    dispersion: float

    @property
    def information(self) -> Array:
        """The total curvature, over the dispersion. Noise in the derivatives may have made it indefinite."""
        sizes, directions = np.linalg.eigh(self.curvatures.sum(axis=0) / self.dispersion)
        return directions * np.maximum(sizes, 0) @ directions.T

    @property
    def precision(self) -> Array:
        """The inverse covariance of the Laplace approximation to the posterior."""
        return self.information + self.space.prior_precision

    def step(self, damping: float = 0.0) -> Array:
        """Return the Levenberg-Marquardt step that is best within the bounds, with the prior."""
        space, point = self.space, self.point
        gradient = self.gradients.sum(axis=0) / self.dispersion + space.prior_precision @ point
        factor = np.linalg.cholesky(self.precision + damping * np.eye(len(point)))
        bounds = np.maximum(space.low - point, -_LONGEST_STEP), np.minimum(space.high - point, _LONGEST_STEP)
        return lsq_linear(factor.T, -solve_triangular(factor, gradient, lower=True), bounds, "bvls").x

    def change(self, step: Array) -> Array:
        """Return how each window's loss changes with the step."""
        return self.gradients @ step + self.curvatures @ step @ step / 2

    def score_covariance(self) -> Array:
        """Return the sampling covariance of the total gradient, from the windows' scatter."""
        scores, count = self.gradients - self.gradients.mean(axis=0), len(self.gradients)
        return scores.T @ scores * count / max(count - 1, 1)

    def with_measured_dispersion(self) -> "Quadratic":
        """Set the dispersion to the ratio of the scores' variance to what independent errors would give."""
        covariance = np.linalg.inv(self.precision)
        expected = np.sum(covariance * self.information) * self.dispersion
        if not expected or len(self.gradients) < 3:
            return self
        return replace(
            self, dispersion=max(float(np.sum(covariance * self.score_covariance()) / expected), 1.0)
        )

    def on(self, windows: Array) -> "Quadratic":
        return replace(self, gradients=self.gradients[windows], curvatures=self.curvatures[windows])

    def restricted(self, coarser: Space) -> "Quadratic":
        """Return the same model for steps in a space that ties more parameters together."""
        tie, point = coarser.within(self.space), coarser.point_of(self.point @ self.space.basis)
        return Quadratic(
            coarser, point, self.gradients @ tie.T, tie @ self.curvatures @ tie.T, self.dispersion
        )
