"""Replay short stretches of the logs under hypotheses, and measure each column's one-step error."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from gymnasium.spaces import Box

from offenv.checks.set_up.hypothesis import Hypothesis
from offenv.checks.set_up.layout import bounded
from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.rollouts.replay import replay

LENGTH, _WARM_UP = 12, 3  # of a stretch; hidden state is unknown at its start
FLOOR = 2e-3  # a squared error below this share of a column's motion is as good as none
EXPLAINED = 0.03  # and one below this is no reason to search
_CEILING = 400.0  # none counts as more, so that a column at rest cannot decide alone
_BEYOND_STILL = 0.02  # the weight of error beyond 1, which is that of predicting no motion at all
_SAG = 0.02  # the share of its range by which a servo may miss a target that it holds
_CLOSE = 0.25  # and one that misses by less than this share of its motion says no more than that it follows


@dataclass(frozen=True, eq=False)
class Steps:
    """How each column moved in each step, `(rows, columns)`, in the logs and in the simulator."""

    real: Array
    predicted: Array
    judged: Array  # (rows,)
    rounding: Array  # (columns,), a motion too small to mean anything
    most: Array  # (columns,), the error of a prediction that needs no simulator, or infinity

    def errors(self) -> Array:
        """Return each column's squared error as a share of its squared motion.

        Sizes are mean absolute values, since a few impacts would decide a mean square.
        """
        if not self.judged.any():
            return np.full(self.real.shape[1], _CEILING)
        error = np.abs(self.real - self.predicted)[self.judged].mean(axis=0) ** 2
        return np.minimum(error / (self.motion**2 + error / _CEILING), self.most)

    @property
    def motion(self) -> Array:
        return np.abs(self.real[self.judged]).sum(axis=0) / max(self.judged.sum(), 1) + self.rounding

    def predicting(self, predicted: Array) -> Self:
        return replace(self, predicted=predicted)


class Replays:
    """Some stretches of the logs. Each replay draws the same random numbers, so that two can be compared."""

    def __init__(
        self,
        sim: BatchedSimulator,
        stretches: Transitions,
        seed: int,
        servos: Mapping[int, int] | None = None,
        draws: int = 1,
    ) -> None:
        """`servos` gives each action's joint, if it is a target. A prediction is the mean of `draws`."""
        self.sim, self.logs, self._seed, self._servos, self._draws = sim, stretches, seed, servos or {}, draws
        lengths, time = stretches.lengths[stretches.episode], stretches.time
        # A negative delay has no action for a stretch's last step.
        self.judged = (
            (time >= np.minimum(_WARM_UP, lengths // 4)) & (time < lengths - 1) & stretches.next_known
        )
        self._known: dict[Hypothesis, Steps] = {}

    def steps(self, hypothesis: Hypothesis) -> Steps:
        unstretched = replace(hypothesis, period=1.0)
        if unstretched not in self._known:
            (self._known[unstretched],) = self._replayed([unstretched], self.actions(hypothesis))
        steps = self._known[unstretched]
        return steps.predicting(hypothesis.period * steps.predicted)

    def errors(self, hypothesis: Hypothesis) -> Array:
        return self.steps(hypothesis).errors()

    def actions(self, hypothesis: Hypothesis) -> Array:
        return hypothesis.actions(self.logs, self.sim.spec)

    def effect(self, hypothesis: Hypothesis, change: Array) -> Array:
        """Return what a change to the actions adds to the predicted steps."""
        (after,) = self._replayed([hypothesis], self.actions(hypothesis) + change)
        return np.where(after.judged[:, None], after.predicted - self.steps(hypothesis).predicted, 0)

    def together(self, hypotheses: Sequence[Hypothesis]) -> list[Steps]:
        """Replay in one batch, which is faster, but gives each hypothesis other random numbers."""
        found = self._replayed(hypotheses, np.concatenate([*map(self.actions, hypotheses)]))
        if len(hypotheses) == 1 or any(each.judged.any() for each in found):
            return found
        size = math.isqrt(len(hypotheses))  # one of them may have broken the simulator for all
        parts = (hypotheses[first : first + size] for first in range(0, len(hypotheses), size))
        return [steps for part in parts for steps in self.together(part)]

    def _replayed(self, hypotheses: Sequence[Hypothesis], actions: Array) -> list[Steps]:
        logs, spec, count = self.logs, self.sim.spec, len(hypotheses)
        start, end = (
            np.concatenate([each.observations(logged) for each in hypotheses])
            for logged in (logs.observation, logs.next_observation)
        )
        rows, episodes = (np.tile(np.arange(n), count) for n in (len(logs), logs.episodes))
        copies = replace(logs.select(rows, logs.lengths[episodes], episodes), observation=start)
        try:
            found = replay(self.sim, copies, np.stack([actions] * self._draws), stream(self._seed, "set-up"))
            reached, judged = found.observation, found.valid.all(axis=0) & self.judged[rows]
        except InputError:
            reached, judged = start[None], np.zeros(len(rows), bool)
        if isinstance(spec.observation_space, Box):
            real = spec.without_exogenous(spec.difference(end, start))
            predicted = spec.without_exogenous(spec.difference(reached, start).mean(axis=0))
        else:
            real, predicted = np.ones((len(rows), 1)), np.mean(reached == end, axis=0)[:, None]
        parts = (np.split(each, count) for each in (real, predicted, judged, end, actions))
        return [
            Steps(
                real,
                hypothesis.period * predicted,
                judged,
                rounding=1e-6 * np.abs(end).max(axis=0) + 1e-10,
                most=self._tracking_errors(end.reshape(real.shape), actions),
            )
            for hypothesis, real, predicted, judged, end, actions in zip(hypotheses, *parts, strict=True)
        ]

    def _tracking_errors(self, reached: Array, targets: Array) -> Array:
        """Predict that each servo is at its target, which holds even if the simulator's gains are far off."""
        errors, space = np.full(reached.shape[1], np.inf), self.sim.spec.action_space
        if self._servos and isinstance(space, Box):
            actions, columns = list(self._servos), list(self._servos.values())
            positions, sag = reached[:, columns], _SAG * spans(space, targets)[actions]
            miss = np.abs(positions - targets[:, actions]).mean(axis=0)
            spread = np.abs(positions - positions.mean(axis=0)).mean(axis=0)
            errors[columns] = np.maximum(miss / (spread + sag / _CLOSE), _CLOSE) ** 2
        return errors


def loss(errors: Array) -> float:
    """Sum the errors' logarithms, as a likelihood does if each column has noise of its own.

    To do no worse than predicting no motion explains nothing, and only shows the search which way to go.
    """
    logarithms = np.log(errors + FLOOR)
    return float(np.minimum(logarithms, _BEYOND_STILL * logarithms).sum())


def spans(space: Box, actions: Array) -> Array:
    """Return the width of each action's range, or about that of its values if it has no bounds."""
    return np.where(bounded(space), space.high.astype(float) - space.low, 6 * actions.std(axis=0)) + 1e-12


def inward(space: Box, actions: Array, share: float) -> Array:
    """Return a change for each action, of this share of its range, that stays within the bounds."""
    size = share * spans(space, actions)
    return np.where(actions + size <= space.high, size, -size)
