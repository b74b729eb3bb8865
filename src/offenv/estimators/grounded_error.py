"""How far off `grounded` may be, where the logs overlap the policy. Calibrated on stand-ins."""

import math

import numpy as np

from offenv.core.arrays import Array
from offenv.estimators.paired import PairedCorrection
from offenv.estimators.problem import MultiStepError, Problem
from offenv.rollouts.run import Rollouts, member_spread

_LUCK, _LUCK_WITH_NO_CAUSE = 0.45, 1.5  # times the error of running the policy for as many episodes
_SHARED_BIAS = 0.1  # of the correction, with one episode for each column
_LEFT = 0.6  # of the correction, times the root of the share of the drift that it leaves
_UNEXPLAINED = 0.25  # of the return, for a drift as large as the real motion


def standard_error(
    problem: Problem,
    simulated: Rollouts,
    rollouts: Rollouts,
    paired: PairedCorrection,
    drift: MultiStepError | None,
    cause_found: bool,
) -> float:
    """The parts measure much the same error from different sides, so the largest stands for all."""
    spread = member_spread(rollouts.adjusted_returns, rollouts.members, beyond_luck=True)
    luck = _luck_of_the_logs(problem, rollouts, paired, cause_found)
    bias = _shared_bias(problem, abs(rollouts.value - simulated.value), paired, drift)
    astray = error_of_the_drift(drift, rollouts.returns)
    return math.hypot(max(spread, luck, bias, astray), rollouts.standard_error)


def error_of_the_drift(drift: MultiStepError | None, returns: Array) -> float:
    if drift is None:
        return 0.0
    return float(_UNEXPLAINED * np.mean(drift.unexplained / drift.motion) * np.abs(returns).mean())


def _luck_of_the_logs(
    problem: Problem, rollouts: Rollouts, paired: PairedCorrection, cause_found: bool
) -> float:
    """The size of gap that these logs could have hidden. Members agree on what none of them could see.

    Reweighting overstates it when beta is uneven, so it is capped near what running the policy would give.
    """
    on_policy = rollouts.adjusted_returns.std() / math.sqrt(problem.logs.episodes)
    return min(paired.standard_error, (_LUCK if cause_found else _LUCK_WITH_NO_CAUSE) * on_policy)


def _shared_bias(
    problem: Problem, correction: float, paired: PairedCorrection, drift: MultiStepError | None
) -> float:
    """What all members get wrong alike: a share of the correction, unless held-out logs rule that out."""
    logs = problem.logs
    columns = len(logs.observation_names) - len(problem.sim.spec.exogenous) + len(logs.action_names)
    scarcity = columns / logs.episodes
    if problem.quick:  # more episodes do not supply the network that it lacks
        scarcity = max(scarcity, 1.0)
    allowance = _SHARED_BIAS * math.sqrt(scarcity) * correction
    unapplied = math.hypot(paired.bias - paired.shrunk, paired.standard_error)
    if drift is not None:
        before, after = np.mean(drift.before / drift.motion), np.mean(drift.after / drift.motion)
        allowance = min(allowance, max(_LEFT * math.sqrt(after / max(before, 1e-12)) * correction, unapplied))
    return max(allowance, min(unapplied, abs(paired.shrunk)))
