"""From an estimator's finding to an interval and a verdict."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from offenv.core.arrays import Array
from offenv.core.results import Estimate, Verdict
from offenv.core.seeds import stream
from offenv.core.words import counted
from offenv.estimators.problem import Doubt, Finding, Problem
from offenv.rollouts.run import Rollouts
from offenv.trust.overlap import overlap

_GOOD_OVERLAP, _LEAST_OVERLAP = 0.85, 0.5
_ENOUGH_EPISODES, _FEWEST_EPISODES = 5, 2
_FEWEST_STEPS = 30
_MODEL_ERROR = 0.03  # the share of a correction that is taken to be wrong even where the logs are dense
_WIDE = 0.5  # a half-width, as a share of the size of a return


def judge(
    problem: Problem, finding: Finding, simulated: Rollouts, method: str, confidence: float, name: str | None
) -> Estimate:
    logs, objective = problem.logs, problem.objective
    logged = logs.returns(objective.gamma, objective.steps)
    near = problem.for_policy.once(
        finding.occupancy,
        lambda: overlap(problem.plant.layout, logs, finding.occupancy, stream(problem.seed, "overlap")),
    )
    lowest, highest = _possible(problem)
    value = float(np.clip(finding.value, lowest, highest))
    size = max(abs(value), float(np.abs(simulated.returns).mean()))

    def half_width(error: float) -> float:
        return float(stdtrit(finding.degrees_of_freedom, (1 + confidence) / 2)) * error

    doubts, notes, error = list(finding.doubts), list(finding.notes), finding.standard_error
    if finding.uses_logs:
        if near >= _GOOD_OVERLAP:
            notes.append(f"The logs overlap {near:.0%} of where this policy goes.")
        doubts += _doubts_about_logs(problem, near)
        # Away from the logs nothing is known: the simulator may be as wrong again, or, far away, wholly so.
        gap = abs(value - simulated.value)
        error = math.hypot(error, (_MODEL_ERROR + 1 - near) * gap, (1 - near) ** 2 * size)
        if any(doubt.fatal for doubt in doubts):
            error = max(error, gap, size / 2, abs(value - logged.mean()) / 2)
        elif half_width(error) > _WIDE * size:
            doubts.append(
                Doubt("The interval is wide for the size of the return. More episodes would narrow it.")
            )
    own = _own_returns(problem, logged, name)
    if len(own):
        episodes = counted(len(own), "episode")
        sentence = f"The logs hold {episodes} of {name!r} itself, with a mean return of {own.mean():.4g}"
        if _contradicts(own, simulated.returns, value, half_width(error)):
            doubts.append(Doubt(f"{sentence}, which contradicts the estimate."))
            error = max(error, abs(own.mean() - value))
        else:
            notes.append(f"{sentence}.")

    doubts.sort(key=lambda doubt: not doubt.fatal)
    verdict: Verdict = "supported" if not doubts else "unsupported" if doubts[0].fatal else "weak"
    return Estimate(
        value=value,
        interval=(max(value - half_width(error), lowest), min(value + half_width(error), highest)),
        sim_value=simulated.value,
        verdict=verdict,
        reasons=(*(doubt.reason for doubt in doubts), *notes),
        method=method,
        confidence=confidence,
        logs_value=float(logged.mean()),
        episodes=logs.episodes,
        overlap=near,
        gamma=objective.gamma,
        horizon=objective.horizon,
        seed=problem.seed,
        name=name,
    )


def _possible(problem: Problem) -> tuple[float, float]:
    """The range of a return, given that an episode may end after any step."""
    (low, high), mass = problem.plant.layout.reward_range, problem.objective.mass
    return float(min(low, low * mass)), float(max(high, high * mass))


def _doubts_about_logs(problem: Problem, near: float) -> Iterator[Doubt]:
    logs = problem.logs
    if near < _GOOD_OVERLAP:
        yield Doubt(
            f"The logs overlap only {near:.0%} of where this policy goes; elsewhere the estimate rests on "
            "the simulator. Log a controller that behaves more like it.",
            fatal=near < _LEAST_OVERLAP,
        )
    if logs.episodes < _ENOUGH_EPISODES or len(logs) < _FEWEST_STEPS:
        yield Doubt(
            f"The logs hold only {counted(logs.episodes, 'episode')} ({counted(len(logs), 'step')}), too "
            "little to check a correction on episodes that it has not seen. Log more.",
            fatal=logs.episodes < _FEWEST_EPISODES or len(logs) < _FEWEST_STEPS,
        )


def _own_returns(problem: Problem, logged: Array, name: str | None) -> Array:
    """The returns of the policy's own logged episodes, where they ran to their end or to the horizon."""
    logs = problem.logs
    whole = logs.terminated[logs.first_rows + logs.lengths - 1] | (logs.lengths >= problem.objective.steps)
    return logged[whole & np.array([name is not None and own == name for own in logs.controllers])]


def _contradicts(own: Array, simulated: Array, value: float, half_width: float) -> bool:
    spread = max(simulated.std(), own.std(ddof=1) if len(own) > 1 else 0)
    return bool(abs(own.mean() - value) > half_width + 3 * spread / math.sqrt(len(own)))
