"""Spikes in observations and actions. A real event changes what follows it, and a spike does not."""

import numpy as np
from gymnasium.spaces import Box

from offenv.checks.faults.motion import LAGS, Motion
from offenv.checks.faults.robust import positive, spread
from offenv.checks.faults.series import covered, reading_of, readings, runs, shifted
from offenv.checks.faults.subject import Subject
from offenv.checks.faults.wild import ABSURD, BRIEF, WILD, wildness
from offenv.core.arrays import Array

# In usual errors. These and the ratios were set on the benchmark's systems and the real logs.
SURPRISING, _USUAL = 6.0, 4.0
_EXPLAINED = 4.0  # times smaller that the errors must become without the spike
_JOLTS = 4  # a spike must be twice as large as all but this many of its column's other errors
_SLIGHTEST = 0.2  # of a column's standard deviation; a smaller spike does no harm


def wild_readings(subject: Subject) -> Array:
    """Return the cells of the `readings` that are far out of range, with no sign of a real cause."""
    logs, (values, episode) = subject.logs, readings(subject.logs)
    wild = wildness(values, episode)
    cells = wild > 0
    if not cells.any():
        return cells
    tamed, at = subject.without_readings(cells), reading_of(logs)
    distance = np.abs(values - (middle := np.median(values, axis=0)))
    if (simulated := tamed.simulated) is not None and simulated.valid.any():
        # Contact forces and accelerations are spiky in the simulator too.
        cells &= distance > WILD * np.abs(simulated.observation[simulated.valid] - middle).max(axis=0)
    if not (motion := tamed.motion).fitted:
        return cells & (wild > ABSURD)
    errors = np.abs(motion.errors_under(logs.action)) / motion.scale
    for start, stop in zip(*runs(np.any(cells, axis=1), episode), strict=True):
        own, rows = cells[start:stop].any(axis=0), slice(*np.searchsorted(at, [start - 1, stop]))
        if wild[start:stop].max() <= ABSURD:
            height = np.max(distance[start:stop, own] / motion.scale[own])
            elsewhere = errors[rows][:, ~own].max(initial=0)
            if elsewhere > max(SURPRISING, height / _EXPLAINED):
                cells[start:stop] = False
    return cells


def spiked_readings(subject: Subject) -> Array:
    """Return the cells of the `readings` that leave the motion, which then carries on as if they had not."""
    logs = subject.logs
    cells = np.zeros((len(logs) + logs.episodes, logs.observation.shape[1]), bool)
    for motion in subject.motions:
        cells |= _skipped(motion, subject.motion)
    if len(subject.motions) > 1:  # a jolt that the simulator foresaw is real
        informed, (starts, stops) = subject.motions[-1], runs(np.any(cells, axis=1), readings(logs)[1])
        rows = np.searchsorted(reading_of(logs), starts - 1)
        foreseen = informed.known[rows] & (informed.surprise[rows] < _USUAL)
        cells[covered(starts[foreseen], stops[foreseen], len(cells))] = False
    return cells


def _skipped(motion: Motion, linear: Motion) -> Array:
    """After each surprise, predict on from the prediction, and see whether the log comes back to it."""
    logs, scale, reading = motion.logs, _tail_scale(motion), reading_of(motion.logs)
    z = np.abs(motion.error) / scale
    worst, large = z.max(axis=1), np.abs(motion.error) > _SLIGHTEST * motion.deviation
    first = np.flatnonzero(((z > SURPRISING) & large).any(axis=1))
    lengths = np.zeros(len(first), int)
    peak, columns = worst[first], z[first] > _USUAL
    offset, last = motion.error[first] * columns, logs.last_rows[logs.episode[first]]
    waiting = (logs.time[first] == 0) | (_EXPLAINED * worst[first - 1] < peak) | (worst[first - 1] < _USUAL)
    for length in range(1, BRIEF + 1):
        rows = np.minimum(first + length, last)
        waiting &= (first + length <= last) & motion.known[rows]
        error = motion.error[rows] + linear.carried(rows, offset)
        missed = np.abs(error) / scale
        # A linear model is rough about how one column's spike upsets the others.
        left = np.max(missed * np.where(columns, 1, 2 / _EXPLAINED), axis=1, initial=0)
        left = np.maximum(left, np.where(rows < last, worst[np.minimum(rows + 1, last)], 0))
        back = waiting & (left < np.maximum(np.minimum(peak, worst[rows]) / _EXPLAINED, _USUAL))
        back &= worst[rows] > np.maximum(2 * left, _USUAL)
        lengths[back], waiting, offset = length, waiting & ~back, error * columns
    first, lengths, columns = (each[lengths > 0] for each in (first, lengths, columns))
    # Where contacts make many real jolts, some of them happen to be undone in the next step.
    others = ~covered(first, first + lengths + 1, len(logs)) & (logs.time >= LAGS)
    jolts = np.sort(np.abs(motion.error) * others[:, None], axis=0)[-_JOLTS] if len(first) else 0
    beyond = (np.abs(motion.error[first]) > 2 * jolts) & (z[first] > SURPRISING)
    cells = np.zeros((len(logs) + logs.episodes, len(scale)), bool)
    for at, length, own in zip(
        *(each[beyond.any(axis=1)] for each in (first, lengths, columns)), strict=True
    ):
        cells[reading[at] + 1 : reading[at] + 1 + length] |= own
    return cells


def _tail_scale(motion: Motion) -> Array:
    """Return the usual errors, allowing for the long tails of contacts, but not for spikes themselves."""
    error, logs = motion.error, motion.logs
    before, after = error[shifted(logs, -1)], error[shifted(logs, 1)]
    undone = (error * after < 0) & (_EXPLAINED * np.abs(after) > np.abs(error))
    undone |= (error * before < 0) & (_EXPLAINED * np.abs(before) > np.abs(error))
    # A spike in one column also upsets the others' next step.
    spiky = (undone & (np.abs(error) > SURPRISING * motion.scale)).any(axis=1)
    calm = motion.known & ~spiky & (logs.time >= LAGS)  # earlier actions were not logged
    return np.maximum(motion.scale, spread(error[calm], 0.99)) if calm.any() else motion.scale


def spiked_commands(subject: Subject) -> Array:
    """Return the cells of the commands that stand out from their neighbours, and that had no effect."""
    logs, command = subject.logs, subject.logs.command
    if not isinstance(subject.spec.action_space, Box):
        return np.zeros((len(logs), 1), bool)
    wild = wildness(command, logs.episode)
    around = np.stack([command[shifted(logs, step)] for step in (-1, 0, 1)])
    usual = spread(command - around[[0, 2]].mean(axis=0)) + _SLIGHTEST * spread(
        command - np.median(command, 0)
    )
    cells = (wild > 0) | (np.abs(command - np.median(around, axis=0)) > _USUAL * positive(usual))
    if not (cells.any() and subject.continuous):
        return wild > ABSURD
    tamed = subject.without_commands(cells)
    if not (motion := tamed.motion).fitted:
        return wild > ABSURD
    logged, calmed = (
        np.max(np.abs(motion.errors_under(each.action)) / motion.scale, axis=1) * logs.next_known
        for each in (logs, tamed.logs)
    )
    for start, stop in zip(*runs(np.any(cells, axis=1), logs.episode), strict=True):
        rows = slice(start, min(stop + LAGS - 1, logs.last_rows[logs.episode[start]] + 1))
        before, after = logged[rows].max(), calmed[rows].max()
        if wild[start:stop].any():
            ignored = before > 2 * after
        else:
            ignored = after < _USUAL and before > _EXPLAINED * max(after, _USUAL / 2)
        if not ignored:
            cells[start:stop] = wild[start:stop] > ABSURD
    return cells
