"""Who moves the arm: an operator with a hand controller, and the PID that is to be evaluated."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offenv.bench.paper.kinova import arm
from offenv.core.arrays import Array

_WORKSPACE = np.array([1.2, 0.6, 0.6, 0.6, 0.8, 0.8, 0.8])  # radians either side of its middle
_MIDDLE = arm.HOME + np.array([0, 0.1, 0, 0.45, 0, 0, 0])


def some_poses(n: int, rng: np.random.Generator) -> Array:
    return _MIDDLE + _WORKSPACE * rng.uniform(-1, 1, (n, 7))


@dataclass(frozen=True, eq=False)
class Pid:
    goal: Array

    def reset(self, n: int) -> Array:
        return np.zeros((n, 7))

    def act(self, integral: Array, obs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        error = self.goal - obs[:, :7]
        integral = np.clip(integral + arm.DT * error, -0.1, 0.1)
        return integral, 2.0 * error + 0.5 * integral - 0.1 * obs[:, 7:]


class _Intent(NamedTuple):
    pose: Array
    haste: Array
    sticks: Array


@dataclass(frozen=True)
class Operator:
    """Steers toward a pose with unsteady thumbs, and every two seconds or so picks another."""

    unsteadiness: float

    def reset(self, n: int) -> _Intent:
        return _Intent(np.zeros((n, 7)), np.zeros((n, 1)), np.zeros((n, 7)))

    def act(self, intent: _Intent, obs: Array, rng: np.random.Generator) -> tuple[_Intent, Array]:
        anew = (intent.haste == 0) | (rng.random(intent.haste.shape) < arm.DT / 2)
        pose = np.where(anew, some_poses(len(obs), rng), intent.pose)
        haste = np.where(anew, rng.uniform(0.8, 3, anew.shape), intent.haste)
        wanted = haste * (pose - obs[:, :7]) + self.unsteadiness * rng.standard_normal(pose.shape)
        sticks = np.clip(intent.sticks + 0.4 * (wanted - intent.sticks), -arm.SPEED_LIMIT, arm.SPEED_LIMIT)
        return _Intent(pose, haste, sticks), sticks
