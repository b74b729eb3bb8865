"""Tune a controller's settings on half the logs, and measure the gain on the other half."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.comparison import Comparison
from offenv.core.cores import serial_algebra
from offenv.core.diagnostics import verdict_of
from offenv.core.errors import InputError, users_code
from offenv.core.metrics import RETURN
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.core.tuning import FOUND, START, Gain, Tuning
from offenv.decisions.search import SearchSpace, Settings, maximise
from offenv.estimators.rivals import member_metrics
from offenv.learning.folds import MEMBERS
from offenv.parallel.workers import Workers, in_order
from offenv.rollouts.metrics import RETURN_ALONE
from offenv.rollouts.starts import begin
from offenv.study import Fit, Study, fit_each
from offenv.trust.ranking import ErrorComponents, rank

_FEWEST_EPISODES = 4  # so that each half can hold some out
_FEWEST_STARTS, _MOST_STARTS = 2, 12  # for each member, in a generation


@dataclass(frozen=True)
class PolicyMaker:
    function: Callable[..., Any]

    def __call__(self, settings: Settings) -> Any:
        call = ", ".join(f"{name}={value:.4g}" for name, value in settings.items())
        with users_code(f"make_policy({call})", "It takes each setting by name, and returns a policy."):
            return self.function(**settings)


def tune_settings(
    study: Study,
    make_policy: PolicyMaker,
    space: SearchSpace,
    name: str | None,
    options: Mapping[str, Any],
    workers: Workers,
) -> Tuning:
    """Search, check, and decide. `study` has the starting policy, as `name`."""
    halves = _halves(study.logs, stream(study.seed, "halves"))
    shared, maker = workers.share(study), workers.share(make_policy)
    searched, unseen = fit_each(shared, halves, workers)

    def scores(population: Sequence[Settings], generation: int) -> list[float]:
        calls = [(_score, shared, searched, maker, each, generation) for each in population]
        found = in_order(workers, calls, "Trying settings")
        if all(isinstance(each, str) for each in found):
            raise InputError(f"{found[0]} This happened with every setting tried. Narrow the ranges.")
        return [-math.inf if isinstance(each, str) else each for each in found]

    generations = options["generations"] or (6 if options["quick"] else 8 + 2 * len(space.ranges))
    found, history = maximise(scores, space, generations, stream(study.seed, "search"))
    calls = [(Study.estimate_one, shared, unseen, name), (_estimate, shared, unseen, maker, found)]
    estimates, errors = zip(*in_order(workers, calls, "Checking the gain"), strict=True)
    ranking = rank(errors, options["confidence"], stream(study.seed, "ranking"))
    both = Comparison(dict(zip((START, FOUND), estimates, strict=True)), ranking)

    lead = both.difference(FOUND, START)
    gain = Gain(lead.value, lead.interval, verdict_of(d for each in estimates for d in each.diagnostics))
    accepted = gain.interval[0] > 0 and both[FOUND].verdict != "unsupported"
    return Tuning(
        found if accepted else space.start,
        gain if accepted else Gain(0.0, (0.0, 0.0), gain.verdict),
        *(space.start, found, gain),
        ranges={key: (each.low, each.high) for key, each in space.ranges.items()},
        comparison=both,
        searched_episodes=tuple(study.logs.numbers[halves[0]].tolist()),
        progress=tuple(
            tuple(np.quantile([*filter(math.isfinite, g)], [0, 0.5, 1]).tolist()) for g in history
        ),
    )


def _halves(logs: Transitions, rng: np.random.Generator) -> list[Array]:
    """Deal the episodes out in turn, controller by controller, so that both halves meet all of them."""
    if logs.episodes < _FEWEST_EPISODES:
        raise InputError(
            f"Tuning searches on half the logged episodes and checks on the other half, and there are only "
            f"{logs.episodes}. Log {_FEWEST_EPISODES} or more; twenty are better."
        )
    order = np.lexsort((rng.random(logs.episodes), logs.controller[logs.first_rows]))
    return [np.sort(order[1::2]), np.sort(order[::2])]


def _score(
    study: Study, fit: Fit, make_policy: PolicyMaker, settings: Settings, generation: int
) -> float | str:
    """Return the mean return over the members, less their disagreement; or else why they could not run.

    The disagreement is the root mean squared distance from that mean, of the furthest model's members. All
    the settings of a generation share their starts and random numbers.
    """
    with serial_algebra():
        problem, policy = replace(study.problem(fit), metrics=RETURN_ALONE), study.open(make_policy(settings))
        grounding, budget, purpose = problem.fits["grounding"], problem.budget, f"generation {generation}"
        cost = problem.objective.steps * budget.step_cost(grounding.model.wrap(problem.sim), policy.step_cost)
        models = (grounding.model, *grounding.alternatives.rivals)
        count = min(budget.tuning / cost, (budget.max_rollouts or math.inf) / len(models)) / MEMBERS
        count, rng = (
            int(np.clip(count, _FEWEST_STARTS, _MOST_STARTS)),
            stream(problem.seed, f"{purpose} starts"),
        )
        sizes = np.diff([*range(0, count, problem.sim.max_batch), count]).tolist()
        starts = np.concatenate([begin(problem.sim, n, problem.objective.starts, rng)[1] for n in sizes])
        try:
            runs = [member_metrics(problem, policy, m, starts, np.arange(MEMBERS), purpose) for m in models]
        except InputError as error:  # settings that drive the simulator or the policy to overflow
            return str(error)
    values = np.array([each[RETURN].mean(axis=0) for each in runs])
    return float(values[0].mean() - np.sqrt(np.mean((values - values[0].mean()) ** 2, axis=1)).max())


def _estimate(
    study: Study, fit: Fit, make_policy: PolicyMaker, settings: Settings
) -> tuple[Estimate, ErrorComponents]:
    return study.estimate_one(fit, None, study.open(make_policy(settings)))
