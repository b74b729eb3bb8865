"""`simulator`: the baseline that believes the simulator and ignores the logs."""

from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import Policy
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.rollouts.run import Rollouts


def prepare(problem: Problem) -> Estimator:
    def estimate(policy: Policy, simulated: Rollouts) -> RawEstimate:
        message = (
            "This is the simulator's own value. Its interval covers rollout noise, not the gap to reality."
        )
        episodes = len(simulated.returns)
        return RawEstimate(
            simulated.value,
            {"rollouts": simulated.standard_error},
            episodes - 1,
            simulated.occupancy,
            diagnostics=(Diagnostic("simulator-only", message),),
            uses_logs=False,
            rollouts=simulated,
        )

    return estimate
