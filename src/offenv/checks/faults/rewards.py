"""Spikes in the rewards. A bonus or a penalty has a cause in the step, and a spike has none."""

import numpy as np

from offenv.checks.faults.robust import positive, size
from offenv.checks.faults.spikes import SURPRISING
from offenv.checks.faults.subject import Subject
from offenv.checks.faults.wild import ABSURD, WILD, wildness
from offenv.core.arrays import Array

_MOST = 200  # spikes that are looked into; more are part of the task
_NEIGHBOURS = 3
_IMPOSSIBLE = 20 * ABSURD  # times the other rewards' reach: no penalty is taken to be so large


def spiked_rewards(subject: Subject) -> Array:
    """Return the rows whose reward is far from that of any step like theirs, and from the simulator's."""
    logs, spec = subject.logs, subject.spec
    if np.isnan(logs.reward).any() or (subject.sim is not None and subject.sim.can_score):
        return np.zeros(len(logs), bool)
    rows = wildness(logs.reward[:, None], logs.episode)[:, 0] > 0
    if not rows.any():
        return rows
    middle = np.median(logs.reward)
    distance = np.abs(logs.reward - middle)
    reach = max(distance[~rows].max(), abs(middle))
    if (simulated := subject.simulated) is not None:
        reach = max(reach, np.abs(simulated.reward[simulated.valid] - middle).max(initial=0))
    rows &= distance > WILD * reach
    low, high = spec.reward_range
    certain = rows & ((logs.reward < low) | (logs.reward > high))
    # What an episode pays as it ends is compared with the other ends only.
    for ends in (logs.terminated, np.isin(np.arange(len(logs)), logs.last_rows) & ~logs.terminated):
        if (rows & ends).sum() > ends.sum() / 4:
            rows &= ~ends
    certain |= rows & (distance > _IMPOSSIBLE * reach)
    rows &= ~logs.terminated
    if subject.continuous and subject.motion.fitted:
        rows &= subject.motion.surprise < SURPRISING
    if rows.sum() > _MOST:
        return certain
    for row, explained in zip(np.flatnonzero(rows), _has_a_cause(subject, rows), strict=True):
        rows[row] = not explained
    return rows | certain


def _has_a_cause(subject: Subject, rows: Array) -> list[bool]:
    """Whether each step is unlike any other, or the steps most like it are paid as oddly."""
    logs, spec = subject.logs, subject.spec
    if not subject.continuous:
        alike = [
            (logs.observation == logs.observation[row])
            & (logs.next_observation == logs.next_observation[row])
            for row in np.flatnonzero(rows)
        ]
        return [np.sum(each & ~rows) < _NEIGHBOURS * np.sum(each & rows) for each in alike]
    steps = np.hstack([spec.encode(logs.observation, logs.action), logs.next_observation])
    steps = steps / positive(size(steps - np.median(steps, axis=0)))
    low, high = steps[~rows].min(axis=0), steps[~rows].max(axis=0)
    found = []
    for row in np.flatnonzero(rows):
        nearest = np.argpartition(np.sum((steps - steps[row]) ** 2, axis=1), _NEIGHBOURS)[: _NEIGHBOURS + 1]
        apart = nearest[logs.episode[nearest] != logs.episode[row]]
        found.append(bool(rows[apart].any() or (steps[row] < low).any() or (steps[row] > high).any()))
    return found
