"""The paper's closed forms: w (Lemmas 9.1 and 9.2) or Q (9.3 and 9.4), against a kernel or a linear rival.

Against the unit ball of a kernel's space, the largest miss of the flow equation is the norm of its misses in
the kernel's features. Against a linear rival there are as many equations as unknowns, and all are met.
"""

from offenv.core.protocols import Policy
from offenv.estimators.flow.bases import fixed_design
from offenv.estimators.flow.conclusion import conclude, weighted_value
from offenv.estimators.flow.design import apply
from offenv.estimators.flow.steps import check_problem, weighted_steps
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.rollouts.run import Rollouts


def prepare(kernel: bool, for_values: bool, problem: Problem) -> Estimator:
    """Return the estimator that solves for Q if `for_values`, and otherwise for the weights w."""
    check_problem(problem)

    def estimate(policy: Policy, rollouts: Rollouts) -> RawEstimate:
        steps = weighted_steps(problem, policy, rollouts, lifted=True)
        design = fixed_design(problem, steps, kernel=kernel)
        importance = design.spectrum if kernel else 1.0
        if for_values:
            zeta = design.solve_values(design.rewards(problem.readout), importance)
            return conclude([float(steps.mass * design.inflow @ zeta)], design, None, policy, rollouts)
        alpha = design.solve_weights(importance)
        weights = 1 + apply(design.now, alpha)
        value = weighted_value(design, weights, 1 + apply(design.simulated, alpha), problem.readout)
        return conclude([value], design, weights, policy, rollouts)

    return estimate
