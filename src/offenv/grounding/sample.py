"""The part of very long logs that a correction is learnt from."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.transitions import Transitions
from offenv.storage.archive import stored

_MOST_CELLS, _ROWS_ALWAYS_USED = 5_000_000, 200_000  # each logged number becomes some ten features
_QUICK_ROWS = 4000
_FEWEST_EPISODES = 16


@stored("sample", "episodes", "longest")
@dataclass(frozen=True, eq=False)
class Sample:
    episodes: Array
    longest: int

    def of(self, logs: Transitions) -> Transitions:
        return logs.beginnings(self.episodes, self.longest)


def sample_of(logs: Transitions, rng: np.random.Generator, *, quick: bool) -> Sample | None:
    """Choose episodes, or None if all of them fit. Controllers take turns, so a rare one is kept whole."""
    width = logs.observation[0].size + logs.action[0].size
    rows = _QUICK_ROWS if quick else max(_MOST_CELLS // width, _ROWS_ALWAYS_USED)
    if len(logs) <= rows:
        return None
    controllers, order = logs.controller[logs.first_rows], rng.permutation(logs.episodes)
    order = order[np.argsort(controllers[order], kind="stable")]
    turn = np.arange(len(order)) - np.searchsorted(controllers[order], controllers[order])
    order, longest = order[np.argsort(turn, kind="stable")], rows // min(logs.episodes, _FEWEST_EPISODES)
    return Sample(np.sort(order[np.cumsum(np.minimum(logs.lengths[order], longest)) <= rows]), longest)
