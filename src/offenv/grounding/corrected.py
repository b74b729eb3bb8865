"""What every corrected simulator shares with its base, and what a fit says about itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.parameters import Parameter
from offenv.core.protocols import BatchedSimulator, Step
from offenv.learning.folds import MEMBERS
from offenv.storage.archive import stored

Parameters = Mapping[str, Array] | None  # for `reset`: each copy's values


class CorrectedSimulator:
    """A simulator that wraps a base one, and runs `copies` of the base's copies for each of its own."""

    can_sync, unlimited = True, False
    free_parameters: Mapping[str, Parameter] = MappingProxyType({})  # the ensemble's members set them

    def __init__(self, base: BatchedSimulator, own_cost: float, copies: int = 1) -> None:
        self.base, self.spec, self.can_score, self.step_limit = (
            base,
            base.spec,
            base.can_score,
            base.step_limit,
        )
        self.base_copies = copies * getattr(base, "base_copies", 1)
        self.max_batch = max(base.max_batch // copies, 1)
        self.step_cost, self.reset_cost = base.step_cost * copies, base.reset_cost * copies
        # A correction's NumPy calls cost about the same for any batch of under 300 copies.
        self.correction_cost = base.correction_cost * copies + own_cost * max(1, 300 / self.max_batch)

    def score(self, observation: Array, action: Array, next_observation: Array) -> tuple[Array, Array]:
        return self.base.score(observation, action, next_observation)


class FixedParameters(CorrectedSimulator):
    """A simulator whose copies have these values of the base's parameters: one for all, or one each."""

    def __init__(self, base: BatchedSimulator, values: Mapping[str, float] | Mapping[str, Array]) -> None:
        super().__init__(base, 0.0)
        self._values, self.unlimited = values, base.unlimited

    def reset(self, n: int, rng: np.random.Generator, parameters: Parameters = None) -> tuple[Any, Array]:
        return self.base.reset(
            n, rng, {name: np.repeat(x, n // np.size(x)) for name, x in self._values.items()}
        )

    def step(self, state: Any, action: Array, rng: np.random.Generator, active: Array) -> Step:
        return self.base.step(state, action, rng, active)

    def sync(self, state: Any, observation: Array) -> Any:
        return self.base.sync(state, observation)


def deal_members(n: int, rng: np.random.Generator) -> Array:
    """Give each of `n` copies an ensemble member, which it follows for its whole episode."""
    return (rng.integers(MEMBERS) + np.arange(n)) % MEMBERS


@stored("out_of_fold", "rows", "observation", "reward", "termination_chance", "members")
@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """The corrected simulator's one-step predictions of logged steps, from fits without their episodes."""

    rows: Array  # of the logs
    observation: Array  # (draws, rows, ...)
    reward: Array | None = None  # these two are left to a simulator's `score`, if it has one
    termination_chance: Array | None = None
    members: Array | None = None  # for each row, one whose network did not train on it


def require_outcomes(usable: Array) -> Array:
    """Return the numbers of the usable rows, of which there must be some."""
    if not usable.any():
        raise InputError(
            "No logged step has a known next observation to compare the simulator with. "
            "Log episodes of two or more steps, or store each episode's final observation."
        )
    return np.flatnonzero(usable)
