"""Find mistakes in the set-up: accept a hypothesis about the logs only if no real gap does as well."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from typing import TypeVar

import numpy as np
from gymnasium.spaces import Box

from offenv.checks import hypotheses
from offenv.checks.hypotheses import Hypothesis, mistake
from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.diagnostics import Diagnostic
from offenv.core.errors import InputError
from offenv.core.progress import stage
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.rollouts.probing import random_action_rollouts
from offenv.rollouts.replay import replay

_STRETCHES, _LENGTH, _WARM_UP = 16, 12, 3  # hidden state is unknown at the start of a stretch
_FEWEST_ROWS = 30
_FLOOR = 2e-3  # a squared error below this share of a column's motion is as good as none
_SUSPECT = 0.03
_WORST = 4.0
_ROUNDS = 3
_MOST_HYPOTHESES = 600  # in a round
_PERIODS = np.geomspace(0.05, 20, 241)
_SLIGHTEST_PERIOD = np.log(1.35)  # less than that, and drag or a heavier load looks the same
T = TypeVar("T")


def find_mistakes(sim: BatchedSimulator, logs: Transitions, seed: int, budget: Budget) -> list[Diagnostic]:
    """Name the mistakes that the logs seem to hold. One that a real delay looks like is only a note."""
    if not sim.can_sync:
        return []
    search = _Search(sim, logs, seed, budget)
    if np.sum(search.judged) < _FEWEST_ROWS:
        return []
    found: list[Diagnostic] = []
    with stage("Checking the set-up", _ROUNDS) as advance:
        for _ in range(_ROUNDS):
            errors, hypothesis = search.best_hypothesis()
            if hypothesis is None:
                late = hypotheses.delayed(search.logs, sim.spec)
                if _explains(search.errors(late.logs), errors, late.gain):
                    found.append(late.diagnostic)
                break
            found.append(hypothesis.diagnostic)
            if hypothesis.logs is search.logs:
                break
            search.logs = hypothesis.logs
            advance(1)
    return found


class _Search:
    """Replays short stretches of the logs under each hypothesis, and compares their one-step errors."""

    def __init__(self, sim: BatchedSimulator, logs: Transitions, seed: int, budget: Budget) -> None:
        self._simulator, self._seed, self._budget = sim, seed, budget
        self._extremes = np.array([logs.command.min(axis=0), logs.command.max(axis=0)])
        self.logs = logs.stretches(_STRETCHES, _LENGTH, stream(seed, "set-up"))
        lengths, time = self.logs.lengths[self.logs.episode], self.logs.time
        # A shifted hypothesis has no action for a stretch's last step.
        self.judged = (time >= np.minimum(_WARM_UP, lengths // 4)) & (time < lengths - 1)
        self._continuous = isinstance(sim.spec.observation_space, Box)

    def best_hypothesis(self) -> tuple[Array, Hypothesis | None]:
        """Return the errors of the logs as they stand, and a hypothesis that explains them, if any does."""
        steps = self._steps(self.logs)
        errors = self._errors(steps)
        tried = [(self.errors(each.logs), each) for each in self._affordable(self._hypotheses(errors))]
        if steps is not None and self._continuous:
            tried.append(self._other_period(*steps))
        better = [(own, each) for own, each in tried if _explains(own, errors, each.gain)]
        if not better:
            return errors, None
        own, best = min(better, key=lambda pair: _loss(pair[0]))
        if best.skip_gain_check:
            return errors, best
        gaps = self._affordable(hypotheses.real_gaps(self.logs, self._simulator.spec))
        null_errors = min((errors, *map(self.errors, gaps)), key=_loss)
        return errors, best if _explains(own, null_errors, best.gain) else None

    def errors(self, logs: Transitions) -> Array:
        """Return the predictions' squared error as a share of the squared motion, by column."""
        return self._errors(self._steps(logs))

    def _hypotheses(self, errors: Array) -> Iterator[Hypothesis]:
        logs, spec = self.logs, self._simulator.spec
        yield hypotheses.shifted(logs, spec)
        yield from hypotheses.stretched(logs, spec, self._extremes)
        if len(suspects := np.flatnonzero(errors > _SUSPECT)):
            seen = hypotheses.of_observations(logs, suspects, self._simulated) if self._continuous else ()
            yield from filter(self._is_safe, chain(hypotheses.of_actions(logs, spec), seen))

    def _is_safe(self, hypothesis: Hypothesis) -> bool:
        """Return whether it keeps the simulator near states that it or the logs have already been in."""
        if hypothesis.logs.observation is self.logs.observation:
            return True
        own, logged, simulated = (
            np.abs(each).max(axis=0)
            for each in (hypothesis.logs.observation, self.logs.observation, self._simulated)
        )
        return bool(np.all((own <= logged) | (own <= 4 * simulated)))

    @cached_property
    def _simulated(self) -> Array:
        return random_action_rollouts(self._simulator, self.logs, self._budget, stream(self._seed, "set-up"))[
            0
        ]

    def _affordable(self, candidates: Iterator[T]) -> Iterator[T]:
        count = self._budget.setup_check / len(self.logs) / self._budget.step_cost(self._simulator)
        return islice(candidates, int(np.clip(count, 12, _MOST_HYPOTHESES)))

    def _steps(self, logs: Transitions) -> tuple[Array, Array] | None:
        """Return the real and the simulated step, `(rows, columns)`; None if the simulator fails."""
        try:
            predictions = replay(self._simulator, logs, logs.action[None], stream(self._seed, "set-up"))
        except InputError:
            return None
        rows, spec = predictions.valid[0] & self.judged, self._simulator.spec
        start, real, predicted = (
            logs.observation[rows],
            logs.next_observation[rows],
            predictions.observation[0, rows],
        )
        if not len(start):
            return None
        if not self._continuous:
            return np.ones((len(start), 1)), 1.0 * (real == predicted)[:, None]
        real, predicted = (spec.without_exogenous(spec.difference(each, start)) for each in (real, predicted))
        return real, predicted

    def _errors(self, steps: tuple[Array, Array] | None) -> Array:
        if steps is None:
            return np.full(len(self.logs.observation_names), _WORST)
        real, predicted = steps
        rounding = (1e-6 * np.abs(self.logs.observation).max(axis=0)) ** 2 + 1e-20
        motion = np.maximum(np.mean(real**2, axis=0), np.mean(predicted**2, axis=0))
        return np.mean((real - predicted) ** 2, axis=0) / (motion + rounding)

    def _other_period(self, real: Array, predicted: Array) -> tuple[Array, Hypothesis]:
        """Find the one factor on the simulator's motion that fits best, as another control period would."""
        factor = min(_PERIODS, key=lambda factor: _loss(self._errors((real, factor * predicted))))
        errors, dt = self._errors((real, factor * predicted)), self._simulator.spec.dt
        clearest = self.logs.observation_names[
            np.argmin((errors + _FLOOR) / (self._errors((real, predicted)) + _FLOOR))
        ]
        period = f", as if a step were {factor * dt:.2g} s and not {dt:.3g} s" if dt else ""
        reason = (
            f"The control period looks wrong: in one step {clearest} and the rest move {factor:.2g} times as "
            f"far as in the simulator{period}. Log at the simulator's rate, or change its step."
        )
        several = np.sum(np.any(real != 0, axis=0)) > 1
        clear = several and abs(np.log(factor)) > _SLIGHTEST_PERIOD
        return errors, Hypothesis(
            self.logs, mistake("other-period", reason, [clearest]), gain=6.0 if clear else np.inf
        )


def _loss(errors: Array) -> float:
    return float(np.log(errors + _FLOOR).sum())


def _explains(errors: Array, otherwise: Array, gain: float) -> bool:
    """Whether some column is far better, none is much worse, and so is the whole."""
    better = np.max((otherwise + _FLOOR) / (errors + _FLOOR)) > gain
    return bool(
        better
        and np.all(errors < 2 * otherwise + _SUSPECT)
        and _loss(otherwise) - _loss(errors) > np.log(gain)
    )
