"""What the logs leave uncertain about the parameters, and the ensemble members' draws from that."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh
from scipy.special import ndtri

from offenv.core.arrays import Array
from offenv.grounding.box.identification.gauss_newton import GaussNewton
from offenv.grounding.box.identification.quadratic import Quadratic
from offenv.grounding.box.identification.space import Space
from offenv.learning.folds import MEMBERS
from offenv.learning.significance import significant

_FLAT = 0.5  # a coordinate is flat if the logs leave this share of its prior's sd, even with the others fixed
_BISECTIONS = 3  # to find where a flat coordinate begins to matter
_CLEAR = 2.0  # standard errors by which a draw must fit worse than expected, to be refused
# What a refused draw is shrunk by in turn: its steps along the other coordinates, and along the flat ones.
_LADDER = ((1.0, 1.0), (0.5, 1.0), (0.2, 1.0), (0.2, 0.3))
_LAST_RESORTS = ((0.0, 0.3), (0.0, 0.0))  # for a draw that then still doubles the squared errors


@dataclass(frozen=True, eq=False)
class Posterior:
    """A Gaussian about the fitted point, clipped to `low` and `high`."""

    model: Quadratic
    covariance: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, model: Quadratic) -> "Posterior":
        """Take the sandwich covariance over windows (White, 1982), kept between Laplace's and the prior's.

        The step that Gauss-Newton would still take is added, since the search may have stopped short.
        """
        prior, precision, step = model.space.prior_precision, model.precision, model.step()
        sizes, directions = eigh(model.score_covariance() + prior, precision)
        covariance = directions * np.maximum(sizes, 1) @ directions.T + np.outer(step, step)
        sizes, directions = eigh(prior @ covariance @ prior, prior)
        return cls(model, directions * np.clip(sizes, 0, 1) @ directions.T, model.space.low, model.space.high)

    @property
    def space(self) -> Space:
        return self.model.space

    @property
    def flat(self) -> Array:
        """Which coordinates the logs say next to nothing of, near the fitted point."""
        return np.diag(self.model.precision) * _FLAT**2 < np.diag(self.space.prior_precision)

    def narrowed(self, fit: GaussNewton) -> "Posterior":
        """Pull in the bounds of flat groups to where the logs begin to object, by bisection.

        A torque limit changes nothing until it falls below the logged torques, which no derivative shows.
        """
        point, groups = self.model.point, dict.fromkeys(self.space.group[self.flat])
        moved = np.array([self.flat & (self.space.group == group) for group in groups] * 2).reshape(
            -1, len(point)
        )
        ways = moved * np.repeat([self.low - point, self.high - point], len(groups), axis=0)
        allowed, refused = np.zeros(len(ways)), np.ones(len(ways))
        open_, trial = ways.any(axis=1), np.ones(len(ways))
        for _ in range(1 + _BISECTIONS):
            if not open_.any():
                break
            fits = self._fits(fit, ways[open_] * trial[open_, None])
            allowed[open_] = np.where(fits, trial[open_], allowed[open_])
            refused[open_] = np.where(fits, refused[open_], trial[open_])
            open_, trial = open_ & (allowed < 1), (allowed + refused) / 2
        low, high = (ways * (1 - refused[:, None])).reshape(2, len(groups), len(point)).sum(axis=1)
        return replace(self, low=self.low - low, high=self.high - high)

    def draw_members(self, fit: GaussNewton, rng: np.random.Generator) -> Array:
        """Return a point for each member, in antithetic pairs. Each is replayed, and shrunk if it fits badly.

        Parameters that trade off lie along a curved valley, which a Gaussian draw may leave.
        """
        pairs, point = MEMBERS // 2, self.model.point
        # Stratified, so that even eight draws have the right spread along every principal axis.
        strata = ndtri(0.5 + (np.arange(pairs) + 0.5) / MEMBERS)
        normal = rng.permuted(np.tile(strata / np.sqrt(np.mean(strata**2)), (len(point), 1)), axis=1).T
        sizes, directions = np.linalg.eigh(self.covariance)
        root = directions * np.sqrt(np.maximum(sizes, 0)) @ directions.T
        steps = normal * rng.choice([-1, 1], normal.shape) @ root
        steps, points = (
            np.stack([steps, -steps], axis=1).reshape(MEMBERS, -1),
            np.empty((MEMBERS, len(point))),
        )
        waiting = np.arange(MEMBERS)
        for rung in (*_LADDER, *_LAST_RESORTS):
            shares = np.where(self.flat, rung[1], rung[0])
            points[waiting] = np.clip(point + steps[waiting] * shares, self.low, self.high)
            accepts = self._fits if rung in _LADDER[:-1] else self._under_twice_the_error
            if not any(rung) or not len(waiting := waiting[~accepts(fit, points[waiting] - point)]):
                break
        return points

    def _under_twice_the_error(self, fit: GaussNewton, steps: Array) -> Array:
        """Return whether each step leaves the squared errors under twice the fit's, in a typical column.

        On precise logs with contacts the derivatives are mostly noise, and the Gaussian is far too wide.
        """
        windows = fit.windows
        losses = windows.loss(windows.errors(self.space.values(self.model.point + steps)))
        return losses - windows.loss(fit.errors) < windows.rows / 2 * np.log(2) * len(windows.floor)

    def _fits(self, fit: GaussNewton, steps: Array) -> Array:
        """Return whether the loss after each step is within what draws from the posterior should give."""
        windows, model = fit.windows, self.model
        # Twice the mean of a chi-squared loss, and 2 more, is about its 95th percentile or beyond.
        usual = np.sum(model.curvatures.sum(axis=0) * self.covariance) * len(windows) / len(model.gradients)
        tolerance = max(usual, 0) + 2 * model.dispersion
        found = [
            windows.excess(each, fit.errors)
            for each in windows.errors(self.space.values(model.point + steps))
        ]
        return np.array(
            [not significant(excess - tolerance, min(error, tolerance), _CLEAR) for excess, error in found]
        )
