"""Choose the groups of like parameters that held-out logs ask to be told apart."""

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.identification.quadratic import Quadratic
from offenv.grounding.box.identification.space import Space
from offenv.learning.significance import significant, total_and_error

_CLEAR = 1.8  # standard errors; a useless split loses on held-out windows, and so very rarely passes


def choose_splits(model: Quadratic, tied: Space, fold: Array) -> Space:
    """Split one group at a time, by forward selection on the cross-validated loss.

    `model` is in a space where every candidate is split, so no choice needs another replay.
    """
    chosen, held_out = tied, _held_out_change(model.restricted(tied), fold)
    while candidates := [chosen.splitting(group) for group in sorted(model.space.split - chosen.split)]:
        changes = [_held_out_change(model.restricted(each), fold) for each in candidates]
        gains = [total_and_error(held_out - each) for each in changes]
        clear = [at for at, gain in enumerate(gains) if significant(*gain, _CLEAR)]
        if not clear:
            break
        best = max(clear, key=lambda at: gains[at][0])
        chosen, held_out = candidates[best], changes[best]
    return chosen


def _held_out_change(model: Quadratic, fold: Array) -> Array:
    """Return the change in each window's loss under a step that was fitted without its fold."""
    change = np.zeros(len(fold))
    for out in fold == np.unique(fold)[:, None]:
        change[out] = model.on(out).change(model.on(~out).step())
    return change
