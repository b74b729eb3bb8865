"""What solving the flow equation yields, and what every way of solving it needs."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.estimators.problem import Problem
from offenv.learning.significance import shrinkage
from offenv.rollouts.run import Rollouts

_MOST_STARTS = 40_000
FEWEST_GROUPS = 10  # fewer episodes cannot show their own spread, so they are cut into this many stretches
_NOISE_LEVEL = 1.3  # in standard errors


@dataclass(frozen=True, eq=False)
class Reweighting:
    """A solution of the flow equation, and the value that it gives."""

    value: float
    standard_error: float
    row_weights: Array  # omega for each logged row, summed over its times
    diagnostics: tuple[Diagnostic, ...] = ()
    failure: str | None = None  # why the flow equation has no solution, in which case `value` means nothing
    unlogged: float = 0.0  # the share of the policy's simulated occupancy that the logs lack


def usable_rows(problem: Problem) -> Array:
    """Mark the logged steps that say where probability flows: those with a known outcome, or with none."""
    return problem.logs.next_known | problem.logs.terminated | (problem.objective.steps == 1)


def draw_starts(problem: Problem, rollouts: Rollouts, rng: np.random.Generator) -> Array:
    """Draw many first observations: resets are cheap, and their noise goes straight into the estimate."""
    sim, given = problem.sim, problem.objective.starts
    if given is not None:
        return given[np.tile(np.arange(len(given)), max(_MOST_STARTS // len(given), 1))]
    if not problem.can_simulate:
        return rollouts.first_observations
    count = min(_MOST_STARTS, int(problem.budget.extra_starts / problem.budget.step_cost(sim)))
    sizes = np.diff([*range(0, count, sim.max_batch), count])
    return np.concatenate([rollouts.first_observations, *(sim.reset(int(n), rng)[1] for n in sizes)])


def effective_number(weights: Array) -> float:
    """Return the effective sample size: the number of equal weights that would be as informative."""
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


def believed_share(effect: float, standard_error: float) -> float:
    """Keep none of an effect that noise could explain, and very soon all of one that it could not."""
    return shrinkage(effect, standard_error, _NOISE_LEVEL, power=4)
