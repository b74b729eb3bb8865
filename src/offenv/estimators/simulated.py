"""Run a policy in the uncorrected simulator, as precisely as the estimate needs."""

import math

from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.rollouts.run import BESIDE_THE_REST, Rollouts, roll_out

_OF_THE_CORRECTION = 0.02  # the standard error that the simulator's value may have, beside a corrected one


def simulate_and_estimate(
    problem: Problem, policy: Policy, method: str, estimator: Estimator
) -> tuple[Rollouts, RawEstimate]:
    """Return the policy's rollouts in the simulator alone, and the estimate.

    Where a corrected simulator gives the value, those rollouts only show how far off the simulator was. One
    batch is then enough, unless the two values are close.
    """
    budget = problem.budget

    def simulate(allowance: float, other_error: float = 0.0, fewest: int | None = None) -> Rollouts:
        return roll_out(
            *(policy, problem.sim, problem.objective, stream(problem.seed, "rollouts"), budget),
            allowance=allowance,
            metrics=problem.metrics,
            other_error=other_error,
            fewest=fewest,
            label="Running the simulator",
        )

    if method != "grounded" or not problem.fits["grounding"].model.corrects:
        simulated = simulate(budget.rollouts, fewest=budget.min_rollouts)
        return simulated, estimator(policy, simulated)
    simulated = simulate(budget.rough_rollouts, other_error=math.inf)
    raw = estimator(policy, simulated)
    enough = max(_OF_THE_CORRECTION * abs(raw.value - simulated.value), raw.errors["rollouts"])
    could_run_more = simulated.spent < budget.rollouts and len(simulated.returns) != budget.max_rollouts
    if simulated.standard_error > enough and could_run_more:
        simulated = simulate(budget.rollouts, other_error=enough / BESIDE_THE_REST)
    return simulated, raw
