"""Last observations that an environment which resets itself has replaced by the next episode's first."""

import numpy as np

from offenv.checks.faults.discrete import lawless_groups, strange_steps
from offenv.checks.faults.robust import positive
from offenv.checks.faults.spikes import SURPRISING
from offenv.checks.faults.subject import Subject
from offenv.core.arrays import Array

_SAME = 1e-5  # of a column's standard deviation: single precision's rounding
_JUMP = 0.9  # the quantile of the other steps' errors that most last steps must exceed
_FEWEST = 3


def reset_steps(subject: Subject) -> Array:
    """Return the last rows that jump to a start. Pieces of one long run join too, but without a jump."""
    logs, rows = subject.logs, np.zeros(len(subject.logs), bool)
    last = logs.last_rows[logs.next_known[logs.last_rows]]
    if not len(last) or len(logs) < 2 * logs.episodes:
        return rows
    starts, ends = logs.observation[logs.first_rows], logs.next_observation[last]
    if not subject.continuous:
        joined = np.isin(ends, starts)
        if joined.mean() < 0.75 or joined.sum() < _FEWEST:
            return rows
        ending = np.isin(np.arange(len(logs)), last)
        strange = strange_steps(subject, ending)[0]
        jumps = strange[last[joined]].mean() > max(0.5, 2 * strange[~ending].mean())
        rows[last[joined]] = jumps or lawless_groups(subject, np.where(ending, 0, logs.episode + 1))[0]
        return rows

    deviation = subject.motion.deviation
    known = {each.tobytes() for each in _rounded(starts, deviation)}
    joined = np.array([each.tobytes() in known for each in _rounded(ends, deviation)])
    reach = np.ptp(starts, axis=0) / 4 + _SAME * logs.observation.std(axis=0)
    at_a_start = ((ends >= starts.min(axis=0) - reach) & (ends <= starts.max(axis=0) + reach)).all(axis=1)
    if not at_a_start.any():
        return rows
    # Fitted without the last steps, which may be a large share of short episodes.
    motion = subject.without_steps(np.isin(np.arange(len(logs)), last)).motion
    if not motion.fitted:
        return rows
    errors = np.abs(motion.errors_under(logs.action)) / positive(motion.scale)
    surprise, usual = errors[last].max(axis=1), np.quantile(motion.surprise[motion.known], _JUMP)
    clear = surprise > max(SURPRISING, 2 * usual)
    if joined.sum() >= _FEWEST and np.median(surprise[joined]) > usual and np.mean(surprise > usual) > 0.6:
        rows[last[joined | (at_a_start & (surprise > usual))]] = True
    elif np.sum(clear & at_a_start) >= max(_FEWEST, 0.6 * len(last)):  # the next episodes were not kept
        rows[last[at_a_start]] = True
    else:
        rows[last[joined & clear]] = True
    return rows


def _rounded(observations: Array, deviation: Array) -> Array:
    return np.round(observations / deviation / (100 * _SAME)) + 0.0  # -0.0 has other bytes
