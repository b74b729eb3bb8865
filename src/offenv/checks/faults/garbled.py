"""Episodes that are noise, in all their columns or in some."""

import numpy as np

from offenv.checks.faults.motion import Motion
from offenv.checks.faults.robust import positive
from offenv.checks.faults.subject import Subject
from offenv.core.arrays import Array
from offenv.learning.sparse import least_squares

_SHORTEST = 8  # steps, to judge an episode by
_FEWEST_EPISODES = 3
_WHITE, _SMOOTH = 1.3, 0.9  # mean squared move over variance, which is 2 for white noise
# An episode's median error, over that of the worse episodes among the rest.
_IF_MOST_ARE_WHITE, _OTHERWISE = 1.3, 8.0
_UNEXPLAINED = 0.7  # the share of the moves' size that is left even by a fit to that episode alone


def garbled_columns(subject: Subject) -> Array:
    """Return `(episodes, columns)`: where an episode follows no dynamics, and the other episodes do."""
    logs, motion = subject.logs, subject.motion
    found = np.zeros((logs.episodes, logs.observation.shape[1]), bool)
    judged = np.flatnonzero(np.bincount(logs.episode, logs.next_known) >= _SHORTEST)
    if len(judged) < _FEWEST_EPISODES or not motion.fitted:
        return found
    rows = np.split(np.arange(len(logs)), logs.first_rows[1:])
    rows = [rows[at][logs.next_known[rows[at]]] for at in judged]
    error = np.array([np.median(np.abs(motion.error[each]), axis=0) for each in rows])
    excess = error / positive(np.quantile(error, 0.6, axis=0) + motion.floor)
    # The median of n errors is itself uncertain by about 1 / sqrt(n).
    raised = excess > _IF_MOST_ARE_WHITE + 3 / np.sqrt([[len(each)] for each in rows])
    if not raised.any():
        return found
    variance = np.array([logs.observation[each].var(axis=0) for each in rows])
    roughness = np.array([np.mean(motion.move[each] ** 2, axis=0) for each in rows]) / positive(variance)
    moving = np.isfinite(motion.scale)
    smooth = moving & (np.median(roughness, axis=0) < _SMOOTH)
    for at in np.flatnonzero(raised.any(axis=1)):
        white = (roughness[at] > _WHITE) & raised[at]
        lawless = np.all([_unexplained(each, rows[at]) for each in subject.motions], axis=0)
        far = lawless & (excess[at] > _OTHERWISE)
        if np.sum(white & lawless & smooth) > smooth.sum() / 2 or far.sum() > moving.sum() / 2:
            found[judged[at]] = moving
        else:
            found[judged[at]] = white & smooth & far
    return found


def _unexplained(motion: Motion, rows: Array) -> Array:
    """Whether each column defies the model, at any gain, and the actions: another motor would not."""
    if len(rows := rows[motion.known[rows]]) < _SHORTEST:
        return np.ones(motion.move.shape[1], bool)
    move, error = motion.move[rows], motion.error[rows]
    acted = np.column_stack([motion.spec.encode_action(motion.logs.action[rows]), np.ones(len(rows))])
    acted = acted if len(rows) > 4 * acted.shape[1] else acted[:, -1:]
    left = error - acted @ least_squares(acted, error)
    return np.median(np.abs(left), axis=0) > _UNEXPLAINED * np.median(
        np.abs(move - move.mean(axis=0)), axis=0
    )
