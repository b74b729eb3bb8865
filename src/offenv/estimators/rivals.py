"""How far apart a policy's values are, among the models that explain the logs about equally well."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.progress import stage
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.estimators.problem import Problem
from offenv.grounding.alternatives import Ensemble
from offenv.grounding.fit import Grounding
from offenv.learning.folds import MEMBERS
from offenv.learning.significance import significant
from offenv.rollouts.paired import paired_metrics

_FEWEST_STARTS, _MOST_STARTS = 4, 512  # that each member of each model runs from
_FIRST_STARTS = 128  # more are run only if the noise of these is over the next share of the spread
_NOISE_SHARE = 0.25
_CLEAR = 2.0  # standard deviations of a rival's members


@dataclass(frozen=True, eq=False)
class Spread:
    """The scatter of the members' values about the fitted model's, less the rollouts' noise.

    The two parts add up, in squares, to the scatter of the furthest model's members.
    """

    resampling: float  # among the fitted model's own members
    rivals: float
    clear_shift: float  # the last rival's value less the fitted model's, or 0 if its members disagree on that
    offsets: Array  # each member's of each model, noise included
    complete: bool = True  # false if a rival could not be run


def spread_over_models(
    problem: Problem, policy: Policy, grounding: Grounding, starts: Array
) -> dict[str, Spread]:
    """Run every member of the fitted model, and of each rival, from the same `starts`. It is by metric."""
    models, budget = (grounding.model, *grounding.alternatives.rivals), problem.budget
    if len(models) == 1 and not grounding.model.corrects:
        return dict.fromkeys(problem.metrics, Spread(0.0, 0.0, 0.0, np.zeros(MEMBERS)))
    cost = problem.objective.steps * budget.step_cost(grounding.model.wrap(problem.sim), policy.step_cost)
    runs = MEMBERS * len(models)  # from each start
    count = max(budget.rivals / (cost * MEMBERS), (budget.min_rollouts or 0) / runs)
    count = int(np.clip(count, _FEWEST_STARTS, _MOST_STARTS))
    if budget.max_rollouts is not None:  # the models share it, but two starts are the least that show noise
        count = min(count, max(budget.max_rollouts // runs, 2))
    starts = np.resize(starts, (count, *starts.shape[1:]))
    first = _FIRST_STARTS if count >= 2 * _FIRST_STARTS else count
    found = _run_models(problem, policy, dict(enumerate(models)), starts[:first], "rivals")
    if first < count and any(_is_noisy([each[name] for each in found.values()]) for name in problem.metrics):
        more = _run_models(problem, policy, {n: models[n] for n in found}, starts[first:], "more rivals")
        found = {n: {name: np.vstack([found[n][name], x]) for name, x in more[n].items()} for n in more}
    complete = len(found) == len(models)
    return {name: _spread([each[name] for each in found.values()], complete) for name in problem.metrics}


def _run_models(
    problem: Problem, policy: Policy, models: Mapping[int, Ensemble], starts: Array, purpose: str
) -> dict[int, dict[str, Array]]:
    """Return `member_metrics` by the number of the model, but for any rival that fails."""
    found = {}
    with stage("Running rival models", len(models)) as advance:
        for number, model in models.items():
            try:
                found[number] = member_metrics(problem, policy, model, starts, np.arange(MEMBERS), purpose)
            except InputError:  # a rival may drive the user's code where the fitted model does not
                if not found:
                    raise
            advance(1)
    return found


def member_metrics(
    problem: Problem,
    policy: Policy,
    model: Ensemble,
    starts: Array,
    members: Array,
    purpose: str = "rivals",
) -> dict[str, Array]:
    """Return each metric of an episode from each start under each member, `(starts, members)`.

    Runs for one `purpose` share their random numbers.
    """
    sim = model.wrap(problem.sim)

    def begin(episodes: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        start, member = np.divmod(episodes, len(members))
        state = sim.reset(len(episodes), rng, members=members[member])[0]
        return sim.sync(state, starts[start]), starts[start]

    episodes, rng = len(starts) * len(members), stream(problem.seed, purpose)
    found = paired_metrics(policy, sim, problem.objective, episodes, begin, rng, problem.metrics)
    return {name: each.reshape(len(starts), -1) for name, each in found.items()}


def _spread(by_model: Sequence[Array], complete: bool) -> Spread:
    own, *others = by_model
    resampling = max(_variance_of_members(own), 0)
    furthest = max((_variance_of_members(each) + _squared_bias(each - own) for each in others), default=0)
    offsets = np.mean(by_model, axis=1) - own.mean()
    shift = offsets[-1].mean() if significant(abs(offsets[-1].mean()), offsets[-1].std(ddof=1), _CLEAR) else 0
    rivals = math.sqrt(max(furthest - resampling, 0))
    return Spread(math.sqrt(resampling), rivals, float(shift), offsets.ravel(), complete)


def _is_noisy(by_model: Sequence[Array]) -> bool:
    """Return whether the noise of a member's mean, in any model, matters beside the spread."""
    own, spread = by_model[0], _spread(by_model, True)
    noise = max((each - own.mean(axis=1, keepdims=True)).var(axis=0, ddof=1).mean() for each in by_model)
    return math.sqrt(noise / len(own)) > _NOISE_SHARE * math.hypot(spread.resampling, spread.rivals)


def _variance_of_members(returns: Array) -> float:
    """Estimate it without bias, by a two-way analysis of variance of `(starts, members)`."""
    offsets = returns - returns.mean(axis=1, keepdims=True)
    noise = offsets.var(axis=0, ddof=1).mean() / len(offsets)
    return float((np.mean(offsets.mean(axis=0) ** 2) - noise) * MEMBERS / (MEMBERS - 1))


def _squared_bias(differences: Array) -> float:
    by_start = differences.mean(axis=1)
    return float(by_start.mean() ** 2 - by_start.var(ddof=1) / len(by_start))
