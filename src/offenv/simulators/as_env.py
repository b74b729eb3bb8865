"""One copy of a batched simulator as a Gymnasium environment, to train on."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from offenv.core.arrays import Array, from_device
from offenv.core.errors import InputError
from offenv.core.protocols import Simulator
from offenv.core.spec import Space, clip_to
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.members import is_integer
from offenv.simulators.random_actions import as_sample

_ACTIVE = np.ones(1, dtype=bool)


class SimulatorEnv(gymnasium.Env):
    """Truncates its episodes after `step_limit` steps, or never if that is None."""

    def __init__(self, simulator: Simulator, step_limit: int | None) -> None:
        if step_limit is not None and not (is_integer(step_limit) and step_limit >= 1):
            raise InputError(f"step_limit is {step_limit!r}; it must be a whole number, 1 or more, or None.")
        self._simulator = CheckedSimulator(simulator)
        self.observation_space = deepcopy(
            self._simulator.spec.observation_space
        )  # each has its own generator
        self.action_space = deepcopy(self._simulator.spec.action_space)
        self.step_limit = step_limit
        self._state: Any = None
        self._steps = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = None, 0  # only one State may be alive
        self._state, observation = self._simulator.reset(1, self.np_random)
        return self._single(observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before the first step.")
        batch = _batch_of_one(self._simulator.spec.action_space, action)
        state, observation, reward, terminated = self._simulator.step(
            self._state, batch, self.np_random, _ACTIVE
        )
        self._state = state
        reward = np.nan_to_num(reward)  # stepped after terminating, and unable to carry on
        self._steps += 1
        truncated = self.step_limit is not None and bool(self._steps >= self.step_limit)
        return self._single(observation), float(reward[0]), bool(terminated[0]), truncated, {}

    def close(self) -> None:
        self._state = None

    def _single(self, observation: Array) -> Any:
        space = self._simulator.spec.observation_space
        return as_sample(space, clip_to(space, observation))[0]


def _batch_of_one(space: Space, action: Any) -> Array:
    values = np.asarray(action, dtype=np.float64).reshape(1, -1)
    if isinstance(space, gymnasium.spaces.Box):
        if values.shape[1:] == space.shape and not np.isnan(values).any():
            return clip_to(space, values)
    elif values.size == 1 and values.item() in range(int(space.start), int(space.start + space.n)):
        return values[0].astype(np.int64)
    raise InputError(f"The action {action!r} does not fit the action space {space}.")


def conformed(values: Any, space: Space, n: int, name: str) -> Array:
    """Check a user's batch of `n` actions or observations, and return a copy in offenv's own type."""
    shape = n, *(space.shape or ())
    try:
        values = np.array(from_device(values), float)
    except (TypeError, ValueError):
        raise InputError(f"{name} is no array of numbers. Pass one of shape {shape}.") from None
    if values.shape != shape:
        raise InputError(f"{name} has shape {values.shape}. Pass one row for each copy: shape {shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinity. Pass finite values, for terminated copies too.")
    if not isinstance(space, gymnasium.spaces.Discrete):
        return values
    if ((values % 1 != 0) | (values < space.start) | (values >= space.start + space.n)).any():
        raise InputError(f"{name} holds a value outside {space}. Pass whole numbers within it.")
    return values.astype(np.int64)
