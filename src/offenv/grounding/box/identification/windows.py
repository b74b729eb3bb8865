"""Prediction errors of candidate parameters, on short windows of the logs that are replayed side by side."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.spec import clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.data import FitData, rms
from offenv.grounding.box.regression_fit import EXPLAINED
from offenv.learning.folds import grouped_folds
from offenv.learning.significance import total_and_error
from offenv.rollouts.replay import replay

DELAY = "delay of the actions, in steps"  # a nuisance parameter, which is applied here and not by `reset`
# On a quadruped this told true parameters from false ones better than 1 (one step) or 0 (open loop).
OBSERVER_GAIN = 0.3
SMALLEST_GAIN = 0.04  # in the log of a squared error, that is worth a change; an actuator must gain as much
_LONGEST, _SHORTEST = 50, 10  # scored steps in a window; short logs get short windows, so as to have enough
_ENOUGH_WINDOWS, _FEWEST_WINDOWS = 16, 8
_BURN_IN_STEPS, _BURN_IN_SECONDS = 10, 0.2  # unscored, while hidden state settles: the longer of the two
_MOST_ROWS = 8000  # a few dozen numbers need no more
_MOST_DERIVATIVES = 2.5e7  # rows times columns times parameters, which bounds memory
_MOST_CELLS = 4e6  # numbers in one replay, likewise
_FORGOTTEN = 0.1  # a stable system keeps less than this share of an error in its start, by a window's end
_SLIGHT = 0.01  # a simulator whose noise is under this share of its squared error is replayed only once
_FOLDS = 4
_FAILURE = 3.0  # a step that a candidate cannot take counts as this many times the nominal error


class Windows:
    """A sample of the logs, cut into windows, and the errors of parameters on it.

    An array of errors is `(draws, windows, steps, columns)`, and is zero where a step is not scored. A random
    simulator has two draws, each with common random numbers. Squares are then taken as the product of the
    two, which leaves out the simulator's own noise.

    Attributes:
        observer_gain: The share of each innovation by which the replay is pulled back to the logs.
        spent: Nominal microseconds of simulation so far.
        fold: Of each window, for cross-validation: by controller, if there are two or more.
        nominal: The errors of the simulator as it was given.
        floor: By column, a squared error below which nothing more is to be gained.
    """

    def __init__(
        self,
        data: FitData,
        names: Sequence[str],
        nominal: Array,
        allowance: float,
        rng: np.random.Generator,
        advance: Callable[[float], None],
    ) -> None:
        """Take as many windows as one replay of `allowance` nominal microseconds can cover."""
        self._data, self._names, self.spent = data, names, 0.0
        logs, columns = data.logs, data.logs.observation.shape[1]
        self._seeds, self._advance = rng.integers(2**63, size=2), advance
        self.steps = int(min(np.clip(len(logs) // _ENOUGH_WINDOWS, _SHORTEST, _LONGEST), logs.lengths.max()))
        burn_in = int(np.clip(_BURN_IN_SECONDS / (data.spec.dt or np.inf), _BURN_IN_STEPS, _LONGEST))
        # Hidden state is unknown at an episode's start too, but a short episode cannot spare its first steps.
        since = logs.time - burn_in * (logs.lengths > 4 * burn_in)[logs.episode]
        starts = _in_turn(
            np.flatnonzero((since >= 0) & (since % self.steps == 0) & logs.next_known), logs, rng
        )
        lead = np.minimum(logs.time[starts], burn_in)
        lengths = lead + np.minimum(logs.lengths[logs.episode[starts]] - logs.time[starts], self.steps)
        # The observer's own arithmetic costs about a microsecond a step, and more for wide observations.
        step_cost = data.budget.step_cost(data.base) + 1 + columns / 20
        costs = lengths * step_cost + data.budget.reset_cost(data.base)
        most_rows = min(_MOST_ROWS, _MOST_DERIVATIVES / columns / len(names))
        affordable = np.sum((np.cumsum(costs) <= allowance) & (np.cumsum(lengths - lead) <= most_rows))
        kept = slice(max(affordable, _FEWEST_WINDOWS))
        self._first, self._lead, self._lengths = (starts - lead)[kept], lead[kept], lengths[kept]
        self._costs, controller = (
            costs[kept],
            np.unique(logs.controller[starts[kept]], return_inverse=True)[1],
        )
        self.fold = grouped_folds(controller if controller.any() else np.arange(len(self)), _FOLDS, rng)
        self.rows = int(np.sum(self._lengths - self._lead))

        self._failed, self._largest, self.draws = np.zeros(columns), np.full(columns, np.inf), 2
        self._usual = np.full(columns, np.inf)
        # A stable system needs no observer, and its open-loop error is what a long replay will show.
        self.observer_gain = 0.0
        if not self._forgets_its_start(nominal):
            self.observer_gain = OBSERVER_GAIN
        self.nominal = self.errors(nominal[None])[0]
        noise = self.mean_squares(self.nominal[:1] - self.nominal[1:]) / 2
        squares = self.mean_squares(self.nominal[:1])
        if (noise <= data.rounding**2 + _SLIGHT * squares).all():
            self.draws, self.nominal = 1, self.nominal[:1]
        self.exact = bool((squares <= data.rounding**2).all())
        self.floor = EXPLAINED * squares + noise + (10 * data.rounding) ** 2
        self._failed = _FAILURE * np.sqrt(squares + self.floor)
        self._largest = 10 * np.maximum(
            np.abs(self.nominal).max(axis=(0, 1, 2)), logs.observation.std(axis=0)
        )

    def __len__(self) -> int:
        return len(self._first)

    @property
    def cost(self) -> float:
        """Nominal microseconds for one draw of one candidate on an average window."""
        return float(self._costs.mean())

    def discount_outliers(self, errors: Array) -> None:
        """From now on, shrink errors so that their squares are a pseudo-Huber loss, scaled to these.

        A foot that lands a substep early makes an error ten times the usual, and says little. The scale is
        the root mean square, since the median of a joint that mostly stands still would make every move an
        outlier.
        """
        self._usual = np.sqrt(self.mean_squares(errors) + self.floor)

    def errors(self, values: Array, chosen: Array | None = None) -> Array:
        """Return the errors of each candidate in `values`, `(candidates, parameters)`, on some windows."""
        draws = [self.one_draw(values, chosen, draw) for draw in range(self.draws)]
        return np.where(np.isnan(errors := np.stack(draws, axis=1)), self._failed.astype(np.float32), errors)

    def one_draw(self, values: Array, chosen: Array | None, draw: int) -> Array:
        """Return errors as `(candidates, windows, steps, columns)`, with NaN where a candidate broke down."""
        chosen = np.arange(len(self)) if chosen is None else chosen
        self.spent += (cost := len(values) * self._costs[chosen].sum())
        self._advance(cost)
        cells = self._lengths[chosen].sum() * len(self._failed)
        # Random numbers are common only among batches of one shape, so those hold one candidate each.
        together = max(int(_MOST_CELLS // cells), 1) if self.draws == 1 else 1
        parts = [values[at : at + together] for at in range(0, len(values), together)]
        return np.concatenate([self._replay(part, chosen, self._seeds[draw]) for part in parts])

    def mean_squares(self, errors: Array) -> Array:
        """Return each column's mean squared error. Leading axes of `errors` are kept."""
        rows = self.rows * errors.shape[-3] / len(self)
        return np.maximum(_squares(errors).sum(axis=-2) / rows, 0)

    def loss(self, errors: Array, floor: Array | float = 0.0) -> Array:
        """Return minus the Gaussian log-likelihood, with each column's variance at its best value."""
        return self.rows / 2 * np.log(self.mean_squares(errors) + self.floor + floor).sum(axis=-1)

    def excess(self, errors: Array, reference: Array) -> tuple[float, float]:
        """Return by how much the loss exceeds that of `reference`, and a standard error over windows."""
        own, other = (_squares(each) / (self.mean_squares(each) + self.floor) for each in (errors, reference))
        scatter = total_and_error((own - other).sum(axis=-1) / 2)[1]
        return float(self.loss(errors) - self.loss(reference)), scatter

    def _forgets_its_start(self, values: Array) -> bool:
        """Whether a window that is started one observation ahead ends in the same place, in open loop."""
        data, logs = self._data, self._data.logs
        chosen = np.flatnonzero(self._lengths == self._lengths.max())[:_ENOUGH_WINDOWS]
        exact, early = (self._replay(values[None], chosen, self._seeds[0], ahead=each)[0] for each in (0, 1))
        moves = data.manifold.minus(data.spec, logs.next_observation, logs.observation)
        scale = rms(moves[logs.next_known]) + data.rounding
        left = (exact - early)[:, self._lengths.max() - self._lead[chosen].max() - 1]
        return bool(
            np.linalg.norm(left / scale) < _FORGOTTEN * np.linalg.norm(moves[self._first[chosen]] / scale)
        )

    def _replay(self, values: Array, chosen: Array, seed: int, *, ahead: int = 0) -> Array:
        data, logs, lengths, rng = (
            self._data,
            self._data.logs,
            self._lengths[chosen],
            np.random.default_rng(seed),
        )
        window = np.repeat(np.arange(len(chosen)), lengths)
        time = np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths)[window]
        rows, place = self._first[chosen][window] + time, time - self._lead[chosen][window]
        cut = logs.select(rows, lengths, logs.episode[self._first[chosen]])
        cut = replace(cut, observation=cut.next_observation) if ahead else cut
        given = dict(zip(self._names, values.T, strict=True))
        delays = given.pop(DELAY, np.zeros(len(values)))

        def reset(candidate: Array, windows: Array) -> tuple[Any, Array]:
            return data.base.reset(
                len(candidate), rng, {name: each[candidate] for name, each in given.items()}
            )

        def observer(predicted: Array, logged: Array, candidate: Array, time: int) -> Array:
            if not self.observer_gain:
                return predicted if time else logged
            # Early on there are few measurements to average, so each counts for more.
            gain = np.array([max(self.observer_gain, 1 / (time + 1))])
            return data.manifold.update(data.spec, predicted, logged, gain)

        actions = np.stack([self._delayed(rows, delay) for delay in delays])
        predictions, scored = (
            replay(data.base, cut, actions, rng, observer, reset),
            (place >= 0) & cut.next_known,
        )
        found = data.manifold.minus(
            data.spec, cut.next_observation[None, scored], predictions.observation[:, scored]
        )
        found = np.where(
            predictions.valid[:, scored, None], np.clip(found, -self._largest, self._largest), np.nan
        )
        found *= np.sqrt(2 / (1 + np.sqrt(1 + (found / self._usual) ** 2)))
        errors = np.zeros((len(values), len(chosen), self.steps, found.shape[-1]), np.float32)
        errors[:, window[scored], place[scored]] = found
        return errors

    def _delayed(self, rows: Array, delay: float) -> Array:
        """Return the actions of `delay` steps ago. A fraction blends the two around it."""
        logs = self._data.logs
        if not delay:
            return logs.action[rows]
        rest = clip_to(self._data.spec.action_space, np.zeros_like(logs.action[:1]))
        newer, older = (
            np.where((logs.time[rows] >= lag)[:, None], logs.action[np.maximum(rows - lag, 0)], rest)
            for lag in (int(delay), int(delay) + 1)
        )
        return newer + delay % 1 * (older - newer)


def _squares(errors: Array) -> Array:
    """Sum the squared errors within each window: `(..., windows, columns)`."""
    return np.sum(errors[..., 0, :, :, :] * errors[..., -1, :, :, :], axis=-2, dtype=float)


def _in_turn(starts: Array, logs: Transitions, rng: np.random.Generator) -> Array:
    """Shuffle the windows' first rows, with controllers taking turns, so that any run of them is varied."""
    starts = rng.permutation(starts)
    starts = starts[np.argsort(logs.controller[starts], kind="stable")]
    controller = logs.controller[starts]
    return starts[np.argsort(np.arange(len(starts)) - np.searchsorted(controller, controller), kind="stable")]
