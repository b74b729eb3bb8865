"""A swing-up controller: still for ten steps, then a bounded sum of radial basis functions for each joint."""

from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

LIMITS = {"acrobot": (0.5, 5.0), "pendubot": (5.0, 0.5)}
WAIT = 10


class Controller:
    def __init__(self, folder: Path) -> None:
        self.limits = LIMITS[folder.name]
        with np.load(folder / "policy.npz") as arrays:
            self.arrays = dict(arrays)

    def reset(self, n: int) -> int:
        return 0

    def act(self, step: int, obs: np.ndarray, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        inputs = np.hstack([obs[:, 2:], np.cos(obs[:, :2]), np.sin(obs[:, :2])])
        torques = []
        for joint, limit in enumerate(self.limits, 1):
            scale = np.exp(self.arrays[f"log_lengthscales_{joint}"])
            nearness = np.exp(-cdist(inputs / scale, self.arrays[f"centers_{joint}"] / scale, "sqeuclidean"))
            torques.append(limit * np.tanh(nearness @ self.arrays[f"linear_weights_{joint}"] / limit))
        return step + 1, np.column_stack(torques) * (step >= WAIT)
