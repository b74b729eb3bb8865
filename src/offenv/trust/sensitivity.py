"""Which parameters to pin down next: those that move the return most within what the logs leave free."""

from dataclasses import replace
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.parameters import FittedParameter
from offenv.core.results import Estimate, Region
from offenv.core.seeds import stream
from offenv.estimators.problem import Problem
from offenv.grounding.corrected import FixedParameters
from offenv.grounding.fitted import fitted_values
from offenv.learning.folds import MEMBERS
from offenv.learning.significance import significant
from offenv.rollouts.paired import paired_returns
from offenv.trust.advice import regions_of_need
from offenv.trust.evaluation import Evaluation

_MOST_TRIED, _MOST_NAMED = 8, 2  # parameters or groups
_FEWEST_STARTS, _MOST_STARTS = 4, 64  # for each end of each one's interval
_STEPS = 400  # of the policy's, at which a parameter's effect on one step is measured
_CLEAR, _MATTERS = 3.0, 0.25  # standard errors, and a share of the interval's half-width


def parameters_to_pin(evaluation: Evaluation, estimate: Estimate) -> tuple[Region, ...]:
    """Return a box for each parameter that matters, where the policy's steps would tell most about it."""
    problem, model = evaluation.problem, evaluation.raw.model
    if model is None or not estimate.parameters or problem.budget.quick:
        return ()
    fitted = {name: each for name, each in estimate.parameters.items() if each.group is None}
    names = sorted(fitted, key=lambda name: fitted[name].identified)[:_MOST_TRIED]
    ends = {name: _ends(problem, name, estimate.parameters, fitted_values(model)) for name in names}
    try:
        effects = _effects(evaluation, ends)
        least = _MATTERS * (estimate.interval[1] - estimate.interval[0]) / 2
        named = [name for name in sorted(effects, key=lambda name: -effects[name]) if effects[name] > least]
        return tuple(
            replace(region, parameter=name, effect=effects[name])
            for name in named[:_MOST_NAMED]
            for region in _informative(evaluation, ends[name])
        )
    except InputError:  # user code may fail at the end of an interval, where no estimate rests
        return ()


def _ends(
    problem: Problem, name: str, found: dict[str, FittedParameter], values: dict[str, float]
) -> dict[str, Array]:
    """Return every parameter's value, `(2,)`, with this one or this group at each end of its interval."""
    change, declared = np.array(found[name].interval) - found[name].value, problem.sim.free_parameters
    return {
        key: np.clip(
            value + change * (name in (key, found[key].group)), declared[key].low, declared[key].high
        )
        for key, value in values.items()
    }


def _effects(evaluation: Evaluation, ends: dict[str, dict[str, Array]]) -> dict[str, float]:
    """Return half the change in the return from end to end, for those where it is clear."""
    problem, policy, model, budget = (
        evaluation.problem,
        evaluation.policy,
        evaluation.raw.model,
        evaluation.problem.budget,
    )
    assert model is not None
    values: dict[str, Array] = {}  # of the batch that is about to begin
    sim: Any = model.wrap(FixedParameters(problem.sim, values))
    settings = 2 * len(ends)
    affordable = budget.sensitivity / (problem.objective.steps * budget.step_cost(sim, policy.step_cost))
    count = int(min(affordable, budget.max_rollouts or np.inf, _MOST_STARTS * settings)) // settings
    if count < _FEWEST_STARTS:
        return {}
    starts = np.resize(first := evaluation.simulated.first_observations, (count, *first.shape[1:]))
    table = {
        key: np.concatenate([each[key] for each in ends.values()]) for key in problem.sim.free_parameters
    }

    def begin(episodes: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        start, setting = np.divmod(episodes, settings)
        values.update({key: column[setting] for key, column in table.items()})
        return sim.sync(sim.reset(len(episodes), rng, members=start % MEMBERS)[0], starts[start]), starts[
            start
        ]

    rng = stream(problem.seed, "sensitivity")
    returns = paired_returns(policy, sim, problem.objective, count * settings, begin, rng)
    halves = np.diff(returns.reshape(count, len(ends), 2))[..., 0] / 2
    sizes, errors = np.abs(halves.mean(axis=0)), halves.std(axis=0, ddof=1) / np.sqrt(count)
    return {n: float(x) for n, x, e in zip(ends, sizes, errors, strict=True) if significant(x, e, _CLEAR)}


def _informative(evaluation: Evaluation, ends: dict[str, Array]) -> tuple[Region, ...]:
    """Find where the parameter changes a step most. That change, squared, is the Fisher information."""
    problem, occupancy, rows = evaluation.problem, evaluation.raw.occupancy, evaluation.overlap.rows[:_STEPS]
    sim, logs = problem.sim, problem.logs

    def reached(end: int, batch: Array) -> Array:
        rng, n = stream(problem.seed, "information"), len(batch)
        state = sim.reset(n, rng, {key: np.full(n, each[end]) for key, each in ends.items()})[0]
        state = sim.sync(state, occupancy.observation[batch])
        return sim.step(state, occupancy.action[batch], rng, np.ones(n, bool)).observation

    batches = np.array_split(rows, -(-len(rows) // sim.max_batch))
    change = np.concatenate([sim.spec.difference(reached(1, each), reached(0, each)) for each in batches])
    usual = sim.spec.difference(logs.next_observation, logs.observation).std(axis=0)
    information = np.sum((change / np.where(usual > 0, usual, np.inf)) ** 2, axis=1)
    return regions_of_need(problem, occupancy, rows, information, most=1, smallest_gain=-np.inf)
