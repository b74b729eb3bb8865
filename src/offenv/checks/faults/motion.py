"""A quick model of how continuous observations move, against which faults stand out."""

from functools import cached_property, partial

import numpy as np

from offenv.checks.faults.predictions import Predictions
from offenv.checks.faults.robust import Regression, positive, size, spread
from offenv.checks.faults.series import shifted
from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions

LAGS = 3  # steps that an action is taken to act for, since motors are late
_FINEST = 0.02  # of a column's usual move: a smaller error is as good as none
_ROWS_PER_FEATURE = 4


class Motion:
    """A robust regression of each step's move on the observation, the last actions and the simulator's move.

    Attributes:
        known: The rows that have an error.
        move: The logged change of the observation. Goals and clocks do not move.
        error: The part of it that the regression does not explain.
    """

    def __init__(self, logs: Transitions, spec: EnvSpec, simulated: Predictions | None = None) -> None:
        self.logs, self.spec, self._simulated = logs, spec, simulated
        self.known = logs.next_known if simulated is None else logs.next_known & simulated.valid
        move = spec.without_exogenous(spec.difference(logs.next_observation, logs.observation))
        self.move, width = move * self.known[:, None], self.features(logs.first_rows[:1]).shape[1]
        self.fitted = bool(self.known.sum() >= _ROWS_PER_FEATURE * (width + 1))
        self.error = np.zeros_like(move)
        if self.fitted:
            self._regression = Regression(self.features, move, self.known)
            self.error = self.errors_under(logs.action) * self.known[:, None]

    def features(self, rows: Array, action: Array | None = None) -> Array:
        logs, spec = self.logs, self.spec
        action = logs.action if action is None else action
        parts = [spec.encode_observation(logs.observation[rows])]
        parts += [spec.encode_action(action[shifted(logs, -lag, rows)]) for lag in range(LAGS)]
        return np.hstack(parts if self._simulated is None else [*parts, self._simulated.move[rows]])

    @cached_property
    def usual_move(self) -> Array:
        return size(self.move[self.known])

    @cached_property
    def resolution(self) -> Array:
        """About the smallest move that each column makes: an encoder's count, or next to nothing."""
        moves = (each[each > 0] for each in np.abs(self.move.T))
        return np.array([np.quantile(each, 0.02) if len(each) else 0.0 for each in moves])

    @cached_property
    def floor(self) -> Array:
        """The error of each column that is as good as none."""
        return _FINEST * self.usual_move + self.resolution / 2

    @cached_property
    def scale(self) -> Array:
        """The usual error of each column; infinite for one that never moves."""
        return np.where(self.floor > 0, spread(self.error[self.known]) + self.floor, np.inf)

    @cached_property
    def surprise(self) -> Array:
        """Each row's worst error, in usual errors."""
        return np.max(np.abs(self.error) / self.scale, axis=1)

    @cached_property
    def deviation(self) -> Array:
        """Each column's standard deviation; infinite for a constant one."""
        observation = self.logs.observation
        return positive(size(observation - np.median(observation, axis=0)))

    def carried(self, rows: Array, offset: Array) -> Array:
        """Return how far these rows' predictions move because their observations are off by `offset`."""
        seen, encode = self.logs.observation[rows], self.spec.encode_observation
        change = encode(seen) - encode(seen - offset)
        return offset + change @ self._regression.slopes[: change.shape[1]]

    def errors_under(self, action: Array) -> Array:
        """Return the errors of all rows, known or not, had these been the actions."""
        logs, spec = self.logs, self.spec
        move = spec.without_exogenous(spec.difference(logs.next_observation, logs.observation))
        return move - self._regression(partial(self.features, action=action), np.arange(len(logs)))
