"""Images from a Gymnasium environment, by setting one copy to each observation and rendering it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.gym.batch import EnvironmentBatch
from offenv.simulators.gym.survey import survey


class EnvironmentCamera:
    """It has an environment of its own, so rendering never disturbs a running copy."""

    def __init__(self, make: Callable[[], gymnasium.Env]) -> None:
        self._make = make

    @cached_property
    def _copy(self) -> tuple[EnvironmentBatch, Any]:
        batch = EnvironmentBatch(self._make, survey(self._make()))
        return batch, batch.reset(1, np.random.default_rng(0))[0]

    def __call__(self, observation: Array) -> list[Array]:
        batch, lease = self._copy
        env, frames = lease.copies[0].env, []
        for row in observation:
            batch.set_observations(lease, row[None])
            _update_mujoco(env.unwrapped)
            frames.append(np.array(env.render()))
        return frames

    def __getstate__(self) -> dict[str, Any]:
        """Another process makes an environment of its own."""
        return {"_make": self._make}


def _update_mujoco(env: Any) -> None:
    """MuJoCo draws bodies and cameras where the last forward pass put them."""
    if any(each.__module__ == "gymnasium.envs.mujoco.mujoco_env" for each in type(env).__mro__):
        env.set_state(env.data.qpos.copy(), env.data.qvel.copy())
