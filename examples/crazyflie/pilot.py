"""The neural policies that flew the drone. Each tries to follow a circle."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from drone import DT

_RADIUS, _PERIOD = 0.25, 3.0


class Memory(NamedTuple):
    step: int
    view: np.ndarray | None  # what it saw last time
    older: np.ndarray  # its last two outputs, not clipped
    newer: np.ndarray


class Pilot:
    def __init__(self, path: Path) -> None:
        model = json.loads(path.read_text(encoding="utf-8"))
        self._mean, self._spread = np.array(model["scaling_parameters"])
        self._layers = [(np.array(model[k]["weights"]).T, np.ravel(model[k]["biases"])) for k in "012"]

    def reset(self, n: int) -> Memory:
        return Memory(0, None, np.zeros((n, 4)), np.zeros((n, 4)))

    def act(self, memory: Memory, obs: np.ndarray, rng: np.random.Generator) -> tuple[Memory, np.ndarray]:
        position, velocity, angles, rates = np.split(obs, 4, axis=1)
        phase = 2 * np.pi * memory.step * DT / _PERIOD
        goal = np.array([_RADIUS * (1 - np.cos(phase)), _RADIUS * np.sin(phase), 1])
        view = np.hstack([position, _quaternion(angles), velocity, rates, goal - position])
        before = view if memory.view is None else memory.view
        signal = (np.hstack([before, memory.older, view, memory.newer]) - self._mean) / (self._spread + 1e-5)
        for weights, biases in self._layers[:-1]:
            signal = np.maximum(signal @ weights + biases, 0)
        output = signal @ self._layers[-1][0] + self._layers[-1][1]
        return Memory(memory.step + 1, view, memory.newer, output), output

    def remember(self, memory: Memory, action: np.ndarray) -> Memory:
        return memory._replace(newer=action)


def _quaternion(angles: np.ndarray) -> np.ndarray:
    """xyzw of Rz(yaw) Ry(pitch) Rx(roll)."""
    (sr, sp, sy), (cr, cp, cy) = np.sin(angles.T / 2), np.cos(angles.T / 2)
    return np.column_stack(
        [
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
            cr * cp * cy + sr * sp * sy,
        ]
    )
