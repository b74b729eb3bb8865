"""A delay, a lag and a gain between the command and what the simulator is given."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box
from scipy.linalg import solve_banded

from offenv.core.arrays import Array
from offenv.core.spec import Space, clip_to
from offenv.core.transitions import Transitions


@dataclass(frozen=True)
class Actuator:
    """Applies gain * lag(delay(command)), clipped to the action space unless it `passes_limits`."""

    delay: float = 0.0  # in steps; a fraction blends the two commands around it
    lag: float = 0.0  # the share of its last output that a first-order lag keeps
    gain: float = 1.0
    holds_first_command: bool = False  # before the first step; otherwise it begins at rest
    passes_limits: bool = False  # the gain carries on past the simulator's limits

    @property
    def direct(self) -> bool:
        return (self.delay, self.lag, self.gain) == (0, 0, 1)

    def applied_along(self, logs: Transitions, space: Space) -> Array:
        """Return what it applies at each logged step."""
        if self.direct:
            return logs.action
        before = self.initial(logs.action[logs.first_rows], space)

        def earlier(steps: int) -> Array:
            commands, too_early = np.roll(logs.action, steps, axis=0), logs.time < steps
            commands[too_early] = before[logs.episode[too_early]]
            return commands

        whole, fraction = int(self.delay), self.delay % 1
        if not isinstance(space, Box):
            return earlier(whole)
        output = (1 - fraction) * earlier(whole) + fraction * earlier(whole + 1)
        if self.lag:
            # Each output less `lag` of the one before it is known, which is a banded system.
            output *= 1 - self.lag
            output[logs.first_rows] += self.lag * before
            bands = np.stack([np.ones(len(logs)), -self.lag * (np.roll(logs.time, -1) > 0)])
            output = solve_banded((1, 0), bands, output)
        return self.limited(self.gain * output, space)

    def limited(self, applied: Array, space: Space) -> Array:
        return applied if self.passes_limits else clip_to(space, applied)

    def initial(self, first_command: Array, space: Space) -> Array:
        if self.holds_first_command:
            return first_command
        rest = clip_to(space, np.zeros_like(first_command))
        return rest if isinstance(space, Box) else rest + int(space.start)


class ActuatorState:
    """An actuator in use, with the commands it still holds."""

    def __init__(self, actuator: Actuator, space: Space) -> None:
        self._actuator, self._space = actuator, space
        self._queue: list[Array] = []  # oldest first
        self._output = np.zeros(0)

    def apply(self, command: Array) -> Array:
        actuator = self._actuator
        if actuator.direct:
            return command
        if not self._queue:
            self._output = actuator.initial(command, self._space)
            self._queue = [self._output] * (int(actuator.delay) + 2)
        self._queue = [*self._queue[1:], command]
        if not isinstance(self._space, Box):
            return self._queue[1]
        fraction = actuator.delay % 1
        blended = (1 - fraction) * self._queue[1] + fraction * self._queue[0]
        self._output = actuator.lag * self._output + (1 - actuator.lag) * blended
        return actuator.limited(actuator.gain * self._output, self._space)
