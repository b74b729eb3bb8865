"""What every corrected simulator shares with its base, and what a fit says about itself."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.learning.folds import MEMBERS


class CorrectedSimulator:
    """Each copy follows one ensemble member for a whole episode; its state names them as `members`."""

    can_sync, unlimited = True, False

    def __init__(self, base: BatchedSimulator, own_cost: float, copies: int = 1) -> None:
        self.base = base
        self.spec = base.spec
        self.can_score = base.can_score
        self.step_limit = base.step_limit
        self.max_batch = max(base.max_batch // copies, 1)
        self.step_cost = base.step_cost * copies + own_cost * max(1, 300 / self.max_batch)
        self.reset_cost = base.reset_cost * copies

    def score(self, observation: Array, action: Array, next_observation: Array) -> tuple[Array, Array]:
        return self.base.score(observation, action, next_observation)

    @staticmethod
    def deal_members(n: int, rng: np.random.Generator) -> Array:
        return (rng.integers(MEMBERS) + np.arange(n)) % MEMBERS


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """The corrected simulator's own draws for logged steps, from a fit that had not seen their episodes."""

    rows: Array  # of the logs
    observation: Array  # (draws, rows, ...)
    reward: Array | None = None  # these two are left to a simulator's `score`, if it has one
    termination_chance: Array | None = None
    members: Array | None = None  # for each row, one whose network did not train on it
    cause_found: bool = True  # the dynamics were corrected by something that many steps share


def require_outcomes(usable: Array) -> Array:
    """The numbers of the usable rows, of which there must be some."""
    if not usable.any():
        raise InputError(
            "No logged step has a known next observation to compare the simulator with. "
            "Log episodes of two or more steps, or store each episode's final observation."
        )
    return np.flatnonzero(usable)
