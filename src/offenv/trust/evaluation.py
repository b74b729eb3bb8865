"""What the checks on an estimate share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.estimators.problem import Problem, RawEstimate
from offenv.rollouts.run import Rollouts
from offenv.trust.extrapolation import Extrapolation, beyond_the_logs
from offenv.trust.overlap import Overlap, overlap


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A policy, and all that has been found out about it."""

    problem: Problem
    policy: Policy
    name: str | None
    method: str
    simulated: Rollouts
    raw: RawEstimate
    mistakes: Sequence[Diagnostic] = ()

    @cached_property
    def overlap(self) -> Overlap:
        problem = self.problem
        return overlap(problem.sim.spec, problem.logs, self.raw.occupancy, stream(problem.seed, "overlap"))

    @cached_property
    def extrapolation(self) -> Extrapolation:
        if not self.raw.uses_logs:
            return Extrapolation([])
        return beyond_the_logs(self.problem, self.raw, self.simulated, self.overlap.share)

    @property
    def behind_the_value(self) -> Rollouts:
        """The episodes that the answer is taken from, or the simulator's if the method runs none."""
        return self.extrapolation.instead or self.raw.rollouts or self.simulated
