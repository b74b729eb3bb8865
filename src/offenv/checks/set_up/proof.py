"""Decide which parts of a hypothesis to believe: those that no simpler one, and no real gap, can replace."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from offenv.checks.set_up.hypothesis import ROLES, Hypothesis
from offenv.checks.set_up.layout import Layout
from offenv.checks.set_up.motors import allowing_for_motors
from offenv.checks.set_up.replays import EXPLAINED, FLOOR, Replays
from offenv.core.arrays import Array


@dataclass(frozen=True)
class Standard:
    """By what factors the squared errors must fall. Set on the systems of scripts/check_set_up.py."""

    best_column: float
    product: float  # over all columns

    def met(self, errors: Array, otherwise: Array) -> bool:
        """Return whether they fall so far, and none is much worse. A fall counts only below 1."""
        gains = (np.minimum(otherwise, 1) + FLOOR) / (np.minimum(errors, 1) + FLOOR)
        worse = errors > 2 * otherwise + EXPLAINED
        # Among many columns, a few are worse by chance. They must be far outweighed.
        return bool(
            gains.max() > self.best_column
            and np.log(gains).sum() > math.log(self.product) * (1 + 3 * worse.sum())
        )


PROMISE = Standard(2.0, 2.5)  # to go on searching
TIMING = Standard(2.5, 2.5)  # actions change little from step to step, so a shift costs little
ARRANGEMENT = Standard(2.0, 5.0)  # an order, a sign, a frame or a far smaller unit: no gap is like these
MAGNITUDE = Standard(6.0, 6.0)  # another scale, an offset or a period: many do
LONGER_PERIOD = Standard(3.0, 3.0)  # the actions between two rows are missing, so much error stays
_FAR_SMALLER = 30.0  # from degrees up


def proven(found: Hypothesis, clean: Hypothesis, replays: Replays, layout: Layout) -> Hypothesis:
    """Drop the parts of `found` that these replays do not call for. Return `clean` if none is left."""

    @cache
    def errors(hypothesis: Hypothesis, standard: Standard) -> Array:
        return allowing_for_motors(
            replays, layout, hypothesis, each_motor=standard in (MAGNITUDE, LONGER_PERIOD)
        ).errors

    def beats(hypothesis: Hypothesis, rival: Hypothesis) -> bool:
        standard = standard_for(hypothesis, rival)
        return standard.met(errors(hypothesis, standard), errors(rival, standard))

    while simpler := next((each for each in found.without_each_part() if not beats(found, each)), None):
        found = simpler
    # Actions that are scaled down to nothing fit a motor that never overcomes its friction.
    if np.abs(found.action.scale).max() < 1:
        idle = replace(found, action=found.action.scaled(range(len(found.action)), 0))
        if not TIMING.met(errors(found, TIMING), errors(idle, TIMING)):
            return clean
    return found if found.complexity and beats(found, clean) else clean


def standard_for(hypothesis: Hypothesis, rival: Hypothesis) -> Standard:
    """Return how much better than its rival a hypothesis must be, by what the two differ in."""

    def arrangement(each: Hypothesis) -> object:
        return each.frame, [(each.of(role).order, np.sign(each.of(role).scale).tolist()) for role in ROLES]

    shrinks = np.abs(np.divide(rival.observation.scale, hypothesis.observation.scale)).max()
    if arrangement(hypothesis) != arrangement(rival) or shrinks > _FAR_SMALLER:
        return ARRANGEMENT
    if hypothesis.period > max(rival.period, 1):
        return LONGER_PERIOD
    return TIMING if hypothesis.delay < 0 <= rival.delay else MAGNITUDE
