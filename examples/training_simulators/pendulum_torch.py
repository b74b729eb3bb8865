"""The pendulum in PyTorch, with a fixed number of copies."""

from collections.abc import Mapping

import numpy as np
import torch
from pendulum import AIM, NumpyPendulum, advance


class TorchPendulum(NumpyPendulum):
    """One live scene of a size that cannot change, so the state is on the object."""

    def __init__(self, copies: int = 512, device: str = "cpu") -> None:
        self.fixed_batch = copies
        self.obs, self.mass = torch.zeros(copies, 2, device=device), torch.ones(copies, device=device)

    def reset(self, n: int, rng: np.random.Generator, parameters: Mapping | None = None) -> tuple:
        self.obs.zero_()[:, 0] = torch.as_tensor(rng.uniform(-0.5, 0.5, n))
        self.mass[:] = torch.as_tensor(parameters["mass"] if parameters else 1.0)
        return None, self.obs

    def step(self, state: None, action: np.ndarray, rng: np.random.Generator) -> tuple:
        self.obs = advance(torch, self.obs, self.obs.new_tensor(action[:, 0]), self.mass)
        return None, self.obs, -((self.obs[:, 0] - AIM) ** 2), torch.zeros_like(self.mass, dtype=torch.bool)

    def sync(self, state: None, obs: np.ndarray) -> None:
        self.obs = self.obs.new_tensor(obs)
