"""How far a simulator strays from the logs over several steps, before and after it is corrected."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.estimators.problem import MultiStepError
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.rollouts.replay import replay

_STEPS, _DRAWS = 10, 4
_BUDGET = 500_000  # of step cost
_FEWEST_ROWS, _MOST_ROWS, _LONGEST = 400, 10_000, 400
_FEWEST_STRETCHES = 8


def measure_drift(
    base: BatchedSimulator,
    corrected: BatchedSimulator,
    logs: Transitions,
    twins: OutOfFoldPredictions,
    rng: np.random.Generator,
) -> MultiStepError | None:
    """Both run on the logged actions, synced every few steps; each episode under a member that it judges."""
    if twins.members is None:
        return None
    member = np.zeros(logs.episodes, int)
    member[logs.episode[twins.rows]] = twins.members
    rows = int(np.clip(_BUDGET / _DRAWS / corrected.step_cost, _FEWEST_ROWS, _MOST_ROWS))
    episodes, longest = logs.affordable(rows, _LONGEST, rng)
    logs, member = logs.beginnings(episodes, longest), member[episodes]
    steps = int(min(_STEPS, np.median(logs.lengths)))

    def settle(twin: Array, logged: Array, variant: Array, time: int) -> Array:
        return twin if time % steps else logged

    def assign(state: Any, episodes: Array) -> None:
        state.members = member[episodes]

    actions = np.stack([logs.action] * _DRAWS)
    runs = replay(base, logs, actions, rng, settle), replay(corrected, logs, actions, rng, settle, assign)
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
    """By column, from `(draws, stretches, columns)`; less what so few draws add."""
    squared = miss.mean(axis=0) ** 2 - miss.var(axis=0, ddof=1) / len(miss)
    return np.sqrt(np.maximum(squared.mean(axis=0), 0))


def _beyond_its_noise(miss: Array) -> Array:
    """The error that the simulator's own scatter clearly does not account for."""
    scatter = miss.var(axis=0, ddof=1) * (1 + 1 / len(miss))
    excess = miss.mean(axis=0) ** 2 - scatter
    luck = 2 * excess.std(axis=0) / np.sqrt(len(excess))
    return np.sqrt(np.maximum(excess.mean(axis=0) - luck, 0))
