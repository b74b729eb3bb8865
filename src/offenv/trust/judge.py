"""From an estimator's finding to an interval and a verdict."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from offenv.core.arrays import Array
from offenv.core.protocols import Policy
from offenv.core.results import Estimate, Verdict
from offenv.core.seeds import stream
from offenv.core.words import counted
from offenv.estimators.problem import Doubt, Problem, RawEstimate
from offenv.rollouts.run import Rollouts
from offenv.trust.advice import regions_to_log
from offenv.trust.outcomes import outcomes, split_ensemble
from offenv.trust.overlap import Overlap, overlap
from offenv.trust.own import combine, own_episodes
from offenv.trust.starts import check_starts

_GOOD_OVERLAP, _LEAST_OVERLAP = 0.85, 0.5
_OWN_OVERLAP = 0.95  # about what a logged controller's next episodes would have
_ENOUGH_EPISODES, _FEWEST_EPISODES = 5, 2
_FEWEST_STEPS = 30
_WIDE = 0.5  # a half-width, as a share of the size of a return
_QUICK = Doubt("This is a quick look, with fewer rollouts and checks. Run it in full before you rely on it.")


@dataclass(frozen=True, eq=False)
class Case:
    """A policy, and all that has been found out about it."""

    problem: Problem
    policy: Policy
    name: str | None
    method: str
    simulated: Rollouts
    raw: RawEstimate
    mistakes: Sequence[Doubt | str] = ()
    overlap: Overlap = field(init=False)

    def __post_init__(self) -> None:
        problem, occupancy = self.problem, self.raw.occupancy
        found = problem.for_policy.once(
            occupancy,
            lambda: overlap(problem.sim.spec, problem.logs, occupancy, stream(problem.seed, "overlap")),
        )
        object.__setattr__(self, "overlap", found)


@dataclass(frozen=True)
class _Answer:
    value: float
    half_width: float
    remarks: list[Doubt | str]
    modelled: bool = True  # false if real episodes have overruled the model


def judge(case: Case, confidence: float) -> Estimate:
    problem, raw = case.problem, case.raw
    own, whole = own_episodes(problem.logs, problem.objective, case.name)
    answer = _with_own_episodes(case, _from_the_model(case, confidence), own, whole, confidence)
    remarks = [*case.mistakes, *answer.remarks, *[_QUICK] * problem.quick]
    doubts = sorted((each for each in remarks if isinstance(each, Doubt)), key=lambda each: not each.fatal)
    verdict: Verdict = "supported" if not doubts else "unsupported" if doubts[0].fatal else "weak"
    low, high = np.clip(
        [answer.value - answer.half_width, answer.value + answer.half_width], *_possible(problem)
    )
    return Estimate(
        value=float(np.clip(answer.value, low, high)),
        interval=(float(low), float(high)),
        sim_value=case.simulated.value,
        verdict=verdict,
        reasons=(*(doubt.reason for doubt in doubts), *(each for each in remarks if isinstance(each, str))),
        method=case.method,
        confidence=confidence,
        logs_value=_logged_value(problem),
        episodes=problem.logs.episodes,
        overlap=case.overlap.share,
        gamma=problem.objective.gamma,
        horizon=problem.objective.horizon,
        seed=problem.seed,
        name=case.name,
        quick=problem.quick,
        device=_device(case),
        own_returns=tuple(own.tolist()) if whole.all() else (),
        log_next=regions_to_log(problem, raw.occupancy, case.overlap) if raw.uses_logs else (),
        **(outcomes(raw.rollouts) if raw.rollouts is not None and answer.modelled else {}),
    )


def _from_the_model(case: Case, confidence: float) -> _Answer:
    problem, raw, simulated, near = case.problem, case.raw, case.simulated, case.overlap.share
    value = float(np.clip(raw.value, *_possible(problem)))
    errors_wide = float(stdtrit(raw.degrees_of_freedom, (1 + confidence) / 2))
    remarks: list[Doubt | str] = [*raw.doubts, *raw.notes]
    if not raw.uses_logs:
        return _Answer(value, errors_wide * raw.standard_error, remarks)

    remarks += _about_the_logs(problem, near)
    if raw.rollouts is not None and (split := split_ensemble(raw.rollouts)):
        remarks.append(split)
    # Away from the logs nothing is known: the simulator may be as wrong again, or, far away, wholly so.
    size, gap = max(abs(value), float(np.abs(simulated.returns).mean())), abs(value - simulated.value)
    unknown = max(1 - near / _OWN_OVERLAP, 0)
    error = math.hypot(raw.standard_error, unknown * gap, unknown**2 * size)
    if any(isinstance(each, Doubt) and each.fatal for each in (*case.mistakes, *remarks)):
        error = max(error, gap, size / 2, abs(value - _logged_value(problem)) * max(unknown, 0.5))
    elif errors_wide * error > _WIDE * size:
        remarks.append(
            Doubt("The interval is wide for the size of the return. More episodes would narrow it.")
        )
    if starts := check_starts(problem, case.policy, raw, simulated, errors_wide * error):
        remarks.append(starts)
    return _Answer(value, errors_wide * error, remarks)


def _with_own_episodes(case: Case, model: _Answer, own: Array, whole: Array, confidence: float) -> _Answer:
    if not len(own):
        return model
    held = f"The logs hold {counted(len(own), 'episode')} of {case.name!r} itself"
    if not whole.all():
        # The whole ones alone would be those that terminated: no fair sample.
        note = f"{held}, but {np.sum(~whole)} stop before the horizon, so their returns are not used."
        return _Answer(model.value, model.half_width, [*model.remarks, note])
    held += f", with a mean return of {own.mean():.4g}"
    if not case.raw.uses_logs or any(isinstance(each, Doubt) and each.fatal for each in case.mistakes):
        return _Answer(model.value, model.half_width, [*model.remarks, f"{held}."])

    modelled = (case.raw.rollouts or case.simulated).returns
    both = combine(own, modelled, model.value, model.half_width, confidence)
    remarks, enough = model.remarks, len(own) >= _ENOUGH_EPISODES
    if enough and both.weight > 0.9:
        # The answer no longer rests on the model, so what is doubtful about that does not count against it.
        remarks = [f"Of the model: {each.reason}" if isinstance(each, Doubt) else each for each in remarks]
    if both.contradicts:
        said = Doubt(
            f"{held}, which contradicts the model's {model.value:.4g}. The estimate is theirs alone. Check "
            "that the name means the same policy.",
            fatal=len(own) < _FEWEST_EPISODES,
        )
        return _Answer(both.value, both.half_width, [said, *remarks], modelled=False)
    said = f"{held}. They have {both.weight:.0%} of the weight, and the model's {model.value:.4g} the rest."
    return _Answer(both.value, both.half_width, [said, *remarks], modelled=both.weight <= 0.9)


def _device(case: Case) -> str:
    if case.method == "simulator" or (case.method == "grounded" and case.problem.quick):
        return "cpu"  # and JAX is left unloaded
    from offenv.learning.compiled import device_name

    return device_name()


def _logged_value(problem: Problem) -> float:
    return float(problem.logs.returns(problem.objective.gamma, problem.objective.steps).mean())


def _possible(problem: Problem) -> tuple[float, float]:
    """The range of a return, given that an episode may end after any step."""
    (low, high), mass = problem.sim.spec.reward_range, problem.objective.mass
    return float(min(low, low * mass)), float(max(high, high * mass))


def _about_the_logs(problem: Problem, near: float) -> Iterator[Doubt | str]:
    logs = problem.logs
    if near >= _GOOD_OVERLAP:
        yield f"The logs overlap {near:.0%} of where this policy goes."
    else:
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
