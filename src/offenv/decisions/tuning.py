"""Tune a controller's settings on half the logs, and measure the gain on the other half."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.comparison import Comparison
from offenv.core.diagnostics import verdict_of
from offenv.core.errors import InputError
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.core.tuning import FOUND, START, Gain, Tuning
from offenv.decisions.scoring import PolicyMaker, Scorer
from offenv.decisions.search import SearchSpace, Settings, maximise
from offenv.parallel.workers import Workers, in_order
from offenv.study import Fit, Study, fit_each
from offenv.trust.ranking import ErrorComponents, rank

_FEWEST_EPISODES = 4  # so that each half can hold some out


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

    scores = Scorer(workers, shared, searched, maker, space.start)
    generations = options["generations"] or (8 if options["quick"] else 10 + 5 * len(space.ranges))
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


def _estimate(
    study: Study, fit: Fit, make_policy: PolicyMaker, settings: Settings
) -> tuple[Estimate, ErrorComponents]:
    return study.estimate_one(fit, None, study.open(make_policy(settings)))
