"""`grounded`: correct the simulator by the logs, roll the policy out in it, then reweight what is left."""

import math
from collections.abc import Iterator
from operator import attrgetter

import numpy as np

from offenv.core.protocols import Actor
from offenv.core.seeds import stream
from offenv.core.words import listed
from offenv.estimators.paired import PairedCorrection, paired_correction
from offenv.estimators.problem import Doubt, Estimator, Finding, Problem
from offenv.grounding.fit import fit_model
from offenv.rollouts.run import Rollouts, member_spread, roll_out
from offenv.rollouts.starts import insist_on_sync

_LARGE = 0.1  # of the returns' size


def prepare(problem: Problem) -> Estimator:
    insist_on_sync(problem.plant, 'The method "grounded"', ', or use the method "beta-dice"')
    model, twins = problem.for_logs.once(
        "grounding", lambda: fit_model(problem.plant, problem.logs, problem.seed)
    )
    plant, corrections = model.onto(problem.plant), model.describe()
    note = "Held-out logs show no gap to correct in the simulator."
    if corrections:
        note = f"Held-out logs approved correcting the simulator with {listed(corrections)}."

    def estimate(actor: Actor, simulated: Rollouts) -> Finding:
        rollouts = simulated
        if corrections:
            rollouts = roll_out(
                actor,
                plant,
                problem.objective,
                stream(problem.seed, "grounded rollouts"),
                members_of=attrgetter("members"),
                label="Running the corrected simulator",
            )
        paired = paired_correction(problem, twins, rollouts.occupancy, stream(problem.seed, "paired"))
        spread = member_spread(rollouts.evened_returns, rollouts.members)
        sampling = max(spread, _luck_of_the_logs(problem, rollouts, paired))
        unapplied = min(abs(paired.bias - paired.shrunk), abs(paired.shrunk))
        return Finding(
            rollouts.value + paired.shrunk,
            math.hypot(sampling, rollouts.standard_error, unapplied),
            degrees_of_freedom=float(np.clip(problem.logs.episodes - 1, 2, 12)),
            occupancy=rollouts.occupancy,
            notes=(note,),
            doubts=tuple(_doubts(paired, rollouts)),
        )

    return estimate


def _luck_of_the_logs(problem: Problem, rollouts: Rollouts, paired: PairedCorrection) -> float:
    """The size of gap that these logs could have hidden, which members agree on when nothing was fitted.

    Reweighting overstates it when beta is uneven, so it is capped near what running the policy would give.
    """
    on_policy = rollouts.evened_returns.std() / math.sqrt(problem.logs.episodes)
    return min(paired.standard_error, 1.5 * on_policy)


def _doubts(paired: PairedCorrection, rollouts: Rollouts) -> Iterator[Doubt]:
    if abs(paired.shrunk) > _LARGE * np.abs(rollouts.returns).mean():
        yield Doubt(
            "The corrected simulator still misses held-out steps where this policy goes: they moved the "
            f"estimate by {paired.shrunk:+.3g}, and that step is only right to first order."
        )
