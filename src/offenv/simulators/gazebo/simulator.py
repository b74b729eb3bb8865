"""A model in Gazebo as a batched simulator with one live scene."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.simulators.gazebo.process import GazeboProcess
from offenv.simulators.members import is_integer

_STEP_COST, _SUBSTEP_COST = 300.0, 150.0  # nominal microseconds


@dataclass(frozen=True)
class _State:
    observation: Array
    placed: bool  # Gazebo is there already; it can be moved only as part of a step
    begins: bool


class GazeboSimulator:
    """An SDF or URDF model that is fixed to the world, driven by efforts on some of its joints.

    The observation is those joints' positions, then their velocities.

    Args:
        model: The SDF or URDF file.
        joints: The names of the joints, each with one axis.
        dt: Seconds a step.
        action_limit: Actions run from minus this to plus this: one number, or one for each joint.
        start: `start(n, rng)` gives the `(n, 2 * joints)` first observations.
        score: `score(obs, action, next_obs)` gives the rewards and terminations.
        substeps: Physics steps to a step.
        effort_per_action: Newtons, or newton metres, for an action of 1: one number, or one for each joint.
        gravity: Downward, in m/s^2.
        python: A Python that can import `gz.sim`; by default this one.
    """

    max_batch = 1

    def __init__(
        self,
        model: str | PathLike[str],
        joints: Sequence[str],
        *,
        dt: float,
        action_limit: Any,
        start: Callable[[int, np.random.Generator], Array],
        score: Callable[[Array, Array, Array], tuple[Array, Array]],
        substeps: int = 10,
        effort_per_action: Any = 1.0,
        gravity: float = 9.81,
        python: str | PathLike[str] | None = None,
    ) -> None:
        if not Path(model).is_file():
            raise InputError(f"There is no model file {model}. Give the path of an SDF or URDF file.")
        if isinstance(joints, str) or not 0 < len(joints) == len(set(joints)):
            raise InputError(f"joints is {joints!r}. Give a list of different joint names.")
        if not (isinstance(dt, Real) and 0 < dt < math.inf and is_integer(substeps) and substeps >= 1):
            raise InputError(
                f"dt is {dt!r} and substeps {substeps!r}. Give seconds, and a count of 1 or more."
            )
        limit = _by_joint("action_limit", action_limit, len(joints))
        self._effort = _by_joint("effort_per_action", effort_per_action, len(joints))
        self.observation_space = Box(-np.inf, np.inf, (2 * len(joints),), np.float64)
        self.action_space = Box(-np.abs(limit), np.abs(limit), dtype=np.float64)
        self.observation_names = (*joints, *(f"{joint}_dot" for joint in joints))
        self.dt, self.score, self._start = float(dt), score, start
        self.step_cost = _STEP_COST + _SUBSTEP_COST * substeps
        self._gazebo = GazeboProcess(
            str(python or sys.executable), Path(model), joints, self.dt / substeps, substeps, float(gravity)
        )
        self._gazebo.step({"efforts": [0.0] * len(joints)})  # so that a bad model is reported now

    def reset(self, n: int, rng: np.random.Generator) -> tuple[_State, Array]:
        observation, width = np.array(self._start(n, rng), float), len(self.observation_names)
        if observation.shape != (1, width):
            raise InputError(
                f"start({n}, rng) gave shape {observation.shape}. Gazebo runs one copy at a time, whose "
                f"positions and velocities have shape (1, {width})."
            )
        return _State(observation, placed=False, begins=True), observation.copy()

    def step(
        self, state: _State, action: Array, rng: np.random.Generator
    ) -> tuple[_State, Array, Array, Array]:
        order = {"efforts": (self._effort * action[0]).tolist(), "begins": state.begins}
        if not state.placed:
            order["state"] = state.observation[0].tolist()
        reached = np.array([self._gazebo.step(order)])
        return _State(reached, True, False), reached.copy(), *self.score(state.observation, action, reached)

    def sync(self, state: _State, obs: Array) -> _State:
        return _State(
            np.array(obs, float), state.placed and np.array_equal(obs, state.observation), state.begins
        )

    def close(self) -> None:
        """End Gazebo now, rather than when this object is collected or Python exits."""
        self._gazebo.close()


def _by_joint(name: str, given: Any, joints: int) -> Array:
    try:
        return np.asarray_chkfinite(np.broadcast_to(given, joints), float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} is {given!r}. Give one number, or one for each of {joints} joints."
        ) from error
