"""`grounded`: correct the simulator by the logs, roll the policy out in it, and correct the remaining bias.

docs/method.md has the equations.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.core.words import counted, listed
from offenv.estimators.doubly_robust import LARGE, BiasCorrection, doubly_robust_correction
from offenv.estimators.multi_step import multi_step_error
from offenv.estimators.problem import Estimator, MultiStepError, Problem, RawEstimate
from offenv.estimators.standard_error import model_error, standard_error
from offenv.grounding.fit import Model, fit_model
from offenv.grounding.traces import replay_traces
from offenv.rollouts.run import Rollouts, roll_out
from offenv.rollouts.starts import require_sync

# Beyond this the verdict is "weak". It is a judgement, not a fitted value.
_LARGE_MULTI_STEP_ERROR = 0.5  # as a share of the real motion


def prepare(problem: Problem) -> Estimator:
    """Ground the simulator and measure its multi-step error. Return the estimator of a policy's value."""
    base, budget, seed, logged = problem.sim, problem.budget, problem.seed, len(problem.logs)
    require_sync(base, 'The method "grounded"', ', or use the method "beta-dice"')
    grounding = problem.once("grounding", lambda: fit_model(base, problem.logs, seed, budget))
    traces = problem.once("traces", partial(replay_traces, base, grounding, problem.logs, seed, budget))
    if grounding.sample is not None:
        problem = replace(problem, logs=grounding.sample.of(problem.logs))
    model, held_out, corrected = grounding.model, grounding.held_out, grounding.model.wrap(base)
    multi_step = problem.once("multi-step error", lambda: multi_step_error(problem, corrected, held_out))
    diagnostics = [*_about_the_fit(model, multi_step)]
    if grounding.sample is not None:
        message = f"The correction was learnt from {len(problem.logs):,} of the {logged:,} logged steps."
        diagnostics.append(Diagnostic("logs-sampled", message, "note"))

    def estimate(policy: Policy, simulated: Rollouts) -> RawEstimate:
        rollouts, bias = simulated, BiasCorrection(0.0, math.inf)
        if model.corrects:
            rollouts = roll_out(
                policy,
                corrected,
                problem.objective,
                stream(seed, "grounded rollouts"),
                budget,
                allowance=budget.corrected_rollouts,
                precision=budget.precision,
                other_error=partial(model_error, multi_step),
                label="Running the corrected simulator",
            )
        if not budget.quick:
            bias = doubly_robust_correction(problem, held_out, rollouts.occupancy, stream(seed, "paired"))
            bias = bias.checked_against(rollouts.value, rollouts.returns, simulated.returns)
        return RawEstimate(
            rollouts.value + bias.shrunk,
            standard_error(problem, simulated, rollouts, bias, multi_step, held_out.cause_found),
            degrees_of_freedom=float(np.clip(problem.logs.episodes - 1, 2, 12)),
            occupancy=rollouts.occupancy,
            diagnostics=(*diagnostics, *_about_the_bias(bias, rollouts)),
            rollouts=rollouts,
            sim=corrected if model.corrects else None,
            multi_step=multi_step,
            model=model,
            traces=traces,
        )

    return estimate


def _about_the_fit(model: Model, error: MultiStepError | None) -> Iterator[Diagnostic]:
    if model.corrects:
        corrections = f" with {listed(model.describe())}" if model.describe() else ""
        yield Diagnostic(
            "corrected", f"Held-out logs approved correcting the simulator{corrections}.", "note"
        )
    else:
        yield Diagnostic("no-gap", "Held-out logs show no gap to correct in the simulator.", "note")
    if error is None:
        return
    before, after, unexplained = (
        np.mean(each / error.motion) for each in (error.before, error.after, error.unexplained)
    )
    message = (
        f"{counted(error.steps, 'step')} ahead on held-out logs, it is off by {after:.0%} of the real motion"
    )
    message += f", and the simulator alone by {before:.0%}." if model.corrects else "."
    limit = _LARGE_MULTI_STEP_ERROR
    if unexplained > limit or (unexplained > limit / 5 and after > 1.25 * before):
        yield Diagnostic("large-multi-step-error", f"The corrected simulator soon strays: {message}")
    elif model.corrects:
        yield Diagnostic("multi-step-error", message, "note")


def _about_the_bias(bias: BiasCorrection, rollouts: Rollouts) -> Iterator[Diagnostic]:
    if bias.out_of_range:
        yield Diagnostic(
            "bias-out-of-range",
            "The corrected simulator misses held-out steps where this policy goes, by too much to correct. "
            f"The real return is likely {'higher' if bias.bias > 0 else 'lower'} than this estimate.",
            "fatal",
        )
    elif abs(bias.shrunk) > LARGE * np.abs(rollouts.returns).mean():
        yield Diagnostic(
            "large-bias-correction",
            "The corrected simulator still misses held-out steps where this policy goes. The doubly robust "
            f"correction moved the estimate by {bias.shrunk:+.3g}, and it is only right to first order.",
        )
