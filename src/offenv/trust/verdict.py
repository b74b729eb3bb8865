"""From an estimator's raw estimate to an interval, diagnostics and a verdict. docs/trust.md has the rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic, verdict_of, worst_first
from offenv.core.protocols import Policy
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.core.words import counted
from offenv.estimators.problem import Problem, RawEstimate
from offenv.grounding.fitted import fitted_parameters
from offenv.rollouts.run import Rollouts
from offenv.trust.advice import regions_to_log
from offenv.trust.outcomes import outcomes, split_ensemble
from offenv.trust.overlap import Overlap, overlap
from offenv.trust.own import combine, own_episodes
from offenv.trust.starts import check_starts

# Below the first of each pair the verdict is "weak", and below the second "unsupported". The overlaps were
# chosen on stand-ins; see `offenv bench overlap`. With fewer episodes or steps, too little can be held out.
_GOOD_OVERLAP, _LEAST_OVERLAP = 0.85, 0.5
_ENOUGH_EPISODES, _FEWEST_EPISODES = 5, 2
_FEWEST_STEPS = 30
_OWN_OVERLAP = 0.95  # about the overlap that a logged controller's next episodes would have
_WIDE = 0.5  # a half-width of this share of the size of a return makes the verdict "weak"


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A policy, and all that has been found out about it."""

    problem: Problem
    policy: Policy
    name: str | None
    method: str
    simulated: Rollouts
    raw: RawEstimate
    mistakes: Sequence[Diagnostic] = ()

    @cached_property
    def overlap(self) -> Overlap:
        problem = self.problem
        return overlap(problem.sim.spec, problem.logs, self.raw.occupancy, stream(problem.seed, "overlap"))


@dataclass(frozen=True)
class _Answer:
    value: float
    half_width: float
    diagnostics: list[Diagnostic]
    modelled: bool = True  # false if real episodes have overruled the model


def finalize(evaluation: Evaluation, confidence: float) -> Estimate:
    """Widen the interval for a lack of overlap, join the policy's own episodes, and give the verdict."""
    problem, raw = evaluation.problem, evaluation.raw
    own, whole = own_episodes(problem.logs, problem.objective, evaluation.name)
    answer = _with_own_episodes(evaluation, _from_the_model(evaluation, confidence), own, whole, confidence)
    diagnostics = [*evaluation.mistakes, *answer.diagnostics]
    if problem.budget.quick:
        message = (
            "This is a quick look, with fewer rollouts and checks. Run it in full before you rely on it."
        )
        diagnostics.append(Diagnostic("quick-look", message))
    ends = [answer.value - answer.half_width, answer.value + answer.half_width]
    low, high = np.clip(ends, *_possible(problem))
    return Estimate(
        value=float(np.clip(answer.value, low, high)),
        interval=(float(low), float(high)),
        sim_value=evaluation.simulated.value,
        verdict=verdict_of(diagnostics),
        reasons=tuple(each.message for each in worst_first(diagnostics)),
        diagnostics=worst_first(diagnostics),
        method=evaluation.method,
        confidence=confidence,
        logs_value=_logged_value(problem),
        episodes=problem.logs.episodes,
        overlap=evaluation.overlap.share,
        gamma=problem.objective.gamma,
        horizon=problem.objective.horizon,
        seed=problem.seed,
        name=evaluation.name,
        quick=problem.budget.quick,
        device=_device(evaluation),
        own_returns=tuple(own.tolist()) if whole.all() else (),
        log_next=regions_to_log(problem, raw.occupancy, evaluation.overlap) if raw.uses_logs else (),
        parameters={} if raw.model is None else fitted_parameters(raw.model, confidence),
        **(outcomes(raw.rollouts) if raw.rollouts is not None and answer.modelled else {}),
    )


def _from_the_model(evaluation: Evaluation, confidence: float) -> _Answer:
    """Add the allowance for overlap to the estimator's error, and run the checks on the logs and starts."""
    problem, raw, simulated = evaluation.problem, evaluation.raw, evaluation.simulated
    value, diagnostics = float(np.clip(raw.value, *_possible(problem))), list(raw.diagnostics)
    if evaluation.policy.sees_images:
        message = (
            "The policy saw images that the simulator rendered. The gap in appearance is not corrected, and "
            "the interval does not allow for it. Real trials of this policy would cover it."
        )
        diagnostics.append(Diagnostic("appearance-gap", message))
    quantile = float(stdtrit(raw.degrees_of_freedom, (1 + confidence) / 2))
    if not raw.uses_logs:
        return _Answer(value, quantile * raw.standard_error, diagnostics)

    diagnostics += _about_the_logs(problem, evaluation.overlap.share)
    if raw.rollouts is not None:
        diagnostics += split_ensemble(raw.rollouts)
    # Away from the logs nothing is known: the simulator may be as wrong again, or, far away, wholly so.
    size, gap = max(abs(value), float(np.abs(simulated.returns).mean())), abs(value - simulated.value)
    unknown = max(1 - evaluation.overlap.share / _OWN_OVERLAP, 0)
    error = math.hypot(raw.standard_error, unknown * gap, unknown**2 * size)
    if verdict_of([*evaluation.mistakes, *diagnostics]) == "unsupported":
        error = max(error, gap, size / 2, abs(value - _logged_value(problem)) * max(unknown, 0.5))
    elif quantile * error > _WIDE * size:
        message = "The interval is wide for the size of the return. More episodes would narrow it."
        diagnostics.append(Diagnostic("wide-interval", message))
    diagnostics += check_starts(problem, evaluation.policy, raw, simulated, quantile * error)
    return _Answer(value, quantile * error, diagnostics)


def _with_own_episodes(
    evaluation: Evaluation, model: _Answer, own: Array, whole: Array, confidence: float
) -> _Answer:
    """Combine the model's answer with the returns of the policy's own episodes, if they can be used."""
    if not len(own):
        return model
    logs, others = evaluation.problem.logs, model.diagnostics
    episodes = tuple(logs.numbers[[each == evaluation.name for each in logs.controllers]].tolist())
    held = f"The logs hold {counted(len(own), 'episode')} of {evaluation.name!r} itself"
    if not whole.all():
        # The whole ones alone would be those that terminated: no fair sample.
        message = f"{held}, but {np.sum(~whole)} stop before the horizon, so their returns are not used."
        return replace(
            model, diagnostics=[*others, Diagnostic("own-episodes-unused", message, "note", episodes)]
        )
    held += f", with a mean return of {own.mean():.4g}"
    if not evaluation.raw.uses_logs or verdict_of(evaluation.mistakes) == "unsupported":
        return replace(
            model, diagnostics=[*others, Diagnostic("own-episodes-unused", f"{held}.", "note", episodes)]
        )

    modelled = (evaluation.raw.rollouts or evaluation.simulated).returns
    both = combine(own, modelled, model.value, model.half_width, confidence)
    if len(own) >= _ENOUGH_EPISODES and both.weight > 0.9:
        # The answer no longer rests on the model, so what is doubtful about that does not count against it.
        others = [
            each
            if each.severity == "note"
            else replace(each, message=f"Of the model: {each.message}", severity="note")
            for each in others
        ]
    if both.contradicts:
        message = (
            f"{held}, which contradicts the model's {model.value:.4g}. The estimate is theirs alone. Check "
            "that the name means the same policy."
        )
        severity = "fatal" if len(own) < _FEWEST_EPISODES else "warning"
        found = Diagnostic("own-episodes-contradict", message, severity, episodes)
    else:
        message = (
            f"{held}. They have {both.weight:.0%} of the weight, and the model's {model.value:.4g} the rest."
        )
        found = Diagnostic("own-episodes", message, "note", episodes)
    return _Answer(both.value, both.half_width, [found, *others], modelled=both.weight <= 0.9)


def _device(evaluation: Evaluation) -> str:
    if evaluation.method == "simulator" or (
        evaluation.method == "grounded" and evaluation.problem.budget.quick
    ):
        return "cpu"  # and JAX is left unloaded
    from offenv.learning.compiled import device_name

    return device_name()


def _logged_value(problem: Problem) -> float:
    return float(problem.logs.returns(problem.objective.gamma, problem.objective.steps).mean())


def _possible(problem: Problem) -> tuple[float, float]:
    """Return the range of a return, given that an episode may end after any step."""
    (low, high), mass = problem.sim.spec.reward_range, problem.objective.mass
    return float(min(low, low * mass)), float(max(high, high * mass))


def _about_the_logs(problem: Problem, share: float) -> Iterator[Diagnostic]:
    logs = problem.logs
    if share >= _GOOD_OVERLAP:
        yield Diagnostic("overlap", f"The logs overlap {share:.0%} of where this policy goes.", "note")
    else:
        yield Diagnostic(
            "low-overlap",
            f"The logs overlap only {share:.0%} of where this policy goes; elsewhere the estimate rests on "
            "the simulator. Log a controller that behaves more like it.",
            "fatal" if share < _LEAST_OVERLAP else "warning",
        )
    if logs.episodes < _ENOUGH_EPISODES or len(logs) < _FEWEST_STEPS:
        yield Diagnostic(
            "few-episodes",
            f"The logs hold only {counted(logs.episodes, 'episode')} ({counted(len(logs), 'step')}), too "
            "little to check a correction on episodes that it has not seen. Log more.",
            "fatal" if logs.episodes < _FEWEST_EPISODES or len(logs) < _FEWEST_STEPS else "warning",
            tuple(logs.numbers.tolist()),
        )
