"""The multi-step error on held-out logs, before and after the simulator is corrected."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.estimators.problem import MultiStepError, Problem
from offenv.grounding.box.model import BoxSimulator
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.rollouts.replay import replay

_STEPS = 10  # long enough for errors to compound, and short enough that chaos does not yet dominate
_DRAWS = 4  # of each prediction, to tell a random simulator's scatter from its error
_FEWEST_ROWS, _MOST_ROWS, _LONGEST = 400, 10_000, 400
_FEWEST_STRETCHES = 8


def multi_step_error(
    problem: Problem, corrected: BatchedSimulator, held_out: OutOfFoldPredictions
) -> MultiStepError | None:
    """Replay the logged actions in open loop, syncing only every few steps, in both simulators.

    Each episode is replayed by a member whose network did not train on it. The result is None for a
    Discrete observation, or if too few stretches last that long.
    """
    if held_out.members is None or not isinstance(corrected, BoxSimulator):
        return None
    base, logs, budget, rng = problem.sim, problem.logs, problem.budget, stream(problem.seed, "drift")
    member = np.zeros(logs.episodes, int)
    member[logs.episode[held_out.rows]] = held_out.members
    rows = int(
        np.clip(budget.multi_step_error / _DRAWS / budget.step_cost(corrected), _FEWEST_ROWS, _MOST_ROWS)
    )
    episodes, longest = logs.affordable(rows, _LONGEST, rng)
    logs, member = logs.beginnings(episodes, longest), member[episodes]
    steps = int(min(_STEPS, np.median(logs.lengths)))

    def observer(predicted: Array, logged: Array, variant: Array, time: int) -> Array:
        return predicted if time % steps else logged

    def reset(variants: Array, episodes: Array) -> tuple[Any, Array]:
        return corrected.reset(len(episodes), rng, members=member[episodes])

    actions = np.stack([logs.action] * _DRAWS)
    runs = replay(base, logs, actions, rng, observer), replay(corrected, logs, actions, rng, observer, reset)
    ends = np.flatnonzero((logs.time % steps == steps - 1) & logs.next_known)
    intact = np.all([run.valid & ~(run.terminated & ~logs.terminated) for run in runs], axis=(0, 1))
    ends = ends[intact[ends[:, None] - np.arange(steps)].all(axis=1)]
    if len(ends) < _FEWEST_STRETCHES:
        return None

    spec, real = base.spec, logs.next_observation[ends]
    motion = np.sqrt(np.mean(spec.difference(real, logs.observation[ends - steps + 1]) ** 2, axis=0))
    columns = np.setdiff1d(np.flatnonzero(motion > 1e-7 * np.abs(real).max(axis=0)), spec.exogenous)
    if not len(columns):
        return None
    misses = [spec.difference(real[None], run.observation[:, ends])[..., columns] for run in runs]
    before, after = (_error_of_the_mean(miss) for miss in misses)
    return MultiStepError(steps, columns, motion[columns], before, after, _beyond_its_noise(misses[1]))


def _error_of_the_mean(miss: Array) -> Array:
    """Return the mean prediction's error, from `(draws, stretches, columns)`, less the draws' noise."""
    squared = miss.mean(axis=0) ** 2 - miss.var(axis=0, ddof=1) / len(miss)
    return np.sqrt(np.maximum(squared.mean(axis=0), 0))


def _beyond_its_noise(miss: Array) -> Array:
    """Return the error that the simulator's own scatter clearly does not account for."""
    scatter = miss.var(axis=0, ddof=1) * (1 + 1 / len(miss))
    excess = miss.mean(axis=0) ** 2 - scatter
    sampling_error = 2 * excess.std(axis=0) / np.sqrt(len(excess))
    return np.sqrt(np.maximum(excess.mean(axis=0) - sampling_error, 0))
