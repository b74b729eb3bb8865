"""Sensors that stick. A joint at rest repeats its value too, but then the other columns agree."""

from functools import cached_property

import numpy as np

from offenv.checks.faults.robust import Regression, evenly, positive, size, spread
from offenv.checks.faults.series import covered, runs, shifted
from offenv.checks.faults.spikes import SURPRISING
from offenv.checks.faults.subject import Subject
from offenv.core.arrays import Array

_SHORTEST = 4  # steps without a change
_FEWEST_MOVES = 30
_MOST_ROWS = 8000  # that show how well the other columns tell of one
_WITNESS = 0.5  # the others' error about a column, as a share of its spread, under which they count
_CONTRADICTS = 4.0  # times that error
_SLIGHTEST = 0.1  # of a column's standard deviation; a smaller lost motion does no harm
_COUNTS = 8  # of an encoder, which it may lag by
_RARE = 0.02  # the share of steps in which a column that never rests may repeat its value
# Correlations of successive moves: -0.5 for sensor noise, 0 for a jostled speed, and near 1 for a position.
_NOISY, _JOSTLED = -0.2, 0.3
_AT_REST = 0.1  # of the usual move


def frozen_steps(subject: Subject) -> Array:
    """Return `(rows, columns)`: the steps over which a column held its value while the system moved."""
    logs, spec = subject.logs, subject.spec
    still = (logs.observation == logs.next_observation) & logs.next_known[:, None]
    sensors = np.sum(~still & logs.next_known[:, None], axis=0) >= _FEWEST_MOVES
    sensors[list(spec.exogenous)] = False
    held, frozen = np.zeros_like(still), np.zeros_like(still)
    for column in np.flatnonzero(sensors & still.any(axis=0)):
        starts, stops = runs(still[:, column], logs.episode)
        # A slow sensor holds every value for a while.
        moves = np.sum(~still[:, column])
        lengths = np.append(stops - starts, np.zeros(max(moves - len(starts), 0)))
        long = stops - starts >= max(_SHORTEST, 3 * (np.quantile(lengths, 0.75) + 1))
        held[:, column] = covered(starts[long], stops[long], len(logs))
    if not held.any() or not subject.motion.fitted:
        return frozen
    for column in np.flatnonzero(held.any(axis=0)).tolist():
        frozen[:, column] = _Column(subject, column, still, held).stuck()
    frozen[_blank(subject, held, sensors)] = sensors
    # Columns that stop and start with a stuck one come from the same device.
    for start, stop in zip(*runs(np.any(frozen, axis=1), logs.episode), strict=True):
        moved = ~still[start - 1] if logs.time[start] else ~frozen[start]
        frozen[start:stop] |= held[start:stop].all(axis=0) & moved & (logs.observation[start] != 0)
    return frozen


def _blank(subject: Subject, held: Array, sensors: Array) -> Array:
    """Find the rows in which every column jumps to zero and stays there: padding, or a lost link."""
    logs = subject.logs
    starts, stops = runs((held & (logs.observation == 0))[:, sensors].all(axis=1), logs.episode)
    jump = np.abs(subject.motion.error[starts - 1]) > SURPRISING * subject.motion.scale
    jumped = (logs.time[starts] > 0) & (jump.sum(axis=1) > max(sensors.sum() / 2, 1))
    return covered(starts[jumped], stops[jumped], len(logs))


class _Column:
    """A column that holds its value at times, and what the other columns say of it."""

    def __init__(self, subject: Subject, column: int, still: Array, held: Array) -> None:
        logs, motion = subject.logs, subject.motion
        self._subject, self._column, self._held = subject, column, held
        self._value, self._move = logs.observation[:, column], motion.move[:, column]
        self._free = free = logs.next_known & ~held[:, column]
        self._others = np.flatnonzero(np.arange(held.shape[1]) != column)
        self._starts, self._stops = runs(held[:, column], logs.episode)
        self._usual_move = size(self._move[free])
        self._least = max(_SLIGHTEST * self._value[free].std(), _COUNTS * motion.resolution[column])
        self._never_rests = still[free, column].mean() < _RARE
        products = (self._move[1:] * self._move[:-1])[free[1:] & free[:-1] & (logs.time[1:] > 0)]
        self._persistence = products.sum() / positive(np.sum(self._move[free] ** 2))
        self._hear_witnesses()

    def _hear_witnesses(self) -> None:
        """Infer the move and the value from other columns. Not from actions, which a jam ignores too."""
        logs, move, others = self._subject.logs, self._subject.motion.move, self._others
        before, after = shifted(logs, -1), shifted(logs, 1)
        self._inner = (before + 2 == after) & logs.next_known[before] & logs.next_known[after]
        targets, rows = np.column_stack([self._move, self._value]), self._free & self._inner
        self._implied, self._error, self._credible, self._chief = (
            targets,
            np.zeros(2),
            np.zeros(2, bool),
            None,
        )
        if not len(others) or rows.sum() <= 16 * len(others):
            return

        def features(at: Array) -> Array:
            own = (logs.observation[at], move[before[at]], move[at], move[after[at]])
            return np.hstack([each[:, others] for each in own])

        regression, self._implied = Regression(features, targets, rows), np.zeros_like(targets)
        rows = evenly(np.flatnonzero(rows), _MOST_ROWS)
        asked = np.union1d(rows, np.flatnonzero(self._held[:, self._column]))
        self._implied[asked] = regression(lambda at: np.clip(features(at), *regression.bounds), asked)
        self._error = spread((targets - self._implied)[rows])
        self._credible = self._error < _WITNESS * spread(targets[rows] - np.median(targets[rows], axis=0))
        weights = np.abs(regression.slopes[:, 0]) * regression.deviation
        self._chief = others[np.argmax(weights) % len(others)]

    def stuck(self) -> Array:
        """Return the rows in which it is stuck."""
        spans = [slice(*each) for each in zip(self._starts, self._stops, strict=True)]
        suspect = np.array([not self._has_a_reason(each) for each in spans])
        proven = np.array([one and self._is_stuck(each) for one, each in zip(suspect, spans, strict=True)])
        if self._never_rests and proven.any():  # a sensor that is known to stick gets no benefit of the doubt
            zero = self._value[self._starts] == 0
            proven |= suspect & (~zero | (proven & zero).any())
        return covered(self._starts[proven], self._stops[proven], len(self._value))

    def _has_a_reason(self, run: slice) -> bool:
        """Whether it is at a limit, or is a position or a speed whose partner is at rest too."""
        logs, value = self._subject.logs, self._value[run.start]
        if value in self._limits:
            return True
        beside = np.intersect1d(np.flatnonzero(self._held[run].mean(axis=0) > 0.5), self._others)
        stopped = beside[logs.observation[run.start, beside] == 0]
        if self._credible[0]:
            return self._chief in (beside if value == 0 else stopped)
        return bool(len(beside if value == 0 else stopped))

    @cached_property
    def _limits(self) -> list[float]:
        """Its extremes, if it also comes near them while it moves. A failed sensor jumps to its rail."""
        moving = self._value[self._free]
        margin = np.ptp(moving) / 4
        ends = (self._value.min(), self._value.max())
        return [each for each in ends if moving.min() - margin <= each <= moving.max() + margin]

    def _last_moves(self, run: slice) -> Array:
        """The two before the run; zero at the start of an episode."""
        return (
            self._move[run.start - 2 : run.start] if self._subject.logs.time[run.start] > 1 else np.zeros(2)
        )

    def _is_stuck(self, run: slice) -> bool:
        held, (move, value) = self._value[run.start], self._implied[run][self._inner[run]].T
        if not len(move):
            return False
        speed = np.quantile(np.abs(move), 0.75)
        travelled = np.ptp(np.cumsum(np.append(0, move))) > self._least
        # The move comes first: a jammed joint's value may well disagree with what the other joints imply.
        if self._credible[0]:
            if travelled and speed > _CONTRADICTS * self._error[0]:
                return True
        elif self._credible[1] and np.quantile(np.abs(value - held), 0.75) > max(
            _CONTRADICTS * self._error[1], self._least
        ):
            return True
        if not self._never_rests:
            return False
        if self._persistence < _NOISY:  # noise never gives the same number twice
            return True
        motion = self._subject.motions[-1]
        upset = np.abs(motion.error[run][:, self._others]) / motion.scale[self._others]
        if held == 0 and np.median(upset, axis=0).max(initial=0) > SURPRISING and not self._credible.any():
            return True  # the other columns move as they could not at a speed of zero
        if held == 0 or np.sum(self._value[self._starts] == held) > 1:  # at rest, or against a wall
            return False
        if self._credible[0] and not (travelled and speed > _AT_REST * self._usual_move):
            return False
        return self._stopped_dead(run)

    def _stopped_dead(self, run: slice) -> bool:
        """Whether it stopped without slowing, as it does in few episodes, and the simulator would move on."""
        logs, simulated = self._subject.logs, self._subject.simulated
        if simulated is not None and simulated.valid[run].any():
            expected = simulated.move[run, self._column][simulated.valid[run]]
            if size(expected) < _AT_REST * self._usual_move:
                return False
        earlier, last = np.abs(self._last_moves(run))
        if self._persistence < _JOSTLED:
            return last > 0
        rare = len(np.unique(logs.episode[self._starts])) <= logs.episodes / 2
        # Under a steady brake, the last move is at most half of the one before it.
        return bool(rare and last > max(earlier / 2, _AT_REST * self._usual_move))
