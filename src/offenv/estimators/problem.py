"""What every estimator is given, and what it hands back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from offenv.core.arrays import Array
from offenv.core.budget import FULL, Budget
from offenv.core.diagnostics import Diagnostic
from offenv.core.objective import Objective
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.core.transitions import Transitions
from offenv.grounding.fit import Model
from offenv.grounding.traces import Traces
from offenv.rollouts.metrics import STANDARD_METRICS, Metrics
from offenv.rollouts.occupancy import Occupancy
from offenv.rollouts.run import Rollouts
from offenv.simulators.recorded import AbsentSimulator

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Problem:
    """An off-policy evaluation problem, but for the policy."""

    sim: BatchedSimulator
    logs: Transitions
    objective: Objective
    seed: int
    beta: str = "logistic"  # how beta is learnt
    readout: str = "logged"  # whose rewards the weights multiply
    budget: Budget = FULL
    fits: dict[str, Any] = field(default_factory=dict)  # made on one worker, and sent to the others
    policies: Mapping[str | None, Policy] = field(
        default_factory=dict
    )  # all that were given, to check a fit by
    metrics: Metrics = field(default_factory=lambda: STANDARD_METRICS)
    by: dict[str, Callable[[Array], Array]] | None = None  # what to break them down by; None is to choose

    @property
    def can_simulate(self) -> bool:
        """False if there are only files of the simulator's rollouts."""
        return not isinstance(self.sim, AbsentSimulator)

    def once(self, key: str, fit: Callable[[], T]) -> T:
        """Return a fit that no policy affects, making it only if it is not yet among `fits`."""
        if key not in self.fits:
            self.fits[key] = fit()
        return self.fits[key]


@dataclass(frozen=True, eq=False)
class MultiStepError:
    """Root mean squared errors of open-loop predictions of held-out logs. The arrays go by `columns`."""

    steps: int  # how far ahead
    columns: Array  # of the observation
    motion: Array  # how far the real system moves in that time
    before: Array  # the simulator's error
    after: Array  # the corrected simulator's
    unexplained: Array  # the part of that which its own randomness does not account for
    bias: dict[str, float]  # in each metric's mean over steps, for a typical held-out controller


@dataclass(frozen=True, eq=False)
class RawEstimate:
    """An estimator's answer, before overlap and the policy's own episodes are taken into account."""

    value: float
    errors: dict[str, float]  # independent standard errors, by the names of `core.uncertainty.PARTS`
    degrees_of_freedom: float  # of their total
    occupancy: Occupancy  # where the estimator believes the policy goes
    diagnostics: tuple[Diagnostic, ...] = ()
    uses_logs: bool = True
    rollouts: Rollouts | None = None  # the episodes behind the value, if it comes from any
    sim: BatchedSimulator | None = None  # the corrected simulator that ran them
    multi_step: MultiStepError | None = None
    model: Model | None = None  # the rest are of a method that grounds
    traces: Traces | None = None
    member_offsets: Array | None = None  # the value in each member of each model, less this one
    metric_errors: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # the model's, by metric
    without_learning: Callable[[], Rollouts] | None = None  # runs the policy without the learnt residual


# Given a policy and its rollouts in the uncorrected simulator.
Estimator = Callable[[Policy, Rollouts], RawEstimate]
# Does, once, the work that does not depend on the policy.
Method = Callable[[Problem], Estimator]
