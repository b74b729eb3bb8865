"""Syncing a copy to another copy's observation must take.

Each copy is synced once, to a target drawn independently of it, and then all take the same action. A column
that was set follows the target; one that was not follows the copy's own last value. Fitting both weights
needs no equal seeds, and noise and hidden state only widen the error bars.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.simulators.random_actions import actions_at, shape_of
from offenv.simulators.sync_check.runs import row_count, run

_STEPS = 7
_FEWEST_ROWS = 12
_MOST_SUSPECTS = 4


class Ignored(NamedTuple):
    column: int
    certain: bool  # otherwise it may only reflect hidden state that soon fades, as an accelerometer does


@dataclass(frozen=True)
class _Trial:
    """Each is `(rows, columns)`."""

    own: Array
    target: Array
    outcome: Array


class _Weights(NamedTuple):
    own: float
    target: float
    own_error: float
    target_error: float

    @property
    def took(self) -> bool:
        return abs(self.target) > 0.1 + 3 * self.target_error

    @property
    def lasts(self) -> bool:
        """Its own value hardly fades, as with a position, a goal or a clock."""
        return self.own > 0.92 and self.own - 4 * self.own_error > 0.2

    def follows_own(self, tolerance: float) -> bool:
        """Whether it clearly follows its own value, and the target by less than that share."""
        persistence = min(self.own, 1)
        return (
            self.own - 4 * self.own_error > 0.2
            and self.target - self.target_error < tolerance * persistence
            and self.target + 2 * self.target_error < 0.6 * persistence
        )


def ignored_by_sync(sim: BatchedSimulator, level: float) -> list[Ignored]:
    """The columns that do not take, when the action that follows is at `level` of its range."""
    trials = _Trials(sim, level)
    whole = trials.sync(trials.times, trials.donors)
    weights = [_fit(whole, column) for column in range(whole.own.shape[1])]
    if not isinstance(sim.spec.observation_space, Box):
        wrong = weights[0].follows_own(0.15) and weights[0].own > 0.6
        return [Ignored(0, True)] if wrong or _moves_as_if_unsynced(whole, trials.unsynced()) else []

    nothing_took = not any(weight.took for weight in weights)
    if nothing_took and _has_no_effect(whole, trials.sync(trials.times, None)):
        return [Ignored(int(column), True) for column in np.flatnonzero((whole.own != whole.target).any(0))]

    suspects = [column for column, weight in enumerate(weights) if weight.follows_own(0.4) or weight.lasts]
    ignored = []
    for column in sorted(suspects, key=lambda c: -weights[c].own)[:_MOST_SUSPECTS]:
        # Other columns can mask the target's effect, through stiff springs say; so move this one alone.
        try:
            alone = _fit(trials.sync(trials.times, trials.donors, column), column)
        except InputError:  # it takes only observations that it could have made
            alone = weights[column]
        if not alone.follows_own(0.15):
            continue
        # At the start, no past action is hidden in the state, so none can explain the column.
        at_start = _fit(trials.sync(np.zeros_like(trials.times), trials.starts), column)
        certain = nothing_took or weights[column].lasts or at_start.follows_own(0.4)
        if certain or weights[column].own > 0.6:
            ignored.append(Ignored(column, certain))
    return ignored


class _Trials:
    def __init__(self, sim: BatchedSimulator, level: float) -> None:
        space, steps, rows = sim.spec.action_space, _STEPS, row_count(sim)
        if not isinstance(sim.spec.observation_space, Box):
            steps, rows = 4, max(rows, 160)  # a discrete outcome says less, so spend the time on more rows
        rng = np.random.default_rng(1)
        self._simulator = sim
        self._action = actions_at(space, np.full(shape_of(space), level))
        others, self._actions = actions_at(space, rng.random((2, steps, rows, *shape_of(space))))
        other = run(sim, others, seed=1)
        # Steps differ as well as copies, so that clocks do, and so do copies with one and the same start.
        alive = np.argwhere(other.stepped)
        self.donors = other.observation[tuple(rng.choice(alive, rows, replace=False).T)]
        self.times = rng.choice(alive[:, 0], rows)
        self.starts = other.observation[0]

    def unsynced(self) -> _Trial:
        return self.sync(self.times, None, seed=3)

    def sync(self, times: Array, donors: Array | None, column: int | None = None, seed: int = 2) -> _Trial:
        """Sync each row at its time to its donor: to all of it, or to one column."""
        rows = np.arange(len(times))
        actions = self._actions[: times.max() + 1].copy()
        actions[times, rows] = self._action

        def targets(step: int, batch: slice, own: Array) -> Array | None:
            due = times[batch] == step
            if donors is None or not due.any():
                return None
            place = due if column is None else (due, column)
            target = own.copy()
            target[place] = donors[batch][place]
            return target

        result = run(self._simulator, actions, seed, targets)
        kept = result.stepped[times, rows]
        own, outcome = result.observation[times, rows], result.observation[times + 1, rows]
        return _Trial(*(self._columns(x)[kept] for x in (own, own if donors is None else donors, outcome)))

    def _columns(self, observation: Array) -> Array:
        columns = observation.reshape(len(observation), -1).astype(np.float64)
        angles = list(self._simulator.spec.angles)
        columns[:, angles] = np.sin(columns[:, angles])
        return columns


def _fit(trial: _Trial, column: int) -> _Weights:
    """Least squares of the outcome on (own, target), with errors that allow for outliers (HC3)."""
    inputs = np.column_stack([trial.own[:, column], trial.target[:, column]])
    if len(inputs) < _FEWEST_ROWS or inputs.std(axis=0).min() <= 1e-9 + 1e-6 * np.abs(inputs).max():
        return _Weights(0, 0, math.inf, math.inf)
    inputs = np.column_stack([inputs - inputs.mean(axis=0), np.full(len(inputs), inputs.std())])
    solver = np.linalg.pinv(inputs)
    weights = solver @ trial.outcome[:, column]
    leverage = np.einsum("ij,ji->i", inputs, solver)
    if leverage.max() > 0.9:  # one row decides the fit
        return _Weights(0, 0, math.inf, math.inf)
    residual = (trial.outcome[:, column] - inputs @ weights) / (1 - leverage)
    errors = np.sqrt(solver**2 @ residual**2)
    return _Weights(weights[0], weights[1], errors[0], errors[1])


def _has_no_effect(synced: _Trial, unsynced: _Trial) -> bool:
    """With equal seeds nothing differs, although the outcome plainly depends on the observation."""
    if len(synced.own) < _FEWEST_ROWS or not np.array_equal(synced.outcome, unsynced.outcome):
        return False
    own, outcome = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9) for x in (synced.own, synced.outcome))
    correlation = np.abs(own.T @ outcome).max() / len(own)
    return bool(correlation > math.tanh(5 / math.sqrt(len(own) - 3)))


def _moves_as_if_unsynced(synced: _Trial, reference: _Trial) -> bool:
    """For states in no order: is each outcome likelier from the copy's own state than from its target?"""
    same_outcome = synced.outcome == reference.outcome.T
    from_own, from_target = synced.own == reference.own.T, synced.target == reference.own.T
    usable = from_own.any(axis=1) & from_target.any(axis=1) & (synced.own != synced.target)[:, 0]
    if usable.sum() < _FEWEST_ROWS:
        return False
    own, target = (same_outcome[usable].mean(axis=1, where=rows[usable]) for rows in (from_own, from_target))
    lead = own - target
    return bool(lead.mean() > 0.02 + 4.5 * lead.std() / math.sqrt(len(lead)))
