"""What a correction remembers of an episode so far."""

import numpy as np

from offenv.core.arrays import Array

_COMMAND_LAGS = 3
# Of exponential moving averages. Their time constants run from 1.4 to 50 steps.
_COMMAND_DECAYS = np.array([0.5, 0.7, 0.8, 0.9, 0.95, 0.98], np.float32)
_STEP_DECAYS = np.array([0.0, 0.7], np.float32)
_ACTIVITY_DECAY = 0.95
_STILLEST = 0.05  # of a step's usual square; keeps the logarithm finite


class History:
    """Recent commands, and the simulator's recent steps in units of their usual size.

    Past errors are left out on purpose. The last error predicts the next one well along a log, but in a
    rollout a correction that copies itself only drifts.
    """

    def __init__(self, n: int, command_width: int, step_width: int) -> None:
        self._lagged = np.zeros((n, _COMMAND_LAGS, command_width), np.float32)
        self._commands = np.zeros((n, len(_COMMAND_DECAYS), command_width), np.float32)
        self._steps = np.zeros((n, len(_STEP_DECAYS), step_width), np.float32)
        self._power = np.zeros((n, step_width), np.float32)
        self._time = 0

    def past(self) -> Array:
        """Return lagged commands, moving averages of older ones, and moving averages of the steps.

        The commands' terms span any smooth response of an actuator. The last column decays from 1 at the
        start of an episode, when the history is still empty.
        """
        early = np.full((len(self._power), 1), 0.7 ** min(self._time, 100), np.float32)
        parts = (self._lagged, self._commands, self._steps, early)
        return np.concatenate([part.reshape(len(early), part[0].size) for part in parts], axis=1)

    def activity(self) -> Array:
        """Return how hard each column has been moving lately, as a logarithm."""
        return np.log(self._power + _STILLEST)

    def push(self, command: Array, step: Array) -> None:
        """Add a step: its encoded command, and the simulator's change of observation."""
        step = step[:, : self._power.shape[1]]
        self._commands += (1 - _COMMAND_DECAYS)[:, None] * (self._lagged[:, -1:] - self._commands)
        self._lagged = np.concatenate([command[:, None], self._lagged[:, :-1]], axis=1, dtype=np.float32)
        self._steps += (1 - _STEP_DECAYS)[:, None] * (step[:, None] - self._steps)
        self._time += 1
        self._power += (1 - _ACTIVITY_DECAY) / (1 - _ACTIVITY_DECAY**self._time) * (step**2 - self._power)
