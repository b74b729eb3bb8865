"""`grounded`: correct the simulator by the logs, roll the policy out in it, then reweight what is left."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.core.words import counted, listed
from offenv.estimators.drift import measure_drift
from offenv.estimators.grounded_error import error_of_the_drift, standard_error
from offenv.estimators.paired import PairedCorrection, paired_correction
from offenv.estimators.problem import Doubt, Estimator, MultiStepError, Problem, RawEstimate
from offenv.grounding.fit import fit_model
from offenv.rollouts.run import BUDGET, Rollouts, roll_out
from offenv.rollouts.starts import require_sync

# Of the value, where nothing else widens the interval. Their noise is most of a quick look's error, so
# these rollouts are hurried less than the rest of it.
_PRECISION, _QUICK_PRECISION, _QUICK_BUDGET = 0.0015, 0.005, 3 * BUDGET
_LARGE = 0.1  # of the returns' size
_ASTRAY = 0.5  # of the real motion
_UNMEASURED = PairedCorrection(0.0, math.inf)


def prepare(problem: Problem) -> Estimator:
    require_sync(problem.sim, 'The method "grounded"', ', or use the method "beta-dice"')
    grounding = problem.for_logs.once(
        "grounding", lambda: fit_model(problem.sim, problem.logs, problem.seed, problem.quick)
    )
    model, twins, logged = grounding.model, grounding.twins, len(problem.logs)
    if grounding.sample is not None:
        problem = replace(problem, logs=grounding.sample.of(problem.logs))
    sim, corrections = model.onto(problem.sim), model.describe()
    note = "Held-out logs show no gap to correct in the simulator."
    if corrections:
        note = f"Held-out logs approved correcting the simulator with {listed(corrections)}."

    drift = problem.for_logs.once(
        "drift",
        lambda: measure_drift(problem.sim, sim, problem.logs, twins, stream(problem.seed, "drift")),
    )
    notes, doubts = _about_drift(drift, bool(corrections))
    if grounding.sample is not None:
        notes.append(f"The correction was learnt from {len(problem.logs):,} of the {logged:,} logged steps.")

    def estimate(policy: Policy, simulated: Rollouts) -> RawEstimate:
        rollouts = simulated
        if corrections:
            rollouts = roll_out(
                policy,
                sim,
                problem.objective,
                stream(problem.seed, "grounded rollouts"),
                budget=_QUICK_BUDGET if problem.quick else BUDGET,
                precision=_QUICK_PRECISION if problem.quick else _PRECISION,
                members_of=attrgetter("members"),
                other_error=partial(error_of_the_drift, drift),
                label="Running the corrected simulator",
            )
        paired = _UNMEASURED
        if not problem.quick:
            paired = paired_correction(problem, twins, rollouts.occupancy, stream(problem.seed, "paired"))
        return RawEstimate(
            rollouts.value + paired.shrunk,
            standard_error(problem, simulated, rollouts, paired, drift, twins.cause_found),
            degrees_of_freedom=float(np.clip(problem.logs.episodes - 1, 2, 12)),
            occupancy=rollouts.occupancy,
            notes=(note, *notes),
            doubts=(*doubts, *_doubts(paired, rollouts)),
            rollouts=rollouts,
            sim=sim if corrections else None,
            drift=drift,
        )

    return estimate


def _about_drift(drift: MultiStepError | None, corrected: bool) -> tuple[list[str], list[Doubt]]:
    if drift is None:
        return [], []
    before, after, unexplained = (
        np.mean(e / drift.motion) for e in (drift.before, drift.after, drift.unexplained)
    )
    said = (
        f"{counted(drift.steps, 'step')} ahead on held-out logs, it is off by {after:.0%} of the real motion"
    )
    said += f", and the simulator alone by {before:.0%}." if corrected else "."
    if unexplained > _ASTRAY or (unexplained > _ASTRAY / 5 and after > 1.25 * before):
        return [], [Doubt(f"The corrected simulator soon strays: {said}")]
    return [said] * corrected, []


def _doubts(paired: PairedCorrection, rollouts: Rollouts) -> Iterator[Doubt]:
    if abs(paired.shrunk) > _LARGE * np.abs(rollouts.returns).mean():
        yield Doubt(
            "The corrected simulator still misses held-out steps where this policy goes: they moved the "
            f"estimate by {paired.shrunk:+.3g}, and that step is only right to first order."
        )
