"""`grounded`: correct the simulator by the logs, roll the policy out in it, and measure how sure that is.

docs/method.md has the equations of the value, and docs/trust.md those of its error.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from offenv.core.diagnostics import Diagnostic
from offenv.core.metrics import RETURN
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.core.seeds import stream
from offenv.core.words import counted, listed
from offenv.estimators.closed_loop import Check, check_in_closed_loop, unexplained_share
from offenv.estimators.doubly_robust import doubly_robust_correction
from offenv.estimators.multi_step import multi_step_error
from offenv.estimators.problem import Estimator, MultiStepError, Problem, RawEstimate
from offenv.estimators.rivals import Spread, spread_over_models
from offenv.grounding.fit import Grounding, Model, fit_model
from offenv.grounding.traces import replay_traces
from offenv.learning.folds import MEMBERS
from offenv.rollouts.metrics import metric_scale
from offenv.rollouts.run import Rollouts, roll_out
from offenv.rollouts.scale import Earnings, return_scale
from offenv.rollouts.starts import require_sync

# Beyond these the verdict is "weak". They are judgements, not fitted values.
_LARGE_MULTI_STEP_ERROR = 0.5  # as a share of the real motion
_LARGE_MISS = 0.1  # of a held-out return, or of a correction, as a share of the return's scale


def prepare(problem: Problem) -> Estimator:
    """Ground the simulator and test it on held-out controllers. Return the estimator of a policy's value."""
    base, budget, seed, logged = problem.sim, problem.budget, problem.seed, len(problem.logs)
    require_sync(base, 'The method "grounded"', ', or use the method "beta-dice"')
    grounding: Grounding = problem.once("grounding", lambda: fit_model(base, problem.logs, seed, budget))
    traces = problem.once("traces", partial(replay_traces, base, grounding, problem.logs, seed, budget))
    if grounding.sample is not None:
        problem = replace(problem, logs=grounding.sample.of(problem.logs))
    model, validator = grounding.model, grounding.alternatives.validator
    corrected = model.wrap(base)
    multi_step = problem.once("multi-step error", partial(multi_step_error, problem, validator))
    checks = problem.once("closed loop", partial(check_in_closed_loop, problem, validator))
    diagnostics = [*_about_the_fit(model, multi_step)]
    if grounding.sample is not None:
        message = f"The correction was learnt from {len(problem.logs):,} of the {logged:,} logged steps."
        diagnostics.append(Diagnostic("logs-sampled", message, "note"))
    replayed = _replayed_error(problem, multi_step, RETURN)
    logged_earnings = Earnings.of_logs(problem.logs, problem.objective)

    def estimate(policy: Policy, simulated: Rollouts) -> RawEstimate:
        spreads = spread_over_models(problem, policy, grounding, simulated.first_observations)
        spread = spreads[RETURN]
        others = math.hypot(spread.resampling, spread.rivals, replayed)
        rollouts = simulated
        if model.corrects:
            rollouts = run_corrected(
                problem, policy, corrected, budget.corrected_rollouts, others, budget.min_rollouts
            )
        earnings = Earnings.of_rollouts(rollouts.occupancy, rollouts.returns)
        scale = return_scale(problem.objective, logged_earnings, earnings)
        # The policy's own real episodes are weighed against the model later, and must not count twice.
        of_others = [each for each in checks if problem.policies[each.name] is not policy]
        missed = {name: unexplained_share([c for c in of_others if c.metric == name]) for name in spreads}
        bias = _agreed_bias(problem, grounding, rollouts, spread)

        def errors(name: str) -> dict[str, float]:
            own_scale = metric_scale(problem.metrics[name], rollouts.metrics[name])
            own_scale = return_scale(problem.objective, earnings) if name == RETURN else own_scale
            return {
                "resampling": spreads[name].resampling,
                "rivals": spreads[name].rivals,
                "held_out": max(_replayed_error(problem, multi_step, name), missed[name] * own_scale),
            }

        @cache
        def without_learning() -> Rollouts:
            if (physics := grounding.alternatives.physics) is None:
                return rollouts
            if not physics.corrects:
                return simulated
            return run_corrected(problem, policy, physics.wrap(base), budget.rivals, others)

        return RawEstimate(
            rollouts.value + bias,
            errors(RETURN) | {"rollouts": rollouts.standard_error},
            degrees_of_freedom=float(np.clip(problem.logs.episodes - 1, 2, 2 * MEMBERS - 2)),
            occupancy=rollouts.occupancy,
            diagnostics=(
                *diagnostics,
                *_about_the_checks([each for each in checks if each.metric == RETURN], missed[RETURN]),
                *_about_the_return(spread, replayed, bias, scale),
            ),
            rollouts=rollouts,
            sim=corrected if model.corrects else None,
            multi_step=multi_step,
            model=model,
            traces=traces,
            member_offsets=spread.offsets,
            metric_errors={name: errors(name) for name in problem.metrics},
            without_learning=without_learning,
        )

    return estimate


def run_corrected(
    problem: Problem,
    policy: Policy,
    sim: BatchedSimulator,
    allowance: float,
    other_error: float,
    fewest: int | None = None,
) -> Rollouts:
    """Roll out in a corrected simulator, until the noise is small, or little beside `other_error`."""
    return roll_out(
        policy,
        sim,
        problem.objective,
        stream(problem.seed, "grounded rollouts"),
        problem.budget,
        allowance=allowance,
        precision=problem.budget.precision,
        metrics=problem.metrics,
        other_error=other_error,
        fewest=fewest,
        label="Running the corrected simulator",
    )


def _replayed_error(problem: Problem, multi_step: MultiStepError | None, metric: str) -> float:
    """Return what the held-out replays' miss in a step comes to over an episode."""
    of_a_step = 0.0 if multi_step is None else multi_step.bias.get(metric, 0.0)
    return of_a_step * (problem.objective.mass if problem.metrics[metric].reduce == "sum" else 1)


def _agreed_bias(problem: Problem, grounding: Grounding, rollouts: Rollouts, spread: Spread) -> float:
    """Return the doubly robust correction, as far as the most flexible rival moves the value the same way.

    Each alone is often fooled: one by an error in its value function, and the other by overfitting.
    """
    if problem.budget.quick or abs(spread.clear_shift) <= rollouts.standard_error:
        return 0.0
    rng = stream(problem.seed, "paired")
    bias = doubly_robust_correction(problem, grounding.held_out, rollouts.occupancy, rng).shrunk
    return float(np.median([0.0, bias, spread.clear_shift]))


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


def _about_the_checks(checks: list[Check], missed: float) -> Iterator[Diagnostic]:
    if not checks:
        return
    worst = max(checks, key=lambda each: abs(each.real - each.predicted))
    who, it = (f"{len(checks)} logged policies", "At worst it") if checks[1:] else ("One logged policy", "It")
    message = (
        f"{who} ran in closed loop, in a model fitted without the episodes to predict. {it} gave "
        f"{worst.predicted:.4g} for {worst.name!r}, against a real {worst.real:.4g}. That is "
        f"{'more than' if unexplained_share(checks) else 'within'} their noise"
        f"{', and the interval allows for it' if missed else ''}."
    )
    yield Diagnostic("closed-loop-check", message, "warning" if missed > _LARGE_MISS else "note")


def _about_the_return(spread: Spread, replayed: float, bias: float, scale: float) -> Iterator[Diagnostic]:
    if not spread.complete:
        yield Diagnostic(
            "rival-failed",
            "The simulator or the policy failed in a rival model that fits the logs about as well, so the "
            "interval may be too narrow.",
        )
    if replayed > _LARGE_MISS * scale > 0:
        yield Diagnostic(
            "large-reward-error",
            f"Replays of held-out controllers miss their rewards by about {replayed:.3g} an episode.",
        )
    if abs(bias) > _LARGE_MISS * scale > 0:
        yield Diagnostic(
            "large-bias-correction",
            "The corrected simulator still misses held-out steps where this policy goes. The doubly robust "
            f"correction moved the estimate by {bias:+.3g}, and it is only right to first order.",
        )
