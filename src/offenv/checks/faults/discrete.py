"""Faults in discrete observations: moves from one state to another that nothing else makes."""

import numpy as np
from scipy.special import bdtrc

from offenv.checks.faults.series import codes, reading_of
from offenv.checks.faults.subject import Subject
from offenv.core.arrays import Array

_CHANCE = 1e-3  # of a false alarm, in one set of logs
_SIGNIFICANT = 5.0  # standard errors
_VISITS = 20  # to a state, which show where it can lead


def strange_steps(subject: Subject, doubted: Array | None = None) -> tuple[Array, Array]:
    """Return the moves that no other episode or the simulator makes, and the visits to each row's state.

    The `doubted` rows do not vouch for others.
    """
    logs = subject.logs
    trusted = logs.next_known if doubted is None else logs.next_known & ~doubted
    moves = _moves(subject, logs.observation, logs.next_observation)
    seen = moves[trusted][np.unique(codes(moves, logs.episode)[trusted], return_index=True)[1]]
    witnesses = np.searchsorted(seen, moves, "right") - np.searchsorted(seen, moves)
    strange = logs.next_known & (witnesses <= trusted)
    if (simulated := subject.simulated) is not None:
        strange &= ~np.isin(moves, _moves(subject, logs.observation, simulated.observation)[simulated.valid])
    state = codes(logs.observation)
    return strange, np.bincount(state, trusted)[state]


def lawless_groups(subject: Subject, group: Array) -> Array:
    """Return the groups of rows that the other groups' dynamics predict worse than a blind guess does.

    This serves where every move is possible, and some are only likelier than others.
    """
    logs = subject.logs

    def count(*keys: Array) -> Array:
        code = codes(*keys, logs.next_known)
        return np.bincount(code)[code]

    cell, reached = (logs.observation, logs.action), logs.next_observation
    visits, same = (count(*keys) - count(*keys, group) for keys in (cell, (*cell, reached)))
    blind = count(reached) / len(logs)
    judged = logs.next_known & (visits >= _VISITS / 4)
    if judged.sum() < _VISITS:
        return np.zeros(group.max() + 1, bool)
    # A log likelihood ratio, hedged so that no rare move, such as a burst of demand, counts for much.
    gain = np.log((1 + (same + blind) / (visits + 1) / blind) / 2)
    total, rows = np.bincount(group, gain * judged), np.bincount(group, judged)
    shortfall = rows * gain[judged].mean() - total
    return (
        (total < 0) & (rows >= _VISITS / 2) & (shortfall > _SIGNIFICANT * gain[judged].std() * np.sqrt(rows))
    )


def garbled_episodes(subject: Subject) -> Array:
    """Return the episodes that are mostly strange moves, where the others have few."""
    logs, (strange, visits) = subject.logs, strange_steps(subject)
    # Without a simulator, any move out of a state that no other episode visits is strange.
    own = codes(logs.observation, logs.episode)
    judged = logs.next_known & (visits > np.bincount(own)[own])
    if subject.simulated is not None:
        judged |= logs.next_known & subject.simulated.valid
    count, total = (np.bincount(logs.episode, each).astype(int) for each in (strange & judged, judged))
    share = count / np.maximum(total, 1)
    usual = max(float(np.quantile(share, 0.75)), 1 / 4)
    unlikely = bdtrc(np.maximum(count - 1, 0), total, usual) < _CHANCE / logs.episodes
    return ((share > 2 * usual) & unlikely) | lawless_groups(subject, logs.episode)


def spiked_states(subject: Subject) -> Array:
    """Return the `readings` that a strange move reaches and another leaves, as if they had been skipped."""
    logs, (strange, visits) = subject.logs, strange_steps(subject)
    cells = np.zeros((len(logs) + logs.episodes, 1), bool)
    rows = np.flatnonzero(strange[:-1] & strange[1:] & (logs.time[1:] > 0) & (visits[:-1] >= _VISITS))
    # Real slips are strange too, and two may come in a row.
    slips = (np.sum(strange & (visits >= _VISITS)) - len(rows)) / len(logs)
    if not len(rows) or len(logs) * slips**2 > 50 * _CHANCE:
        return cells
    usual = logs.next_known & ~strange
    before, after = logs.observation[usual], logs.next_observation[usual]
    for row in rows[visits[rows + 1] >= _VISITS / 4]:
        near = after[before == logs.observation[row]]
        reachable = np.union1d(near, after[np.isin(before, near)])
        around = np.union1d(reachable, after[np.isin(before, reachable)])
        skipped = logs.next_observation[row + 1] in reachable and logs.next_observation[row] not in around
        cells[reading_of(logs)[row] + 1] = skipped
    return cells


def _moves(subject: Subject, before: Array, after: Array) -> Array:
    low = min(before.min(), after.min(), subject.logs.next_observation.min())
    return ((before - low) << 31) + after - low
