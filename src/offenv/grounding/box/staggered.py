"""A history and an actuator whose copies began their episodes at different times."""

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import Space, clip_to
from offenv.grounding.box.actuator import Actuator, ActuatorState
from offenv.grounding.box.history import History


class StaggeredHistory(History):
    """Carries on from a `History`, with a clock for each copy."""

    def __init__(self, history: History) -> None:
        vars(self).update(vars(history))
        self._times = np.full((len(self._power), 1), self._time)

    def restart(self, rows: Array) -> None:
        for part in (self._lagged, self._commands, self._steps, self._power, self._times):
            part[rows] = 0

    def past(self) -> Array:
        past = super().past()
        past[:, -1:] = 0.7 ** np.minimum(self._times, 100)
        return past

    def push(self, command: Array, step: Array) -> None:
        vars(self)["_time"] = self._times  # which is counted up in place
        super().push(command, step)
        self._time = 0


class StaggeredActuator(ActuatorState):
    """Some of its copies can forget their commands."""

    def __init__(self, actuator: Actuator, space: Space, n: int) -> None:
        super().__init__(actuator, space)
        self._new = np.zeros(n, bool)

    def restart(self, rows: Array) -> None:
        self._new[rows] = True

    def apply(self, command: Array) -> Array:
        if self._queue and self._new.any():
            space, first = self._space, command
            if not self._actuator.holds_first_command:
                first = clip_to(space, 0 * command) if isinstance(space, Box) else int(space.start)
            new = self._new[:, None] if isinstance(space, Box) else self._new
            held = (self._output, self._engaged, *self._queue)
            self._output, self._engaged, *self._queue = (np.where(new, first, each) for each in held)
        self._new[:] = False
        return super().apply(command)
