"""The usual ways to normalise actions. A motor could explain the same, but not why the range is just so."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from offenv.checks.set_up.hypothesis import Hypothesis, rounded
from offenv.checks.set_up.layout import Layout, bounded
from offenv.checks.set_up.proof import MAGNITUDE, TIMING
from offenv.checks.set_up.replays import Replays, loss
from offenv.core.arrays import Array
from offenv.core.spec import Space
from offenv.logs.column_conversion import ColumnConversion

_NETWORK_SCALES = (0.25, 0.5, 1.0, 0.1, 0.2, 0.3, 0.4)  # radians for a network's output of 1; the usual first
_NORMALISED_REACH = 1.5  # an unclipped network overshoots -1 to 1 by about this much
_FILLED = 0.9  # logged actions that reach from this to 1, and no further, were normalised
_MOSTLY_CLIPPED = 0.3


def stretched(space: Space, commands: Array, current: Hypothesis) -> Iterator[Hypothesis]:
    """Stretch normalised actions, or ones that mostly lie outside it, over the action space."""
    if not (isinstance(space, Box) and bounded(space).all()):
        return
    order, low, high = current.action.order, space.low.astype(float), space.high.astype(float)
    logged, reach = commands[:, order], np.abs(commands).max()
    ranges = [(-1.0, 1.0)] if reach <= _NORMALISED_REACH else []
    ranges += [(0.0, 1.0)] if ranges and logged.min() >= 0 else []
    if np.mean((logged < low) | (logged > high)) > _MOSTLY_CLIPPED:
        ranges += [(logged.min(), logged.max()), (logged.min(axis=0), logged.max(axis=0)), (-reach, reach)]
    for least, most in ranges:
        if np.all(most > least) and np.all(high > low):
            scale = rounded(np.sign(current.action.scale) * (high - low) / (most - least), 6)
            offset = rounded(np.round((high + low) / 2 - scale * (most + least) / 2, 6), 6)
            yield replace(current, action=ColumnConversion.of(order, scale, offset))


def from_home(layout: Layout, current: Hypothesis) -> Iterator[Hypothesis]:
    """Turn offsets from the starting pose into joint targets, or the reverse."""
    order, signs = current.action.order, np.sign(current.action.scale)
    if len(layout.joints) < len(order):
        return
    home = layout.home[[layout.joints[action] for action in range(len(order))]]
    for scale in _NETWORK_SCALES if home.any() else ():
        yield replace(current, action=ColumnConversion.of(order, signs * scale, home))
        yield replace(current, action=ColumnConversion.of(order, signs / scale, -home / scale))


def preferred(
    usual: Sequence[Hypothesis], found: Hypothesis, replays: Replays, commands: Array
) -> Hypothesis:
    """Return the best of the usual ranges if it is to be believed, and otherwise `found`."""
    best = min(usual, key=lambda each: loss(replays.errors(each)), default=found)
    standard = TIMING if fill_unit_range(commands) else MAGNITUDE
    return best if standard.met(replays.errors(best), replays.errors(found)) else found


def fill_unit_range(commands: Array) -> bool:
    return bool(_FILLED < np.abs(commands).max() <= 1)
