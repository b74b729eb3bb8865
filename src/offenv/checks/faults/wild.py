"""Values far outside all that their column otherwise holds. They are found before any model is fitted."""

import numpy as np

from offenv.checks.faults.robust import positive
from offenv.checks.faults.series import covered, runs
from offenv.core.arrays import Array

BRIEF = 3  # steps that a spike may last
WILD = 4.0  # times the furthest that a column ever stays for longer than that
ABSURD = 50.0  # times the rest of its column, with nothing in between: no real event is taken to do that
_MOST = 0.4  # the share of a column that may be absurd
_FEWEST = 8  # different values, which show a column's range


def wildness(values: Array, episode: Array) -> Array:
    """Return how many times its column's reach each wild value is from the median, and 0 for the others."""
    found = np.zeros(values.shape)
    if len(values) <= 2 * _FEWEST:
        return found
    for column, series in enumerate(values.T):
        middle = np.median(series)
        distance = np.abs(series - middle)
        absurd = distance > ABSURD * _edge(distance, abs(middle))
        tame = np.where(absurd, 0, distance)
        sustained = np.min([tame[step : len(tame) - BRIEF + step] for step in range(BRIEF + 1)], axis=0).max()
        # White noise stays nowhere, so its reach is taken from a quantile.
        reach = max(sustained, 1.5 * np.quantile(tame, 0.9)) or abs(middle)
        starts, stops = runs(tame > WILD * positive(reach), episode)
        # A real kick dies away, where a spike ends at once.
        following = np.minimum(stops, len(tame) - 1)
        abrupt = (episode[following] != episode[starts]) | (stops == len(tame))
        abrupt |= WILD * tame[following] < tame[stops - 1]
        found[:, column] = np.where(absurd, np.inf, 0)
        brief = covered(starts[abrupt], stops[abrupt], len(tame))
        found[brief, column] = distance[brief] / reach
    return found


def _edge(distance: Array, middle: float) -> float:
    """Return the distance at which the column's values stop, before an absurd gap; infinite with none."""
    ordered = np.sort(distance)
    ordered = ordered[int((1 - _MOST) * len(ordered)) :]
    # A column that is otherwise constant has only its own value for a scale.
    below = np.where(ordered[:-1] > 0, ordered[:-1], middle)
    for gap in np.flatnonzero((ordered[1:] > ABSURD * below) & (below > 0)):
        if ordered[gap] == 0 or len(np.unique(distance[distance <= ordered[gap]])) >= min(
            _FEWEST, len(np.unique(distance)) - 1
        ):
            return float(below[gap])
    return np.inf
