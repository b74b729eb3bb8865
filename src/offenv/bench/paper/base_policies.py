"""The trained policies that ship with the benchmarks, and the noise that the paper adds to them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from offenv.core.arrays import Array


def trained(task: str) -> Array:
    """What scripts/train_base_policies.py found."""
    return np.array(json.loads((files("offenv.bench.paper") / "policies" / f"{task}.json").read_bytes()))


@dataclass(frozen=True)
class SometimesRandom:
    base: Callable[[Array], Array]
    actions: int
    noise: float  # the chance of a uniformly random action

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        random = rng.integers(self.actions, size=len(obs))
        return np.where(rng.random(len(obs)) < self.noise, random, self.base(obs))


@dataclass(frozen=True)
class Dithered:
    base: Callable[[Array], Array]
    noise: float  # the standard deviation of what is added

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        action = self.base(obs)
        return action + self.noise * rng.standard_normal(action.shape)
