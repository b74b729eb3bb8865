"""A Gymnasium vector environment that cannot be taken apart, as a batched simulator with no sync."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from offenv.core.arrays import Array, from_device, padded
from offenv.core.errors import InputError


class VectorBatch:
    """A copy is reset once it ends. offenv ignores it from then on, so that does no harm."""

    def __init__(self, envs: VectorEnv) -> None:
        self._envs, self.max_batch = envs, envs.num_envs
        self.observation_space, self.action_space = envs.single_observation_space, envs.single_action_space
        spec = envs.unwrapped.spec
        self.step_limit = getattr(envs.unwrapped, "max_episode_steps", spec and spec.max_episode_steps)
        # The attribute comes first, since environments of one class may share their metadata.
        mode = getattr(envs.unwrapped, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
        self._resets_itself = mode not in (AutoresetMode.DISABLED, AutoresetMode.DISABLED.value)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Any, Any]:
        observation, _ = self._envs.reset(seed=int(rng.integers(2**31)))
        return (np.zeros(n, bool), np.zeros(n, bool), 0), _first(observation, n)

    def step(self, state: Any, action: Array, rng: np.random.Generator) -> tuple[Any, ...]:
        (ended, cut_off, time), n = state, len(action)
        if cut_off.any():
            raise InputError(
                f"The vector environment cut an episode off after {time} steps and reset it. Give a horizon "
                f"of {time} or less, or lengthen its time limit."
            )
        everyone = padded(action, self.max_batch).astype(self.action_space.dtype)
        observation, *outcome, infos = self._envs.step(everyone)
        reward, terminated, truncated = (np.array(from_device(each)) for each in outcome)
        terminated, truncated = terminated.astype(bool), truncated.astype(bool)
        observation = _first(observation, n)
        # An environment that resets within the same step puts the last observation here.
        for row in np.flatnonzero(from_device(infos.get("_final_obs", np.zeros(n)))[:n]):
            _put(observation, row, infos["final_obs"][row])
        if not self._resets_itself and (done := terminated | truncated).any():
            self._envs.reset(options={"reset_mask": done})  # or it would refuse the next step
        ended = ended | terminated[:n]
        return (ended, truncated[:n] & ~ended, time + 1), observation, reward[:n], terminated[:n]


def _first(batch: Any, n: int) -> Any:
    if isinstance(batch, dict):
        return {key: _first(part, n) for key, part in batch.items()}
    return np.array(from_device(batch[:n]))


def _put(batch: Any, row: Any, observation: Any) -> None:
    if isinstance(batch, dict):
        for key, part in batch.items():
            _put(part, row, observation[key])
    else:
        batch[row] = from_device(observation)
