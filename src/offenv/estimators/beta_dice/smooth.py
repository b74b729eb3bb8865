"""The flow equation when observations or actions are continuous: a critic linear in smooth features."""

from dataclasses import replace
from functools import reduce

import numpy as np

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.progress import stage
from offenv.core.protocols import Policy
from offenv.estimators.beta import Beta, fit_beta
from offenv.estimators.beta_dice.critic import RIDGE, Moments, needs_waves, penalties
from offenv.estimators.beta_dice.features import Features, featurise
from offenv.estimators.beta_dice.prior import Prior, soften
from offenv.estimators.beta_dice.reweighting import (
    FEWEST_GROUPS,
    Reweighting,
    believed_share,
    draw_starts,
    effective_number,
    usable_rows,
)
from offenv.estimators.beta_dice.solver import Solution, apply, solve, total
from offenv.estimators.problem import Problem
from offenv.learning.folds import grouped_folds, independent_groups
from offenv.rollouts.run import Rollouts

_FOLDS = 8
_SLACK = 0.3  # eps, in weights of one effective row
_TOLERANCE = 1e-4
_LARGEST_MISS = 0.1  # as a share of the spread of observations and actions
_HOPELESS, _NOTHING_FOUND, _LITTLE_FOUND = 1e-3, 0.01, 0.5
_NOTHING_ALIKE = "The logs hold almost nothing like what the policy does in the simulator."
_FEWEST_BETA_ROWS = 30
_KEPT = 0.2  # of beta, when it is iterated


def reweight_smoothly(
    problem: Problem, policy: Policy, rollouts: Rollouts, rng: np.random.Generator
) -> Reweighting:
    """Solve the flow equation, and return the value and its error. docs/beta-dice.md lists the steps."""
    problem = replace(problem, objective=problem.objective.timeless_if_far())
    logs, objective = problem.logs, problem.objective
    beta = fit_beta(problem.sim.spec, logs, rollouts.occupancy, objective, rng, problem.beta)
    if beta.found < _HOPELESS:
        return Reweighting(np.nan, np.nan, np.zeros(len(logs)), failure=_NOTHING_ALIKE)
    prior = soften(beta, usable_rows(problem), objective, rng)
    reward, groups = logs.reward[prior.rows], independent_groups(logs.episode, FEWEST_GROUPS)[prior.rows]
    folds = grouped_folds(groups, _FOLDS, rng)

    with stage("Solving the flow equation", 4) as advance:
        starts = draw_starts(problem, rollouts, rng)
        features = featurise(problem, policy, rollouts.occupancy, starts, prior, rng)
        held_out = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        advance(1)
        if beta.found < _LITTLE_FOUND:
            prior = _iterated(prior, features, reward)
        penalty = penalties(features, prior.weights.sum() / prior.effective_rows)
        parts = [
            Moments.of(prior.weights[i], features.now[i], features.onward[i], reward[i]) for i in held_out
        ]
        advance(1)
        if not needs_waves(features, reward, prior.weights, parts, penalty):
            columns = np.flatnonzero(features.degree < 3)
            features, penalty = features.only(columns), penalty[columns]
            parts = [part.only(columns) for part in parts]
        moments = reduce(Moments.plus, parts)
        theta, *rivals = moments.critic(penalty, (RIDGE, 10 * RIDGE, RIDGE / 10))
        without_fold = np.array([moments.plus(part, -1).critic(penalty)[0] for part in parts])
        del parts
        advance(1)
        flows, solution = _solve_flow(prior, features, moments, penalty)
        advance(1)

    omega, inflow = solution.weights, features.inflow
    # The slack leaves each equation a little unmet. The critic says what that is worth in reward.
    value = omega @ reward + (inflow - total(omega, flows)) @ theta
    # So does the regression, if the logged next steps differ from it by more than their noise.
    regression_error = (
        total(omega, flows) - total(omega, features.now) + total(omega, features.onward)
    ) @ theta
    influence = np.bincount(groups, omega * _bellman_errors(features, reward, held_out, without_fold))
    value += believed_share(regression_error, float(np.linalg.norm(influence))) * regression_error

    # Each episode's influence, or solving again without each fold: whichever shows more noise.
    variance = max(influence @ influence, (len(held_out) - 1) * np.var(without_fold @ inflow))
    variance += np.var(features.starts @ theta, ddof=1) / len(features.starts)
    # Resampling cannot see a critic that is too coarse. Critics with other ridges stand for that.
    variance += np.mean((np.array(rivals) @ inflow - value) ** 2)

    failure = None
    if _least_miss(features, prior.weights, moments, penalty) > _LARGEST_MISS:
        failure = "No weighting of the logged steps matches where the policy starts and how it acts."
    elif not solution.converged:
        failure = "The search for weights on the logged steps did not converge."
    row_weights = np.bincount(prior.rows, omega, len(logs))
    error, unlogged = float(np.sqrt(variance)), max(1 - beta.found, 0)
    return Reweighting(float(value), error, row_weights, _diagnostics_of(beta), failure, unlogged)


def _solve_flow(prior: Prior, features: Features, moments: Moments, penalty: Array) -> tuple[Array, Solution]:
    flows = features.now @ moments.expected_flow(penalty).astype(np.float32)
    slack = _SLACK * penalty
    return flows, solve(prior.weights, flows, features.inflow, slack, tolerance=_TOLERANCE, steps=30)


def _iterated(prior: Prior, features: Features, reward: Array) -> Prior:
    """Mix a rough solution into a beta that found little, so the critic is fitted where the policy goes."""
    features = features.only(np.flatnonzero(features.degree < 3))
    penalty = penalties(features, prior.weights.sum() / prior.effective_rows)
    moments = Moments.of(prior.weights, features.now, features.onward, reward)
    solution = _solve_flow(prior, features, moments, penalty)[1]
    if not solution.converged:
        return prior
    return replace(prior, weights=_KEPT * prior.weights + (1 - _KEPT) * solution.weights)


def _bellman_errors(features: Features, reward: Array, held_out: list[Array], without_fold: Array) -> Array:
    """Return each entry's Bellman error under the critic that never saw its fold."""
    errors = reward.copy()
    for entries, theta in zip(held_out, without_fold, strict=True):
        errors[entries] += apply(features.onward[entries] - features.now[entries], theta)
    return errors


def _least_miss(features: Features, prior: Array, moments: Moments, penalty: Array) -> float:
    """Return how far the best weights are from meeting just the equations of the means, with no slack."""
    columns = np.flatnonzero(features.counts_mass | (features.degree == 1) & (features.clock == 0))
    inflow, slight = features.inflow[columns], 1e-3 * penalty[columns]
    flows = features.now[:, columns] @ moments.only(columns).expected_flow(slight)
    omega = solve(prior, flows, inflow, np.full(len(columns), 1e-6 * prior.sum()), steps=100).weights
    return float(np.abs(total(omega, flows) - inflow).max())


def _diagnostics_of(beta: Beta) -> tuple[Diagnostic, ...]:
    if beta.found < _NOTHING_FOUND:
        return (Diagnostic("extrapolated", _NOTHING_ALIKE, "fatal"),)
    rows = effective_number(np.bincount(beta.rows, beta.weights))
    if beta.found < _LITTLE_FOUND or rows < _FEWEST_BETA_ROWS:
        reason = (
            "Few logged steps are like what the policy does in the simulator, so the estimate extrapolates."
        )
        return (Diagnostic("extrapolated", reason),)
    return ()
