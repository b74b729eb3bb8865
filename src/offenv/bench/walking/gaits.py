"""The walkers' policies: linear feedback with a clock, and gentler and bolder variants of it."""

import json
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from offenv.core.arrays import Array

Memory = tuple[Array, Array]  # the clock's phase, and the last action


@dataclass(frozen=True, eq=False)
class Gait:
    """An action is linear in the observation, the sine and cosine of a clock's phase, and a constant."""

    weights: Array  # (observations + 3, actions); training gives each copy its own, along a first axis
    phase_step: float  # radians a step
    speed_column: int  # of the forward speed, in the observation
    pace: float = 1.0  # the clock runs this much faster, and the forward speed seems this much slower
    smoothing: float = 0.0  # the share of the last action that is kept
    strength: float = 1.0  # times the action
    noise: float = 0.0  # the standard deviation of what is added to it

    @classmethod
    def trained(cls, system: str) -> "Gait":
        """Load what scripts/train_gaits.py found."""
        stored = json.loads((files("offenv.bench.walking") / "policies" / f"{system}.json").read_bytes())
        return cls(np.array(stored["weights"]), stored["phase_step"], stored["speed_column"])

    def reset(self, n: int) -> Memory:
        return np.zeros(n), np.zeros((n, self.weights.shape[-1]))

    def act(self, memory: Memory, obs: Array, rng: np.random.Generator) -> tuple[Memory, Array]:
        phase, last = memory
        features = np.column_stack([obs, np.sin(phase), np.cos(phase), np.ones(len(obs))])
        features[:, self.speed_column] /= self.pace
        wanted = np.clip(self.strength * (features[:, None] @ self.weights)[:, 0], -1, 1)
        action = self.smoothing * last + (1 - self.smoothing) * wanted
        dithered = np.clip(action + self.noise * rng.standard_normal(action.shape), -1, 1)
        return (phase + self.pace * self.phase_step, action), dithered
