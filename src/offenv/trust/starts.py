"""Whether real episodes begin where simulated ones do, and whether that changes the answer."""

import math
from dataclasses import replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.core.words import listed
from offenv.estimators.problem import Doubt, Problem, RawEstimate
from offenv.learning.scaling import Scaling
from offenv.rollouts.run import Rollouts, roll_out

_BY_LUCK = 1e-3  # over all columns
_VISIBLE, _LARGE = 0.1, 0.5  # in standard deviations of the logs
_ORDINARY = 0.9  # a scaled distance between two samples that luck exceeds a third of the time
_BUDGET = 1e6


def check_starts(
    problem: Problem, policy: Policy, raw: RawEstimate, simulated: Rollouts, half_width: float
) -> Doubt | str | None:
    """A doubt if they differ and that matters; a note if it does not."""
    logs, objective = problem.logs, problem.objective
    if objective.starts is not None:
        return None
    starts = logs.observation[logs.first_rows]
    real, own = (each.reshape(len(each), -1) for each in (starts, simulated.first_observations))
    scale = Scaling.of(logs.observation.reshape(len(logs), -1)).spread
    shift = (
        np.abs(real.mean(axis=0) - own.mean(axis=0)) + np.abs(real.std(axis=0) - own.std(axis=0))
    ) / scale
    columns = [
        column
        for column in np.argsort(-shift)[:8]
        if shift[column] > _VISIBLE and _differ(real[:, column], own[:, column], _BY_LUCK / len(shift))
    ]
    if not columns:
        return None
    differences = [
        f"{logs.observation_names[c]} is {real[:, c].mean():.3g} ± {real[:, c].std():.2g}, not "
        f"{own[:, c].mean():.3g} ± {own[:, c].std():.2g}"
        for c in columns[:2]
    ]
    sentence = f"Logged episodes start elsewhere than the simulator's: {listed(differences)}."
    if not problem.sim.can_sync:
        advice = "If the policy will start as they did, change the simulator's reset."
        return Doubt(f"{sentence} {advice}") if shift[columns[0]] > _LARGE else sentence

    usual, sim = raw.rollouts or simulated, raw.sim or problem.sim
    rng = stream(problem.seed, "logged starts")
    moved = roll_out(policy, sim, replace(objective, starts=starts), rng, budget=_BUDGET, label="Checking")
    change = moved.value - usual.value
    luck = math.hypot(moved.standard_error, usual.standard_error, usual.returns.std() / math.sqrt(len(real)))
    if abs(change) < max(half_width, 3 * luck):
        return f"{sentence} That makes no clear difference to the return."
    return Doubt(
        f"{sentence} Starting as they did would change the return by {change:+.3g}. If the policy will, "
        "pass starts='logs'."
    )


def _differ(real: Array, simulated: Array, chance: float) -> bool:
    """By the Kolmogorov-Smirnov test."""
    real, simulated, both = np.sort(real), np.sort(simulated), np.concatenate([real, simulated])
    below = [np.searchsorted(each, both, "right") / len(each) for each in (real, simulated)]
    if np.abs(below[0] - below[1]).max() < _ORDINARY * math.sqrt(1 / len(real) + 1 / len(simulated)):
        return False
    from scipy.stats import ks_2samp  # it takes most of a second to load

    found = ks_2samp(real, simulated, method="asymp" if len(real) > 50 else "auto")
    return bool(np.asarray(found)[1] < chance)
