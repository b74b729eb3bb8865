"""The DICE family and `beta-q`: networks by descent-ascent, then their last layers exactly."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.estimators.flow.bases import fixed_design
from offenv.estimators.flow.batches import RESTARTS, Batches, outputs
from offenv.estimators.flow.conclusion import conclude, weighted_value
from offenv.estimators.flow.design import Design
from offenv.estimators.flow.last_layer import Saddle, settle
from offenv.estimators.flow.objective import PRESETS, Preset, entry_payoff, weight_of
from offenv.estimators.flow.steps import Steps, check_problem, weighted_steps
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.learning.game import STEPS_A_ROUND, optimistic_gda
from offenv.learning.network import Networks
from offenv.rollouts.run import Rollouts

_STEPS, _MEMORY = 1500, 300
_RATE = 2e-3


@dataclass(frozen=True, eq=False)
class Restart:
    design: Design
    saddle: Saddle


def prepare(name: str, lifted: bool, problem: Problem) -> Estimator:
    """Return the estimator for the objective `name`. If `lifted`, the logs are first weighted by beta."""
    check_problem(problem)

    def estimate(policy: Policy, rollouts: Rollouts) -> RawEstimate:
        restarts = solve_dice(problem, weighted_steps(problem, policy, rollouts, lifted), name)
        first, converged = restarts[0], all(each.saddle.converged for each in restarts)
        if PRESETS[name].reward_weight:
            values, weights = [each.saddle.start_value for each in restarts], None
        else:
            weights = first.saddle.weights
            values = [
                weighted_value(
                    each.design, each.saddle.weights, each.saddle.simulated_weights, problem.readout
                )
                for each in restarts
            ]
        return conclude(values, first.design, weights, policy, rollouts, converged=converged)

    return estimate


def solve_dice(problem: Problem, steps: Steps, name: str) -> list[Restart]:
    """Find the objective's saddle point: once for a table, and otherwise from each of several restarts."""
    preset = PRESETS[name]
    readout = problem.readout if preset.reward_weight else "logged"
    if not steps.tabular:
        return _with_networks(preset, steps, readout, stream(problem.seed, "dice"))
    table, blank = fixed_design(problem, steps), np.zeros(len(steps.share))
    return [Restart(table, settle(preset, table, (blank, blank), readout))]


def _with_networks(preset: Preset, steps: Steps, readout: str, rng: np.random.Generator) -> list[Restart]:
    batches = Batches(steps, rng)
    # Where only w is penalised, Q is a value function, and as large as an episode is long.
    q_size = steps.mass**0.5 if preset.w_penalty else 1.0
    settings = jax.tree.map(
        lambda value: np.full(STEPS_A_ROUND, value, np.float32), (preset, steps.mass, q_size)
    )
    learnt = optimistic_gda(
        _PAYOFFS[readout],
        {"w": batches.networks(), "q": batches.networks(), "multiplier": np.zeros((RESTARTS, 1), np.float32)},
        {"w": -_RATE, "q": _RATE, "multiplier": _RATE},
        lambda: (batches.draw(), *settings),
        steps=_STEPS,
        memory=_MEMORY,
        label="Searching for the saddle point",
    )
    w, q, now = Networks(*learnt["w"]), Networks(*learnt["q"]), batches.inputs(steps.now)
    unit = batches.reward_size if preset.reward_weight else 1.0
    restarts = []
    for index in range(RESTARTS):
        design = batches.last_layer(index, w, q)
        reached = unit * w.predict(index, now)[:, 0], unit * q_size * q.predict(index, now)[:, 0]
        restarts.append(Restart(design, settle(preset, design, reached, readout)))
    return restarts


def _payoff(parameters: Any, average: Any, given: Any, *, logged: bool) -> jax.Array:
    batch, preset, mass, q_size = given
    weighed = (batch.now,) if logged else (batch.now, batch.simulated)
    w, *simulated_w = (weight_of(preset, each) for each in outputs(parameters["w"], *weighed))
    q, following, start = (
        q_size * each for each in outputs(parameters["q"], batch.now, batch.following, batch.starts)
    )
    entries = entry_payoff(
        preset,
        mass,
        w,
        q,
        batch.carry * following,
        parameters["multiplier"],
        logged * batch.reward,
        batch.carry,
    )
    simulated = 0.0 if logged else preset.reward_weight * jnp.mean(simulated_w[0] * batch.simulated_reward)
    return preset.start_weight * jnp.mean(start) / mass + jnp.mean(entries) + simulated


# Made once, since the compiled loop is looked up by its payoff.
_PAYOFFS = {"logged": partial(_payoff, logged=True), "simulator": partial(_payoff, logged=False)}
