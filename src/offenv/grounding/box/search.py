"""System identification of the actuator and the observer, by replaying the logs under each candidate.

The two are searched together, since sensor noise hides a delay and a delay can pass for noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from offenv.core.arrays import Array
from offenv.core.spec import clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.actuator import Actuator
from offenv.grounding.box.candidates import Candidate, neighbours
from offenv.grounding.box.data import FitData, rms
from offenv.grounding.box.extrapolation import driven_by
from offenv.grounding.box.regression_fit import EXPLAINED
from offenv.learning.folds import Split
from offenv.learning.scaling import Scaling
from offenv.learning.significance import significant, total_and_error
from offenv.learning.sparse import least_squares
from offenv.learning.whitening import autocorrelation
from offenv.rollouts.replay import Replay

_GAIN_STRIDES = (1.08, 1.02, 1.005, 1.001)  # for a gain that passes the limits, which nothing later can mend
_ROUNDS = 5
_MOST_ROWS, _FEWEST_ROWS, _LONGEST = 8000, 800, 400  # of the logs; a few numbers need no more
_OFTEN_LIMITED = 0.01  # the share of actions past the limits, from which going past them is worth a try
# A change must gain this many standard errors on held-out controllers, and this much in the log of a squared
# error. Both were chosen on the development stand-ins; `offenv bench no-harm` checks them.
_CLEAR, _SMALLEST_GAIN = 2.5, 0.04
_UNDONE = -0.15  # sensor noise gives errors a lag-one autocorrelation of up to -0.5; this is the least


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
            floor = 1e-3 * rms(first) ** 2 + (10 * data.rounding) ** 2
            random = bool((rms(first - second) ** 2 / 2 > floor).any())
            found = _Search(data, floor, random=random).run(found, noisy)
        data.cache["actuator and observer"] = found
    return found


class _Search:
    """A coordinate search on the one-step prediction error, over a sample of the logs.

    `floor` is the squared error, by column, below which nothing more is to be gained. A `random` simulator
    replays each candidate in two draws, each with common random numbers. Otherwise a candidate could win by
    a lucky draw, or by turning the simulator's noise down.
    """

    def __init__(self, data: FitData, floor: Array, *, random: bool) -> None:
        self._seeds = data.rng.integers(2**63, size=2).tolist() if random else []
        affordable = data.budget.actuator_candidate / data.budget.step_cost(data.sim) / (2 if random else 1)
        rows = int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS))
        self._data, self._floor, self._space = data, floor, data.spec.action_space
        self._logs: Transitions = data.logs.beginnings(*data.logs.affordable(rows, _LONGEST, data.rng))
        self._split = Split.of(self._logs.episode, self._logs.controller, data.rng)

    def run(self, chosen: Candidate, noisy: Array) -> Candidate:
        """Take one change at a time while held-out controllers prefer it. Filter only `noisy` columns."""
        pending: list[Candidate] = []
        for index in range(_ROUNDS):
            nearby = neighbours(chosen, self._space, noisy, index)
            candidates = list(dict.fromkeys([chosen, *nearby, *pending]))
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

    def _replay(self, candidates: Sequence[Candidate]) -> tuple[list[Replay], Array]:
        """Return each draw's predictions, and the applied actions. All or no candidates pass the limits."""
        data, logs, actuators = self._data, self._logs, [each.actuator for each in candidates]
        by_actuator = {actuator: actuator.applied_along(logs, self._space) for actuator in set(actuators)}
        applied = np.stack([by_actuator[each] for each in actuators])
        gains = np.array([each.observer_gain for each in candidates])
        sim = driven_by(actuators[0], data.sim, data.manifold)
        if not self._seeds:
            return [data.replay(sim, logs, applied, gains)], applied

        def alone(at: int, seed: int) -> Replay:
            # Random numbers are common only among batches of one shape.
            return data.replay(sim, logs, applied[[at]], gains[[at]], np.random.default_rng(seed))

        return [Replay.joined([alone(at, seed) for at in range(len(gains))]) for seed in self._seeds], applied

    def _losses(self, candidates: list[Candidate]) -> Array:
        """Return each group's rows times its log mean squared error, `(candidates, groups, columns)`."""
        found = {}
        for passes in {each.actuator.passes_limits for each in candidates}:
            alike = [each for each in candidates if each.actuator.passes_limits == passes]
            draws, applied = self._replay(alike)
            found |= {each: self._log_errors(draws, i, applied[i]) for i, each in enumerate(alike)}
        return (
            np.array([found[each] for each in candidates])
            * self._split.totals(np.ones(len(self._logs)))[:, None]
        )

    def _log_errors(self, draws: Sequence[Replay], variant: int, applied: Array) -> Array:
        """Return each group's log mean squared error under one candidate, `(groups, columns)`."""
        error, squares, noise = self._errors(draws, variant, applied)
        if self._seeds:  # noise that a candidate takes out of the simulator is put back
            squares += np.maximum(self._nominal_noise - noise, 0)
        # A false gain may tidy a tiny remainder while it makes a large error for the linear term to undo.
        return np.log(squares + np.maximum(self._floor, EXPLAINED * np.mean(error**2, axis=0)))

    @cached_property
    def _nominal_noise(self) -> Array:
        draws, applied = self._replay([Candidate(Actuator(), (1.0,) * len(self._floor))])
        return self._errors(draws, 0, applied[0])[2]

    def _errors(self, draws: Sequence[Replay], variant: int, applied: Array) -> tuple[Array, Array, Array]:
        """Return a candidate's errors, each group's mean squared residual, and the simulator's part in it.

        The residual is the error less what a linear term or the last two errors explain. The residual and
        noise stages can mend that part, so a candidate earns no credit for it.
        """
        data, logs, split = self._data, self._logs, self._split
        usable = (np.all([each.valid[variant] for each in draws], axis=0) & logs.next_known)[:, None]
        errors, residuals = [], []
        for draw in draws:
            error = usable * data.manifold.minus(data.spec, logs.next_observation, draw.observation[variant])
            earlier = [np.roll(error, lag, axis=0) * (logs.time >= lag)[:, None] for lag in (1, 2)]
            features = usable * np.column_stack(
                [_with_constant(data.spec.encode(draw.start[variant], applied)), *earlier]
            )
            enough_rows = features.shape[1] < len(logs) / 10
            errors.append(error)
            residuals.append(_less_linear_fit(error, features if enough_rows else features[:, :1], 1e-8))
        rows = np.maximum(split.totals(usable[:, 0]), 1)
        # With two draws, the variance about their mean is on average that of the mean itself.
        squares, noise = (
            np.column_stack([split.totals(column) / rows for column in each.T])
            for each in (np.mean(residuals, axis=0) ** 2, np.var(residuals, axis=0))
        )
        return np.mean(errors, axis=0), squares, noise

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
            draws = self._replay(candidates)[0]
            real, valid = logs.next_observation[None], np.all([each.valid for each in draws], axis=(0, 1))
            errors = np.mean(
                [data.manifold.minus(data.spec, real, each.observation) for each in draws], axis=0
            )
            sizes = np.abs(errors)[:, valid & logs.next_known].sum(axis=1) / len(logs)
            chosen = candidates[int(np.argmin(np.log(sizes + np.sqrt(self._floor)).sum(axis=1)))]
        return chosen


def _with_constant(columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns)), Scaling.of(columns)(columns)])


def _less_linear_fit(error: Array, features: Array, ridge: float = 1e-6) -> Array:
    return error - features @ least_squares(features, error, ridge)
