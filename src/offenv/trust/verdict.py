"""From an estimator's raw estimate to an interval, diagnostics and a verdict. docs/trust.md has the rules."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from offenv.core.diagnostics import Diagnostic, verdict_of
from offenv.core.metrics import RETURN
from offenv.core.results import Estimate
from offenv.core.uncertainty import Uncertainty
from offenv.core.words import counted
from offenv.estimators.problem import Problem
from offenv.grounding.fitted import fitted_parameters
from offenv.rollouts.scale import Earnings, logged_level, return_scale
from offenv.trust.advice import regions_to_log
from offenv.trust.calibration import Calibration
from offenv.trust.conditions import by_condition
from offenv.trust.evaluation import Evaluation
from offenv.trust.interval import Range, half_width, with_interval
from offenv.trust.metrics import estimate_metrics, modelled_metrics
from offenv.trust.outcomes import outcomes, split_ensemble
from offenv.trust.own import with_own_episodes
from offenv.trust.starts import check_starts

# Below the first the verdict is "weak", and below the others "unsupported": too little can be held out.
_ENOUGH_EPISODES, _FEWEST_EPISODES, _FEWEST_STEPS = 5, 2, 30
_QUICK_LOOK = Diagnostic(
    "quick-look",
    "This is a quick look, with fewer rollouts and checks. Run it in full before you rely on it.",
)
_APPEARANCE_GAP = Diagnostic(
    "appearance-gap",
    "The policy saw images that the simulator rendered. The gap in appearance is not corrected, and the "
    "interval does not allow for it. Real trials of this policy would cover it.",
)


def finalize(evaluation: Evaluation, confidence: float, calibration: Calibration | None = None) -> Estimate:
    """Give the model's value its interval and verdict, and then join the policy's own episodes to it."""
    problem, objective, raw = evaluation.problem, evaluation.problem.objective, evaluation.raw
    rollouts, possible = raw.rollouts or evaluation.simulated, _possible_returns(problem)
    earnings = (
        Earnings.of_logs(problem.logs, objective),
        Earnings.of_rollouts(rollouts.occupancy, rollouts.returns),
    )
    uncertainty = Uncertainty(raw.errors, raw.degrees_of_freedom, return_scale(objective, *earnings))
    value, found = raw.value, [*evaluation.mistakes, *raw.diagnostics]
    found += [_APPEARANCE_GAP] if evaluation.policy.sees_images else []
    if raw.uses_logs:
        value, uncertainty, found = _judged_by_the_logs(evaluation, uncertainty, found)
        found += check_starts(
            problem, evaluation.policy, raw, evaluation.simulated, half_width(uncertainty, confidence)
        )
    estimate = Estimate(
        value=float(np.clip(value, *possible)),
        interval=possible,
        sim_value=evaluation.simulated.value,
        verdict=verdict_of(found),
        reasons=(),
        diagnostics=(*found, _QUICK_LOOK) if problem.budget.quick else tuple(found),
        method=evaluation.method,
        confidence=confidence,
        logs_value=float(problem.logs.returns(objective.gamma, objective.steps).mean()),
        episodes=problem.logs.episodes,
        overlap=evaluation.overlap.share,
        gamma=objective.gamma,
        horizon=objective.horizon,
        seed=problem.seed,
        name=evaluation.name,
        quick=problem.budget.quick,
        device=_device(evaluation),
        log_next=regions_to_log(problem, raw.occupancy, evaluation.overlap) if raw.uses_logs else (),
        parameters={} if raw.model is None else fitted_parameters(raw.model, confidence),
        uncertainty=uncertainty,
        **({} if raw.rollouts is None or value != raw.value else outcomes(raw.rollouts)),
    )
    model = with_interval(estimate, possible, calibration)
    modelled, estimate = modelled_metrics(evaluation, model), with_own_episodes(model, evaluation, possible)
    # Real episodes that contradict the model also discredit how it splits the return.
    trusted = all(each.code != "own-episodes-contradict" for each in estimate.diagnostics)
    return replace(
        estimate,
        metrics=estimate_metrics(evaluation, modelled, confidence),
        conditions=by_condition(evaluation, modelled, estimate.value, confidence) if trusted else (),
    )


def _judged_by_the_logs(
    evaluation: Evaluation, uncertainty: Uncertainty, found: list[Diagnostic]
) -> tuple[float, Uncertainty, list[Diagnostic]]:
    """Allow for the steps that the logs do not cover, and for any other finding that leaves nothing sure."""
    problem, raw, simulated = evaluation.problem, evaluation.raw, evaluation.simulated
    scale, beyond, logged = (
        uncertainty.scale,
        evaluation.extrapolation,
        logged_level(problem.logs, problem.objective),
    )
    value = raw.value if beyond.instead is None else beyond.instead.value
    error = beyond.error(raw, RETURN, max(scale, abs(raw.value - logged)))
    found, parts = [*found, *_about_the_size(problem)], {"extrapolation": error}
    if verdict_of(found) == "unsupported":
        parts["doubt"] = max(scale / 2, abs(value - simulated.value), abs(value - logged) / 2)
    found += [*beyond.diagnostics, *([] if raw.rollouts is None else split_ensemble(raw.rollouts, scale))]
    return value, replace(uncertainty, parts=uncertainty.parts | parts), found


def _device(evaluation: Evaluation) -> str:
    if evaluation.method == "simulator" or (
        evaluation.method == "grounded" and evaluation.problem.budget.quick
    ):
        return "cpu"  # and JAX is left unloaded
    from offenv.learning.compiled import device_name

    return device_name()


def _possible_returns(problem: Problem) -> Range:
    """Return the range of a return, given that an episode may end after any step."""
    (low, high), mass = problem.sim.spec.reward_range, problem.objective.mass
    return float(min(low, low * mass)), float(max(high, high * mass))


def _about_the_size(problem: Problem) -> Iterator[Diagnostic]:
    logs = problem.logs
    if logs.episodes < _ENOUGH_EPISODES or len(logs) < _FEWEST_STEPS:
        yield Diagnostic(
            "few-episodes",
            f"The logs hold only {counted(logs.episodes, 'episode')} ({counted(len(logs), 'step')}), too "
            "little to check a correction on episodes that it has not seen. Log more.",
            "fatal" if logs.episodes < _FEWEST_EPISODES or len(logs) < _FEWEST_STEPS else "warning",
            tuple(logs.numbers.tolist()),
        )
