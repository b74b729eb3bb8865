"""Commands and readings that arrive late, by any time and by a different one for each copy."""

import numpy as np

from offenv.core.arrays import Array

SPEED_LAG = "speed_lag"  # a free parameter, in seconds


class DelayLine:
    """A substep during which a command arrives gets a blend: the mean, over time, of what was in force."""

    def __init__(self, latency: Array, timestep: float, substeps: int) -> None:
        late = np.arange(substeps) - latency[:, None] / timestep  # when each substep's command was given
        earlier = np.floor(late)
        self._share = (late - earlier)[..., None]  # of the later of the two substeps that it straddles
        # How many control steps ago each of the two was.
        self._ages = [np.maximum(-(each // substeps), 0).astype(int) for each in (earlier, earlier + 1)]
        self._queue: Array | None = None  # (copies, ages, width), newest first

    def send(self, command: Array, active: Array, first: Array, before: Array) -> Array:
        """What is in force in each substep, `(copies, substeps, width)`.

        Where this is the `first` command, `before` is in force until it arrives.
        """
        if self._queue is None:
            self._queue = np.zeros((len(command), self._ages[0].max() + 1, command.shape[1]))
        queue = self._queue
        queue[first] = before[first, None]
        queue[active] = np.concatenate([command[active, None], queue[active, :-1]], axis=1)
        earlier, later = (queue[np.arange(len(queue))[:, None], ages] for ages in self._ages)
        return earlier + self._share * (later - earlier)


class LaggingSpeeds:
    """Joint speeds as a drive reports them, late by its filter, and interpolated between steps."""

    def __init__(self, lag: Array, speeds: Array) -> None:
        """`lag` is in control steps, `(copies,)`, and `speeds` are those at the start."""
        self._age, self._share = lag.astype(int), (lag % 1)[:, None]
        self._past = np.repeat(speeds[:, None], self._age.max() + 2, axis=1)  # newest first

    def report(self, speeds: Array, active: Array) -> Array:
        past, copies = self._past, np.arange(len(speeds))
        past[active] = np.concatenate([speeds[active, None], past[active, :-1]], axis=1)
        newer, older = past[copies, self._age], past[copies, self._age + 1]
        return newer + self._share * (older - newer)

    def shift(self, change: Array) -> None:
        """Corrects the past along with the present, so that one error is not corrected twice."""
        self._past += change[:, None]
