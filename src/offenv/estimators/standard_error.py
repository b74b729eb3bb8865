"""The standard error of `grounded` where the logs overlap the policy. docs/trust.md has the equations.

The factors below were set on the systems of `offenv bench coverage`, with other data sets than it reports.
"""

import math

import numpy as np

from offenv.core.arrays import Array
from offenv.estimators.doubly_robust import BiasCorrection
from offenv.estimators.problem import MultiStepError, Problem
from offenv.rollouts.run import Rollouts, member_spread

# The sampling error is capped at this multiple of an on-policy estimate's, from as many episodes.
_SAMPLING_CAP, _SAMPLING_CAP_WITH_NO_CAUSE = 0.45, 1.5
# The members' shared bias is this share of the correction, given one episode for each column of the logs.
_SHARED_BIAS = 0.1
# But it is at most this share, times the root of the share of the multi-step error that grounding leaves.
_REMAINING_BIAS = 0.6
# A multi-step error as large as the real motion is an error of this share of the mean absolute return.
_MODEL_ERROR = 0.25


def standard_error(
    problem: Problem,
    simulated: Rollouts,
    rollouts: Rollouts,
    bias: BiasCorrection,
    multi_step: MultiStepError | None,
    cause_found: bool,
) -> float:
    """Combine the rollouts' noise with the largest of four measures of the model's error.

    The four measure much the same error from different sides, so they are not added.
    """
    spread = member_spread(rollouts.adjusted_returns, rollouts.members, beyond_noise=True)
    # Members agree on what none of them could see, so the sampling error of the logs is measured apart.
    # Reweighting overstates it when the occupancy ratio is uneven, hence the cap.
    on_policy = rollouts.adjusted_returns.std() / math.sqrt(problem.logs.episodes)
    cap = _SAMPLING_CAP if cause_found else _SAMPLING_CAP_WITH_NO_CAUSE
    sampling = min(bias.standard_error, cap * on_policy)
    shared = _shared_bias(problem, abs(rollouts.value - simulated.value), bias, multi_step)
    largest = max(spread, sampling, shared, model_error(multi_step, rollouts.returns))
    if bias.out_of_range:
        largest = max(largest, min(abs(bias.bias), float(np.abs(rollouts.returns).mean())))
    return math.hypot(largest, rollouts.standard_error)


def model_error(multi_step: MultiStepError | None, returns: Array) -> float:
    """Turn the multi-step error that noise does not explain into an error of the return."""
    if multi_step is None:
        return 0.0
    return float(_MODEL_ERROR * np.mean(multi_step.unexplained / multi_step.motion) * np.abs(returns).mean())


def _shared_bias(
    problem: Problem, correction: float, bias: BiasCorrection, error: MultiStepError | None
) -> float:
    """Allow for what all members get wrong alike: a share of the correction, if the logs leave room."""
    logs = problem.logs
    columns = len(logs.observation_names) - len(problem.sim.spec.exogenous) + len(logs.action_names)
    scarcity = columns / logs.episodes
    if problem.budget.quick:  # more episodes do not supply the network that it lacks
        scarcity = max(scarcity, 1.0)
    allowance = _SHARED_BIAS * math.sqrt(scarcity) * correction
    unapplied = math.hypot(bias.bias - bias.shrunk, bias.standard_error)
    if error is not None:
        before, after = np.mean(error.before / error.motion), np.mean(error.after / error.motion)
        remaining = _REMAINING_BIAS * math.sqrt(after / max(before, 1e-12)) * correction
        allowance = min(allowance, max(remaining, unapplied))
    return max(allowance, min(unapplied, abs(bias.shrunk)))
