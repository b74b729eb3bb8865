"""What every estimator is given, and what it hands back."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.core.transitions import Transitions
from offenv.rollouts.occupancy import Occupancy
from offenv.rollouts.run import Rollouts

T = TypeVar("T")


class Memo:
    """Work that several methods would each repeat. It is kept only if there is a place for it."""

    def __init__(self, kept: dict[Hashable, Any] | None = None) -> None:
        self._kept = kept

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if self._kept is None:
            return make()
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


@dataclass(frozen=True, eq=False)
class Problem:
    sim: BatchedSimulator
    logs: Transitions
    objective: Objective
    seed: int
    beta: str = "logistic"  # how beta is learnt
    readout: str = "logged"  # whose rewards the weights multiply
    for_logs: Memo = field(default_factory=Memo)  # whatever the policy, and the simulator's `score`
    for_policy: Memo = field(default_factory=Memo)
    quick: bool = False  # a first look: fewer rollouts, and a correction with no network

    @property
    def can_simulate(self) -> bool:
        """False if there are only files of the simulator's rollouts."""
        return self.sim.step_cost < math.inf


@dataclass(frozen=True)
class Doubt:
    """A plain sentence against the estimate. A fatal one means that these logs cannot tell."""

    reason: str
    fatal: bool = False


@dataclass(frozen=True, eq=False)
class MultiStepError:
    """Root mean squared errors some steps ahead, on held-out logs. The arrays go by `columns`."""

    steps: int
    columns: Array  # of the observation
    motion: Array  # how far the real system moves in that time
    before: Array  # the simulator's
    after: Array  # the corrected simulator's
    unexplained: Array  # the part of that which its own randomness does not account for


@dataclass(frozen=True, eq=False)
class RawEstimate:
    value: float
    standard_error: float  # from resampled episodes and rollout noise together
    degrees_of_freedom: float  # of that standard error
    occupancy: Occupancy  # where the estimator believes the policy goes
    notes: tuple[str, ...] = ()  # what it did, in plain sentences
    doubts: tuple[Doubt, ...] = ()
    uses_logs: bool = True
    rollouts: Rollouts | None = None  # the episodes behind the value, if it comes from any
    sim: BatchedSimulator | None = None  # the corrected simulator that ran them
    drift: MultiStepError | None = None


# Given a policy and its rollouts in the uncorrected simulator.
Estimator = Callable[[Policy, Rollouts], RawEstimate]
# Does, once, the work that does not depend on the policy.
Method = Callable[[Problem], Estimator]
