"""From a solved flow equation to a raw estimate, with whatever shows that it was not really solved."""

import math
from collections.abc import Sequence

import numpy as np

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import Policy
from offenv.estimators.beta_dice.estimator import MEMORY
from offenv.estimators.flow.design import Design, apply, total
from offenv.estimators.problem import RawEstimate
from offenv.rollouts.run import Rollouts

_LARGEST_LEAK = 0.15  # of the probability that enters at the start
_DISAGREEMENT = 0.25  # between restarts, as a share of the size of a return
_MOST_FREEDOM = 30.0
_UNCALIBRATED = Diagnostic(
    "uncalibrated-method",
    "This method's interval covers the sampling of episodes and its own restarts, but not the error of its "
    "features, which may be far larger. The method 'auto' is usually more accurate.",
)


def weighted_value(design: Design, weights: Array, simulated_weights: Array, readout: str) -> float:
    """Return the weighted sum of the logged rewards, or of the simulator's if `readout` says so."""
    steps = design.steps
    if readout == "logged":
        return float(steps.mass * (steps.share * weights) @ steps.reward)
    return float(steps.mass * np.mean(simulated_weights * steps.simulated_reward))


def conclude(
    values: Sequence[float],
    design: Design,
    weights: Array | None,
    policy: Policy,
    rollouts: Rollouts,
    *,
    converged: bool = True,
) -> RawEstimate:
    """Average the restarts' values, find the standard error, and check that the method converged.

    `design` and `weights`, if any, are those of the first restart.
    """
    steps, value, restarts = design.steps, float(np.mean(values)), float(np.ptp(values)) / 2
    if weights is None:
        weights = 1 + apply(design.now, design.solve_weights())
    omega = steps.mass * steps.share * weights
    errors = design.bellman_errors(design.solve_values(design.rewards("logged")))
    influence = np.bincount(steps.group, omega * errors)
    error = math.hypot(float(np.linalg.norm(influence)), restarts)

    rewards = np.concatenate([steps.reward, steps.simulated_reward])
    ends = np.outer([rewards.min(), rewards.max()], [1, steps.objective.mass])
    size = max(abs(value), float(np.abs(rollouts.returns).mean()))
    # Every episode must reach the absorbing state or be discounted away.
    leak = max(abs(omega @ (1 - steps.carry) - 1), _unseen_flow(design, omega))
    failure = None
    if not (math.isfinite(error) and ends.min() - 0.05 * size <= value <= ends.max() + 0.05 * size):
        failure = f"it gave {value:.4g}, which no rewards add up to"
        value = float(np.clip(np.nan_to_num(value, nan=ends.mean()), ends.min(), ends.max()))
        error = float(np.ptp(ends)) / 2
    elif not converged:
        failure = "its last steps were still moving"
    elif leak > _LARGEST_LEAK:
        failure = f"its weights make or lose {leak:.0%} of the policy's episodes"
    elif 2 * restarts > _DISAGREEMENT * size:
        failure = f"restarts gave {min(values):.4g} and {max(values):.4g}"
    diagnostics = (
        [Diagnostic("not-converged", f"The method did not converge: {failure}.", "fatal")] if failure else []
    )
    diagnostics += [_UNCALIBRATED, *([MEMORY] if policy.has_memory else [])]
    dof = float(np.clip(len(np.unique(steps.group)) - 1, 1, _MOST_FREEDOM))
    return RawEstimate(value, {"estimator": error}, dof, rollouts.occupancy, tuple(diagnostics))


def _unseen_flow(design: Design, omega: Array) -> float:
    """The probability that starts in, or flows into, cells of a table that have no feature."""
    if not design.steps.tabular:
        return 0.0
    seen = total(omega, design.onward) + design.steps.mass * design.inflow
    return float(abs(1 + omega @ design.steps.carry - seen @ np.sqrt(design.spectrum)))
