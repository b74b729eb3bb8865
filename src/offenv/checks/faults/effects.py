"""The simulator's one-step errors, and how strongly each part of the logs shows an effect in them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from offenv.checks.faults.predictions import Predictions
from offenv.checks.faults.robust import evenly, positive, size, spread
from offenv.checks.faults.series import codes, shifted
from offenv.checks.faults.subject import Subject
from offenv.core.arrays import Array
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import least_squares

_FEWEST_EPISODES, _SHORTEST, _PIECES = 6, 10, 16  # fewer or shorter episodes are cut or joined into pieces
_MOST_ROWS = 12_000
_LAGS, _LATE = 4, 0.02  # steps that a motor may be late by, and the ridge on those
_WINSORISED = 4.0  # usual errors, so that a few contacts do not decide an episode's strength
_ROUNDS = 12
_COLUMNS = 2  # single columns' effects that are tried, after the motors'
_KNOTS, _CENTRES = 6, 60  # of the flexible model
_WEAKEST = 0.3  # gain that a change is measured against
_EXCITED = 0.03  # the share of the actions' effect that the state must leave unexplained
_SLICES = 4
_BLOCK = 5  # steps whose errors are taken to go together

Residual = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Effect:
    """Something that the errors may hold more or less of."""

    kind: Literal["motors", "action", "push", "step", "agreement"]
    columns: Array
    shape: Array  # (rows, columns): the errors that a strength of 1 gives
    error: Array  # (rows, columns): the errors themselves

    def is_notable(self, levels: Array, share: float) -> bool:
        """Whether the strength varies by this share: of itself for a motor, and otherwise of a step."""
        unit = max(np.abs(levels).max(), _WEAKEST) if self.kind in ("motors", "action") else 1.0
        return bool(np.ptp(levels) >= share * unit)


@dataclass(frozen=True, eq=False)
class Strengths:
    """One effect's strength in those parts of the logs that tell of it."""

    parts: Array
    values: Array
    variances: Array  # of each value's noise
    degrees_of_freedom: int  # of those


class Errors:
    """The predicted rows' errors, in usual errors, and the part of the logs that each is in."""

    def __init__(self, subject: Subject, simulated: Predictions, rows: Array) -> None:
        self._subject, self._simulated, self._rows, logs = subject, simulated, rows, subject.logs
        self._episode = logs.episode[rows]
        counts = np.unique(self._episode, return_counts=True)[1]
        self._whole = len(counts) >= _FEWEST_EPISODES and np.median(counts) >= _SHORTEST
        label = self._episode if self._whole else np.arange(len(rows)) * _PIECES // len(rows)
        _, self._firsts, self._part = np.unique(label, return_index=True, return_inverse=True)
        self.controller = logs.controller[rows[self._firsts]]

    @classmethod
    def of(cls, subject: Subject) -> "Errors | None":
        """Return None without a simulator, or with too few rows."""
        if (simulated := subject.simulated) is None:
            return None
        if subject.continuous and len(subject.motions) < 2:
            return None
        rows = evenly(np.flatnonzero(simulated.valid & subject.logs.next_known), _MOST_ROWS)
        return cls(subject, simulated, rows) if len(rows) >= _SHORTEST * _FEWEST_EPISODES else None

    def effects(self) -> Iterator[Effect]:
        """Yield the motors' effect, and then those in single columns that vary most from part to part."""
        subject, rows, simulated = self._subject, self._rows, self._simulated
        if not subject.continuous:
            agrees = 1.0 * (simulated.observation == subject.logs.next_observation)[rows, None]
            yield Effect("agreement", np.zeros(1, int), np.ones_like(agrees), agrees)
            return
        motion = subject.motions[-1]
        columns = np.flatnonzero(np.isfinite(motion.scale))
        scale, usual = motion.scale[columns], motion.usual_move[columns]
        move, predicted, direct = (
            each[:, columns] / scale for each in (motion.move, simulated.move, simulated.action_effect)
        )
        error, direct_here = (move - predicted)[rows], direct[rows]
        felt = self._as_felt(direct, error + direct_here)
        driven = np.flatnonzero(size(felt) > 0.1 * usual / scale)
        if len(driven):
            yield Effect("motors", columns[driven], felt[:, driven], (error + direct_here)[:, driven])
        single = [
            Effect("action", columns[[at]], felt[:, [at]], (error + direct_here)[:, [at]])
            for at in (driven if len(driven) > 1 else ())
        ]
        for at in np.flatnonzero(usual > 0):
            push = np.full((len(rows), 1), usual[at] / scale[at])
            single.append(Effect("push", columns[[at]], push, error[:, [at]]))
            if size(predicted[rows, at]) > 0.1 * usual[at] / scale[at]:
                single.append(Effect("step", columns[[at]], predicted[rows][:, [at]], move[rows][:, [at]]))
        left = np.clip(motion.error[rows] / motion.scale, -_WINSORISED, _WINSORISED)

        def explained(effect: Effect) -> float:
            shape, own = effect.shape, left[:, effect.columns]
            return float(np.sum(self._sums(shape * own) ** 2 / positive(self._sums(shape**2))))

        yield from sorted(single, key=explained, reverse=True)[:_COLUMNS]

    def strengths(self, effect: Effect) -> Strengths:
        """Return each part's strength beside a linear model that all share, and so up to a constant."""
        weight, shape = self._sums(effect.shape**2), effect.shape
        strength, left = np.zeros(len(weight)), effect.error
        for _ in range(_ROUNDS):  # backfitting
            left = self._winsorised(self._linear(effect.error - strength[self._part, None] * shape))
            strength += self._sums(shape * left) / positive(weight)
        # Errors go together for many steps, so a strength's noise is seen between slices of its part.
        place = np.arange(len(left)) - self._firsts[self._part]
        slices = self._part * _SLICES + place * _SLICES // np.bincount(self._part)[self._part]
        scores, weights = (np.bincount(slices, each.sum(axis=1)) for each in (shape * left, shape**2))
        noise = np.sum(scores**2 / positive(weights)) / (degrees := (_SLICES - 1) * len(weight))
        parts = np.flatnonzero(weight > 0.1 * np.median(weight))
        return Strengths(parts, strength[parts], noise / weight[parts], degrees)

    def levels(self, effect: Effect, parts: Array, basis: Array) -> Array:
        """Fit the strength itself, as a sum of the columns of `basis`, which has a row for each part."""
        by_part = np.tile(basis.mean(axis=0), (len(self._firsts), 1))
        by_part[parts] = basis
        # What the state alone explains, such as gravity or friction, is not the motors'.
        apart = effect.kind in ("motors", "action") and self._is_excited(effect.shape)
        rest: Residual = self._state if apart else np.asarray
        design = np.column_stack([rest(each[self._part, None] * effect.shape).ravel() for each in by_part.T])
        error, levels = rest(effect.error), np.zeros(basis.shape[1])
        for _ in range(_ROUNDS):
            left = self._winsorised(error - (design @ levels).reshape(error.shape))
            levels += least_squares(design, left.ravel())
        return levels

    def among_like_steps(self, effect: Effect, parts: Array, pattern: Array) -> tuple[float, float, float]:
        """Fit the strength's slope on a pattern over the parts, beside the flexible model.

        Returns the slope, its standard error, and the share of the remaining error that it explains.
        """
        by_part = np.zeros(len(self._firsts))
        by_part[parts] = pattern
        shape = by_part[self._part, None] * effect.shape
        error, own = self._flexible(effect.error), self._flexible(shape)
        information, slope = np.sum(own**2), 0.0
        if information < 0.02 * np.sum(shape**2):  # the parts have no steps alike
            return 0.0, np.inf, 0.0
        left = error
        for _ in range(_ROUNDS):
            left = self._winsorised(error - slope * own)
            slope += np.sum(own * left) / information
        score = np.sum(own * left, axis=1)
        blocks = np.arange(len(score)) // _BLOCK
        variance = max(np.sum(np.bincount(each, score) ** 2) for each in (self._part, blocks))
        gained = slope**2 * information
        return (
            float(slope),
            float(np.sqrt(variance) / information),
            float(gained / (gained + np.sum(left**2))),
        )

    def episodes_of(self, *groups: Array) -> tuple[Array, Array] | None:
        """Return the episodes in two groups of parts; None if the groups divide episodes between them."""
        first, second = (np.bincount(self._episode, np.isin(self._part, each)) for each in groups)
        if np.minimum(first, second).sum() > 0.1 * len(self._rows):
            return None
        return np.flatnonzero(first > second), np.flatnonzero(second > first)

    def _as_felt(self, direct: Array, moved: Array) -> Array:
        """Spread the actions' effect over the following steps, as late as the real motors are."""
        lagged = [direct[shifted(self._subject.logs, -lag)[self._rows]] for lag in range(_LAGS)]
        if not self._is_excited(lagged[0]):
            return lagged[0]
        design = np.column_stack([self._state(each).ravel() for each in lagged])
        gram = design.T @ design
        # The penalty grows with the lag, so that the present action is preferred where the logs cannot tell.
        penalty = np.diag(_LATE * np.sum(lagged[0] ** 2) * np.sqrt(np.arange(_LAGS)) + 1e-12)
        weights = np.maximum(np.linalg.solve(gram + penalty, design.T @ self._state(moved).ravel()), 0)
        weights[weights < 0.1 * weights.max()] = 0
        return np.tensordot(weights / weights.sum(), lagged, 1) if weights.any() else lagged[0]

    def _is_excited(self, shape: Array) -> bool:
        """Whether the actions vary apart from the state. Under one controller without dither they do not."""
        return bool(np.sum(self._state(shape) ** 2) > _EXCITED * np.sum(shape**2))

    def _sums(self, values: Array) -> Array:
        return np.bincount(self._part, values.sum(axis=1))

    def _winsorised(self, errors: Array) -> Array:
        limit = _WINSORISED * spread(errors) if self._subject.continuous else 1.0
        return np.clip(errors, -limit, limit)

    @cached_property
    def _state(self) -> Residual:
        return _residual(
            self._subject.spec.encode_observation(self._subject.logs.observation[self._rows]), 1e-2
        )

    @cached_property
    def _features(self) -> Array:
        logs, spec = self._subject.logs, self._subject.spec
        earliest = spec.encode_action(logs.action[shifted(logs, 1 - _LAGS)[self._rows]])
        return np.hstack([self._subject.motions[-1].features(self._rows), earliest])

    @cached_property
    def _linear(self) -> Residual:
        if self._subject.continuous:
            return _residual(self._features, 1e-5)
        logs, rows = self._subject.logs, self._rows
        cell = codes(logs.observation[rows], logs.action[rows])
        return lambda values: values - (np.bincount(cell, values[:, 0]) / np.bincount(cell))[cell, None]

    @cached_property
    def _flexible(self) -> Residual:
        """The linear model, with a broken line in each column and radial basis functions of them all."""
        if not self._subject.continuous:
            return self._linear
        logs, rows = self._subject.logs, self._rows
        steps = self._subject.spec.encode(logs.observation[rows], logs.action[rows])
        steps = Scaling.of(steps)(steps)
        knots = int(np.clip(len(rows) / 10 / steps.shape[1], 1, _KNOTS))
        levels = np.quantile(steps, (np.arange(knots) + 0.5) / knots, axis=0)
        norms = np.sum(steps**2, axis=1)
        centres = evenly(np.argsort(norms), min(_CENTRES, len(rows) // 10))
        squares = np.maximum(norms[:, None] + norms[centres] - 2 * steps @ steps[centres].T, 0)
        bumps = np.exp(-squares / positive(np.quantile(squares, 0.25, axis=0)))
        lines = [np.abs(steps - each) for each in levels]
        return _residual(np.hstack([self._features, *lines, bumps]), 1e-5)


def _residual(features: Array, ridge: float) -> Residual:
    """Return the function that takes from any columns what a ridge regression on the features explains."""
    design = Scaling.of(features)(features)
    inverse = np.linalg.inv(design.T @ design + ridge * len(design) * np.eye(design.shape[1]))
    return lambda values: values - values.mean(axis=0) - design @ (inverse @ (design.T @ values))
