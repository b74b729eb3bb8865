"""`dr-dice`: the simulator's Q, plus its Bellman errors on the logs under GradientDICE's weights."""

import numpy as np

from offenv.core.protocols import Policy
from offenv.estimators.flow.bases import fixed_design
from offenv.estimators.flow.conclusion import conclude
from offenv.estimators.flow.design import cross, plus_diagonal, solve, total
from offenv.estimators.flow.dice import solve_dice
from offenv.estimators.flow.steps import check_problem, weighted_steps
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.rollouts.run import Rollouts

_RIDGE = 1e-3  # on Q's departure from its mean, measured on the logs: keeps it tame where only they go


def prepare(problem: Problem) -> Estimator:
    check_problem(problem)

    def estimate(policy: Policy, rollouts: Rollouts) -> RawEstimate:
        steps = weighted_steps(problem, policy, rollouts, lifted=False)
        design, returns = fixed_design(problem, steps), steps.simulated_return
        even, mean = np.full(len(returns), 1 / len(returns)), returns.mean()
        square = plus_diagonal(cross(even, design.simulated), _RIDGE)
        zeta = solve(square, total(even * (returns - mean), design.simulated))
        errors = design.bellman_errors(zeta) - (1 - steps.carry) * mean

        restarts = solve_dice(problem, steps, "gradientdice")
        values = [
            mean + steps.mass * (design.inflow @ zeta + (steps.share * each.saddle.weights) @ errors)
            for each in restarts
        ]
        return conclude(values, design, restarts[0].saddle.weights, policy, rollouts)

    return estimate
