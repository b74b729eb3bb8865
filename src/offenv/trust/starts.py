"""Whether real episodes begin where simulated ones do, and whether that changes the answer."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import smirnov

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.core.words import listed
from offenv.estimators.problem import Problem, RawEstimate
from offenv.learning.scaling import Scaling
from offenv.learning.significance import significant
from offenv.rollouts.run import Rollouts, roll_out

_FALSE_ALARMS = 1e-3  # the level of the test, over all columns
_VISIBLE, _LARGE = 0.1, 0.5  # in standard deviations of the logs
_CLEAR = 3.0  # standard errors by which the return must change


def check_starts(
    problem: Problem, policy: Policy, raw: RawEstimate, simulated: Rollouts, half_width: float
) -> list[Diagnostic]:
    """Compare the logs' starts with the simulator's. Warn of a difference that matters."""
    logs, objective = problem.logs, problem.objective
    if objective.starts is not None:
        return []
    starts = logs.observation[logs.first_rows]
    real, own = (each.reshape(len(each), -1) for each in (starts, simulated.first_observations))
    scale = Scaling.of(logs.observation.reshape(len(logs), -1)).std
    shift = (
        np.abs(real.mean(axis=0) - own.mean(axis=0)) + np.abs(real.std(axis=0) - own.std(axis=0))
    ) / scale
    columns = [
        column
        for column in np.argsort(-shift)[:8]
        if shift[column] > _VISIBLE and _differ(real[:, column], own[:, column], _FALSE_ALARMS / len(shift))
    ]
    if not columns:
        return []
    differences = [
        f"{logs.observation_names[c]} is {real[:, c].mean():.3g} ± {real[:, c].std():.2g}, not "
        f"{own[:, c].mean():.3g} ± {own[:, c].std():.2g}"
        for c in columns[:2]
    ]
    sentence = f"Logged episodes start elsewhere than the simulator's: {listed(differences)}."

    def found(more: str) -> list[Diagnostic]:
        names = tuple(logs.observation_names[column] for column in columns)
        return [Diagnostic("other-starts", f"{sentence} {more}", columns=names)]

    if not problem.sim.can_sync:
        advice = "If the policy will start as they did, change the simulator's reset."
        return found(advice) if shift[columns[0]] > _LARGE else []

    usual, sim, budget = raw.rollouts or simulated, raw.sim or problem.sim, problem.budget
    rng, objective = stream(problem.seed, "logged starts"), replace(objective, starts=starts)
    moved = roll_out(
        policy,
        sim,
        objective,
        rng,
        budget,
        allowance=budget.start_check,
        other_error=half_width,
        label="Checking",
    )
    change = moved.value - usual.value
    error = math.hypot(moved.standard_error, usual.standard_error, usual.returns.std() / math.sqrt(len(real)))
    if abs(change) < half_width or not significant(abs(change), error, _CLEAR):
        return []
    advice = "If the policy will, pass starts='logs'."
    return found(f"Starting as they did would change the return by {change:+.3g}. {advice}")


def _differ(real: Array, simulated: Array, chance: float) -> bool:
    """Return whether two samples differ, by the Kolmogorov-Smirnov test at the level `chance`."""
    real, simulated, both = np.sort(real), np.sort(simulated), np.concatenate([real, simulated])
    below = [np.searchsorted(each, both, "right") / len(each) for each in (real, simulated)]
    # No distance is rarer than that of a single real start beyond all the simulated ones.
    distance = min(np.abs(below[0] - below[1]).max(), 1 - 1 / len(both))
    return bool(2 * smirnov(max(round(len(real) * len(simulated) / len(both)), 1), distance) < chance)
