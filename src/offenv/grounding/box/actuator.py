"""A delay, backlash, a lag and a gain between the command and what the simulator is given."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import Space, clip_to
from offenv.core.transitions import Transitions
from offenv.rollouts import lockstep


@dataclass(frozen=True)
class Actuator:
    """Applies gain * lag(backlash(delay(command))), clipped to the action space unless it `passes_limits`."""

    delay: float = 0.0  # in steps; a fraction blends the two commands around it
    lag: float = 0.0  # the share of its last output that a first-order lag keeps
    gain: float = 1.0
    holds_first_command: bool = False  # before the first step; otherwise it begins at rest
    passes_limits: bool = False  # the gain carries on past the simulator's limits
    backlash: float = 0.0  # the play either way, as a share of half the action's range

    @property
    def direct(self) -> bool:
        """Whether it passes every command on unchanged."""
        return (self.delay, self.backlash, self.lag, self.gain) == (0, 0, 0, 1)

    def applied_along(self, logs: Transitions, space: Space) -> Array:
        """Return what it applies at each logged step."""
        if self.direct:
            return logs.action
        applied = np.empty_like(logs.action)
        for episodes in lockstep.batches(logs.lengths, len(logs.lengths)):
            state = ActuatorState(self, space)
            for rows, running in lockstep.steps(logs, episodes):
                applied[rows[running]] = state.apply(logs.action[rows])[running]
        return applied


class ActuatorState:
    """An actuator in use, with the commands it still holds."""

    def __init__(self, actuator: Actuator, space: Space) -> None:
        self._actuator, self._space = actuator, space
        self._queue: list[Array] = []  # oldest first
        self._output = self._engaged = np.zeros(0)

    def apply(self, command: Array) -> Array:
        """Take this step's commands, `(copies, ...)`, and return the actions to apply."""
        actuator = self._actuator
        if not self._queue:
            rest = clip_to(self._space, np.zeros_like(command))
            rest = rest if isinstance(self._space, Box) else rest + int(self._space.start)
            self._output = self._engaged = command if actuator.holds_first_command else rest
            self._queue = [self._output] * (int(actuator.delay) + 2)
        self._queue = [*self._queue[1:], command]
        if not isinstance(self._space, Box):
            return self._queue[1]
        fraction = actuator.delay % 1
        blended = (1 - fraction) * self._queue[1] + fraction * self._queue[0]
        if actuator.backlash:
            play = actuator.backlash * (self._space.high - self._space.low) / 2
            blended = self._engaged = np.clip(self._engaged, blended - play, blended + play)
        self._output = actuator.lag * self._output + (1 - actuator.lag) * blended
        applied = actuator.gain * self._output
        return applied if actuator.passes_limits else clip_to(self._space, applied)
