"""The `beta-dice` method: reweight the logs, then decide how much of the result to believe."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.diagnostics import Diagnostic, verdict_of
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.estimators.beta_dice.reweighting import believed_share, effective_number, usable_rows
from offenv.estimators.beta_dice.smooth import reweight_smoothly
from offenv.estimators.beta_dice.table import reweight_table
from offenv.estimators.grounded import run_corrected
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.rollouts.run import Rollouts

_FEWEST_ROWS = 50  # as effective sample sizes
_FEWEST_EPISODES = 4
_MOST_FREEDOM = 30.0
MEMORY = Diagnostic(
    "policy-memory", "The policy has memory, which the weights see only through the action it would take."
)
_GUIDED = Diagnostic(
    "guided",
    "The grounded simulator took the simulator's place: the weights start from its rollouts, and correct its "
    "value.",
    "note",
)


def prepare(problem: Problem) -> Estimator:
    """Return the estimator of a value. A grounding, if one was given, takes the simulator's place."""
    grounding = problem.fits.get("grounding")
    if grounding is None or not grounding.model.corrects:
        return partial(_estimate, problem)
    guided = replace(problem, sim=grounding.model.wrap(problem.sim))

    def estimate(policy: Policy, simulated: Rollouts) -> RawEstimate:
        budget = problem.budget
        rollouts = run_corrected(
            problem, policy, guided.sim, budget.corrected_rollouts, 0.0, budget.min_rollouts
        )
        found = _estimate(guided, policy, rollouts)
        found = replace(found, diagnostics=(_GUIDED, *found.diagnostics))
        return found if found.value == rollouts.value else _in_dispute(found, rollouts.value)

    return estimate


def _in_dispute(found: RawEstimate, guides_value: float) -> RawEstimate:
    """Count all of a change to the guide's value as an error: held-out logs approved the guide too.

    The critic's bias is in no standard error, and it can be most of such a change.
    """
    message = (
        f"The reweighted logs moved the grounded simulator's {guides_value:.4g} to {found.value:.4g}. Either "
        "may be wrong, so the interval covers both."
    )
    return replace(
        found,
        errors=found.errors | {"rivals": abs(found.value - guides_value)},
        diagnostics=(*found.diagnostics, Diagnostic("guide-disputed", message)),
    )


def _estimate(problem: Problem, policy: Policy, rollouts: Rollouts) -> RawEstimate:
    spec, logs = problem.sim.spec, problem.logs
    lowest, highest = _possible_values(problem, rollouts)

    def give_up(reason: str) -> RawEstimate:
        error = max((highest - lowest) / 2, rollouts.standard_error)
        diagnostics = (
            Diagnostic("no-weights", reason, "fatal"),
            Diagnostic(
                "simulator-stands",
                "The logs could not be reweighted, so this is the simulator's own value.",
                "note",
            ),
        )
        return RawEstimate(rollouts.value, {"estimator": error}, 1.0, rollouts.occupancy, diagnostics)

    if not usable_rows(problem).any():
        return give_up("No logged step has the observation that followed it.")
    discrete = isinstance(spec.observation_space, Discrete) and isinstance(spec.action_space, Discrete)
    reweight = reweight_table if discrete else reweight_smoothly
    result = reweight(problem, policy, rollouts, stream(problem.seed, "beta-dice"))
    if result.failure is not None:
        return give_up(result.failure)
    margin = 3 * result.standard_error + 0.05 * max(abs(lowest), abs(highest))
    if not (math.isfinite(margin) and lowest - margin <= result.value <= highest + margin):
        return give_up("Reweighting the logs gave a return that no logged or simulated rewards add up to.")

    rows = effective_number(result.row_weights)
    episodes = effective_number(np.bincount(logs.episode, result.row_weights))
    size = f"{rows:,.0f} steps in {episodes:,.0f} episodes"
    diagnostics = [
        Diagnostic("reweighted", f"The logs were reweighted; the weights amount to {size}.", "note")
    ]
    diagnostics += [*result.diagnostics, *([MEMORY] if policy.has_memory else [])]
    if rows < _FEWEST_ROWS or episodes < _FEWEST_EPISODES:
        diagnostics.append(Diagnostic("small-effective-sample", f"The estimate rests on only about {size}."))

    # A correction within its own noise would only harm a simulator that is right.
    correction = float(np.clip(result.value, lowest, highest)) - rollouts.value
    share = believed_share(correction, math.hypot(result.standard_error, rollouts.standard_error))
    if share == 0:
        message = "They differ from the simulator by no more than their noise, so its value stands."
        diagnostics.append(Diagnostic("simulator-stands", message, "note"))
    error = math.hypot(result.standard_error, (1 - share) * correction, (1 - share) * rollouts.standard_error)
    if verdict_of(diagnostics) == "unsupported":
        error = math.hypot(error, correction)
    dof = float(np.clip(episodes - 1, 1, _MOST_FREEDOM))
    # The simulator's occupancy, since the weighted logs would overlap with the logs whatever the policy does.
    value = rollouts.value + share * correction
    # Where the logs lack the policy's steps the critic extrapolates, and the simulator is as good a guess.
    errors = {"estimator": error, "rivals": result.unlogged * abs(share * correction)}
    return RawEstimate(value, errors, dof, rollouts.occupancy, tuple(diagnostics))


def _possible_values(problem: Problem, rollouts: Rollouts) -> tuple[float, float]:
    """Return the least and the most that the rewards which were seen can add up to."""
    rewards = np.concatenate([problem.logs.reward, rollouts.occupancy.reward])
    ends = np.outer([rewards.min(), rewards.max()], [1, problem.objective.mass])
    return float(ends.min()), float(ends.max())
