"""Commands that arrive late, by any time and by a different one for each copy."""

import numpy as np

from offenv.core.arrays import Array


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
