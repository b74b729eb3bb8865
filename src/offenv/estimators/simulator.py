"""`simulator`: the baseline that believes the simulator and ignores the logs."""

from offenv.core.protocols import Actor
from offenv.estimators.problem import Doubt, Estimator, Finding, Problem
from offenv.rollouts.run import Rollouts


def prepare(problem: Problem) -> Estimator:
    def estimate(actor: Actor, simulated: Rollouts) -> Finding:
        doubt = Doubt(
            "This is the simulator's own value. Its interval covers rollout noise, not the gap to reality."
        )
        episodes = len(simulated.returns)
        return Finding(
            simulated.value,
            simulated.standard_error,
            episodes - 1,
            simulated.occupancy,
            doubts=(doubt,),
            uses_logs=False,
            rollouts=simulated,
        )

    return estimate
