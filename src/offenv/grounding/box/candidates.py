"""The settings of the actuator and the observer that the search tries."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import Space
from offenv.grounding.box.actuator import Actuator

# Coarse first tries, which later rounds refine in steps that halve.
_DELAYS, _LAGS, _GAINS = (1, 2, 3, 4, 6, 9), (0.3, 0.6, 0.8, 0.9), (0.5, 0.75, 1.3)
_BACKLASHES = (0.02, 0.06, 0.14)
_OBSERVER_GAINS = (0.5, 0.2, 0.07, 0.02)


@dataclass(frozen=True)
class Candidate:
    """One setting of the actuator and of the observer's gains."""

    actuator: Actuator
    observer_gain: tuple[float, ...]


def neighbours(candidate: Candidate, space: Space, noisy: Array, index: int) -> Iterator[Candidate]:
    """Yield the candidates that differ in one number, by less in each later round."""
    actuator, stride = candidate.actuator, 0.5 ** max(index - 1, 0)
    delays, changes = [actuator.delay - 1, actuator.delay + 1, *(() if actuator.delay else _DELAYS)], []
    if actuator.delay or actuator.lag:
        changes.append(replace(actuator, holds_first_command=not actuator.holds_first_command))
    if isinstance(space, Box) and space.is_bounded():
        nearby = [0.0, *(actuator.backlash * 1.4**turn for turn in (-stride, stride))]
        changes += [replace(actuator, backlash=x) for x in (nearby if actuator.backlash else _BACKLASHES)]
        if (actuator.lag or actuator.delay % 1) and not actuator.backlash:  # under dither it passes for those
            changes += [
                replace(actuator, delay=actuator.delay // 1, lag=0.0, backlash=x) for x in _BACKLASHES
            ]
    if isinstance(space, Box):
        delays += [actuator.delay - stride / 2, actuator.delay + stride / 2]
        nearby = [0.0, *(actuator.lag**1.4**turn for turn in (-stride, stride))]
        changes += [replace(actuator, lag=lag) for lag in (nearby if actuator.lag else _LAGS)]
        nearby = [1.0, *(actuator.gain * 1.15**turn for turn in (-stride, stride))]
        changes += [replace(actuator, gain=gain) for gain in (nearby if actuator.gain != 1 else _GAINS)]
        if actuator.lag:  # a lag may be standing in for a delay, which shows only when both change
            changes += [replace(actuator, delay=actuator.delay + 1, lag=actuator.lag**p) for p in (1.5, 3)]
    changes += [replace(actuator, delay=float(delay)) for delay in delays if delay >= 0]
    yield from (replace(candidate, actuator=changed) for changed in changes)
    yield from (Candidate(actuator, tuple(np.where(noisy, gain, 1.0).tolist())) for gain in _OBSERVER_GAINS)
