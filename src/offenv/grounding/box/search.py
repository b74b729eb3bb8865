"""System identification of the actuator and the observer, by replaying the logs under each candidate.

The two are searched together, since sensor noise hides a delay and a delay can pass for noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import Space, clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.actuator import Actuator
from offenv.grounding.box.data import FitData, rms
from offenv.grounding.box.extrapolation import driven_by
from offenv.grounding.box.regression_fit import EXPLAINED
from offenv.learning.folds import Split
from offenv.learning.scaling import Scaling
from offenv.learning.significance import significant, total_and_error
from offenv.learning.sparse import least_squares
from offenv.learning.whitening import autocorrelation
from offenv.rollouts.replay import Replay

# Coarse first tries, which later rounds refine in steps that halve.
_DELAYS, _LAGS, _GAINS = (1, 2, 3, 4, 6, 9), (0.3, 0.6, 0.8, 0.9), (0.5, 0.75, 1.3)
_BACKLASHES = (0.02, 0.06, 0.14)
_OBSERVER_GAINS = (0.5, 0.2, 0.07, 0.02)
_GAIN_STRIDES = (1.08, 1.02, 1.005, 1.001)  # for a gain that passes the limits, which nothing later can mend
_ROUNDS = 5
_MOST_ROWS, _FEWEST_ROWS, _LONGEST = 8000, 800, 400  # of the logs; a few numbers need no more
_OFTEN_LIMITED = 0.01  # the share of actions past the limits, from which going past them is worth a try
# A change must gain this many standard errors on held-out controllers, and this much in the log of a squared
# error. Both were chosen on the development stand-ins; `offenv bench no-harm` checks them.
_CLEAR, _SMALLEST_GAIN = 2.5, 0.04
_UNDONE = -0.15  # sensor noise gives errors a lag-one autocorrelation of up to -0.5; this is the least


@dataclass(frozen=True)
class Candidate:
    """One setting of the actuator and of the observer's gains."""

    actuator: Actuator
    observer_gain: tuple[float, ...]


def best_candidate(data: FitData) -> Candidate:
    """Return the actuator and the observer gains that predict the logs best. The search runs once."""
    if not isinstance(found := data.cache.get("actuator and observer"), Candidate):
        logs, rows = data.logs, data.usable_rows(data.nominal)
        first, second = data.errors(data.nominal, rows)
        found = Candidate(Actuator(), (1.0,) * first.shape[1])
        if (rms(first) > data.rounding).any():
            encoded = data.spec.encode(logs.observation[rows], logs.action[rows])
            residual = _less_linear_fit((first + second) / 2, _with_constant(encoded))
            noisy = np.array([autocorrelation(each, logs.time[rows], 1)[1] < _UNDONE for each in residual.T])
            found = _Search(data, floor=1e-3 * rms(first) ** 2 + (10 * data.rounding) ** 2).run(found, noisy)
        data.cache["actuator and observer"] = found
    return found


class _Search:
    """A coordinate search on the one-step prediction error, over a sample of the logs.

    `floor` is the squared error, by column, below which nothing more is to be gained.
    """

    def __init__(self, data: FitData, floor: Array) -> None:
        rows = int(
            np.clip(
                data.budget.actuator_candidate / data.budget.step_cost(data.sim), _FEWEST_ROWS, _MOST_ROWS
            )
        )
        self._data, self._floor, self._space = data, floor, data.spec.action_space
        self._logs: Transitions = data.logs.beginnings(*data.logs.affordable(rows, _LONGEST, data.rng))
        self._split = Split.of(self._logs.episode, self._logs.controller, data.rng)

    def run(self, chosen: Candidate, noisy: Array) -> Candidate:
        """Take one change at a time while held-out controllers prefer it. Filter only `noisy` columns."""
        pending: list[Candidate] = []
        for index in range(_ROUNDS):
            neighbours = _neighbours(chosen, self._space, noisy, index)
            candidates = list(dict.fromkeys([chosen, *neighbours, *pending]))
            candidates += [other for each in candidates for other in self._past_limits(each, chosen)]
            losses = self._losses(candidates)
            best = self._held_out_choice(losses.sum(axis=2))
            # An observer may help some columns and hurt others: the mix of the best for each is tried next.
            same = [i for i, candidate in enumerate(candidates) if candidate.actuator == chosen.actuator]
            by_column = losses[same].sum(axis=1)
            by_column[0] -= _SMALLEST_GAIN * len(self._logs)
            mixed = tuple(
                candidates[same[i]].observer_gain[c] for c, i in enumerate(by_column.argmin(axis=0))
            )
            chosen = candidates[best]
            pending = [replace(chosen, observer_gain=mixed)]
            if best == 0 and pending[0] in candidates:
                break
        return self._refine_gain(chosen) if chosen.actuator.passes_limits else chosen

    def _replay(self, candidates: Sequence[Candidate]) -> tuple[Replay, Array]:
        """Return predictions and applied actions. All or none of the candidates pass the limits."""
        data, actuators = self._data, [each.actuator for each in candidates]
        by_actuator = {
            actuator: actuator.applied_along(self._logs, self._space) for actuator in set(actuators)
        }
        applied, gains = (
            np.stack([by_actuator[each] for each in actuators]),
            [each.observer_gain for each in candidates],
        )
        return data.replay(
            driven_by(actuators[0], data.sim, data.manifold), self._logs, applied, np.array(gains)
        ), applied

    def _losses(self, candidates: list[Candidate]) -> Array:
        """Return each group's rows times its log mean squared error, `(candidates, groups, columns)`."""
        found = {}
        for passes in {each.actuator.passes_limits for each in candidates}:
            alike = [each for each in candidates if each.actuator.passes_limits == passes]
            predictions, applied = self._replay(alike)
            found |= {each: self._log_errors(predictions, i, applied[i]) for i, each in enumerate(alike)}
        return (
            np.array([found[each] for each in candidates])
            * self._split.totals(np.ones(len(self._logs)))[:, None]
        )

    def _log_errors(self, predictions: Replay, variant: int, applied: Array) -> Array:
        """Return each group's log mean squared error under one candidate, `(groups, columns)`.

        What a linear term or the last two errors explain is taken off first. The residual and noise stages
        can mend that part, so a candidate earns no credit for it.
        """
        data, logs, split = self._data, self._logs, self._split
        usable = (predictions.valid[variant] & logs.next_known)[:, None]
        error = usable * data.manifold.minus(
            data.spec, logs.next_observation, predictions.observation[variant]
        )
        earlier = [np.roll(error, lag, axis=0) * (logs.time >= lag)[:, None] for lag in (1, 2)]
        features = usable * np.column_stack(
            [_with_constant(data.spec.encode(predictions.start[variant], applied)), *earlier]
        )
        residual = _less_linear_fit(
            error, features if features.shape[1] < len(logs) / 10 else features[:, :1], 1e-8
        )
        rows = np.maximum(split.totals(usable[:, 0]), 1)
        # A false gain may tidy a tiny remainder while it makes a large error for the linear term to undo.
        floor = np.maximum(self._floor, EXPLAINED * np.mean(error**2, axis=0))
        return np.log(np.column_stack([split.totals(column**2) / rows for column in residual.T]) + floor)

    def _held_out_choice(self, losses: Array) -> int:
        """Return the best candidate, if choosing without each fold gains on it; else 0, the incumbent."""
        folds, gain = self._split.controller_fold, np.zeros(self._split.groups)
        for fold in np.unique(folds):
            choice = np.argmin(losses[:, folds != fold].sum(axis=1))
            gain[folds == fold] = (losses[0] - losses[choice])[folds == fold]
        clear = significant(*total_and_error(gain), _CLEAR) and gain.sum() > _SMALLEST_GAIN * len(self._logs)
        return int(np.argmin(losses.sum(axis=1))) if clear else 0

    def _past_limits(self, candidate: Candidate, chosen: Candidate) -> list[Candidate]:
        """Return the same gain with no limit, if that is new and would often matter."""
        actuator = candidate.actuator
        only_gain = replace(candidate, actuator=replace(actuator, gain=chosen.actuator.gain)) == chosen
        if actuator.passes_limits or actuator.gain <= 1 or not only_gain or self._data.sim.max_batch < 2:
            return []
        wanted = actuator.gain * self._logs.action
        often = np.mean(wanted != clip_to(self._space, wanted)) > _OFTEN_LIMITED
        return [replace(candidate, actuator=replace(actuator, passes_limits=True))] if often else []

    def _refine_gain(self, chosen: Candidate) -> Candidate:
        """Refine the gain by a grid search on L1 loss. Extrapolating gives outliers, which bias L2 low."""
        data, logs = self._data, self._logs
        for stride in _GAIN_STRIDES:
            gains = chosen.actuator.gain * stride ** np.arange(-2, 3)
            candidates = [
                replace(chosen, actuator=replace(chosen.actuator, gain=float(gain))) for gain in gains
            ]
            predictions = self._replay(candidates)[0]
            errors = np.abs(
                data.manifold.minus(data.spec, logs.next_observation[None], predictions.observation)
            )
            sizes = errors[:, predictions.valid.all(axis=0) & logs.next_known].sum(axis=1) / len(logs)
            chosen = candidates[int(np.argmin(np.log(sizes + np.sqrt(self._floor)).sum(axis=1)))]
        return chosen


def _neighbours(candidate: Candidate, space: Space, noisy: Array, index: int) -> Iterator[Candidate]:
    """Yield the candidates that differ in one number, by less in each later round."""
    actuator, stride = candidate.actuator, 0.5 ** max(index - 1, 0)
    delays, changes = [actuator.delay - 1, actuator.delay + 1, *(() if actuator.delay else _DELAYS)], []
    if actuator.delay or actuator.lag:
        changes.append(replace(actuator, holds_first_command=not actuator.holds_first_command))
    if isinstance(space, Box) and space.is_bounded():
        nearby = [0.0, *(actuator.backlash * 1.4**turn for turn in (-stride, stride))]
        changes += [replace(actuator, backlash=x) for x in (nearby if actuator.backlash else _BACKLASHES)]
        if (actuator.lag or actuator.delay % 1) and not actuator.backlash:  # under dither it passes for those
            changes += [
                replace(actuator, delay=actuator.delay // 1, lag=0.0, backlash=x) for x in _BACKLASHES
            ]
    if isinstance(space, Box):
        delays += [actuator.delay - stride / 2, actuator.delay + stride / 2]
        nearby = [0.0, *(actuator.lag**1.4**turn for turn in (-stride, stride))]
        changes += [replace(actuator, lag=lag) for lag in (nearby if actuator.lag else _LAGS)]
        nearby = [1.0, *(actuator.gain * 1.15**turn for turn in (-stride, stride))]
        changes += [replace(actuator, gain=gain) for gain in (nearby if actuator.gain != 1 else _GAINS)]
        if actuator.lag:  # a lag may be standing in for a delay, which shows only when both change
            changes += [replace(actuator, delay=actuator.delay + 1, lag=actuator.lag**p) for p in (1.5, 3)]
    changes += [replace(actuator, delay=float(delay)) for delay in delays if delay >= 0]
    yield from (replace(candidate, actuator=changed) for changed in changes)
    yield from (Candidate(actuator, tuple(np.where(noisy, gain, 1.0).tolist())) for gain in _OBSERVER_GAINS)


def _with_constant(columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns)), Scaling.of(columns)(columns)])


def _less_linear_fit(error: Array, features: Array, ridge: float = 1e-6) -> Array:
    return error - features @ least_squares(features, error, ridge)
