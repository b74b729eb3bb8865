"""The logged steps, weighted, and lined up with what the policy would do next."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.objective import Objective
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.core.spec import EnvSpec
from offenv.estimators.beta import fit_beta, thin
from offenv.estimators.beta_dice.reweighting import (
    FEWEST_GROUPS,
    draw_starts,
    effective_number,
    usable_rows,
)
from offenv.estimators.problem import Problem
from offenv.grounding.corrected import require_outcomes
from offenv.learning.folds import independent_groups
from offenv.rollouts.along_log import first_actions, next_actions
from offenv.rollouts.run import Rollouts

# (for continuous spaces, for a table, where each costs far less)
_ENTRIES, _DRAWS, _STARTS, _SIMULATED = (30_000, 200_000), (3, 16), (10_000, 100_000), (15_000, 100_000)
_WIDEST = 1024  # columns of an encoded observation and action


class Points(NamedTuple):
    observation: Array
    action: Array
    time: Array  # zeros with an infinite horizon

    def take(self, rows: Array) -> "Points":
        return Points(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class Steps:
    """Entries, each a logged step at a time. The weights w that are sought obey, for every function f,

        E[w (f(now) - carry f(following))] = E f(starts) / mass,

    where the first mean is under `share`. The policy's value is then `mass` E[w reward].
    """

    spec: EnvSpec
    objective: Objective
    now: Points
    following: tuple[Points, ...]  # draws of the policy's action
    carry: Array  # gamma, or 0 into the absorbing state: on termination and at the horizon
    reward: Array
    row: Array
    group: Array  # entries of different groups are independent
    share: Array  # sums to 1
    mass: float  # the discounted length of an episode, were w one
    starts: Points
    simulated: Points  # equally weighted, from the policy's occupancy in the simulator
    simulated_reward: Array
    simulated_return: Array

    @property
    def tabular(self) -> bool:
        return _is_tabular(self.spec)

    @property
    def effective_rows(self) -> float:
        return effective_number(np.bincount(self.row, self.share))


def check_problem(problem: Problem) -> None:
    """Refuse logs that have no outcomes, or that are too wide for these methods."""
    require_outcomes(usable_rows(problem))
    spec, logs = problem.sim.spec, problem.logs
    if not _is_tabular(spec):
        width = spec.encode(logs.observation[:1], logs.action[:1]).shape[1]
        if width > _WIDEST:
            raise InputError(
                f"An observation and an action make {width:,} inputs, and this method takes {_WIDEST:,}. "
                "Use the method 'grounded'."
            )


def _is_tabular(spec: EnvSpec) -> bool:
    return isinstance(spec.observation_space, Discrete) and isinstance(spec.action_space, Discrete)


def weighted_steps(problem: Problem, policy: Policy, rollouts: Rollouts, lifted: bool) -> Steps:
    """Weigh the logged steps: by beta if `lifted`. Otherwise only the starts come from the simulator."""
    spec, logs, occupancy = problem.sim.spec, problem.logs, rollouts.occupancy
    objective, rng, tabular = (
        problem.objective.timeless_if_far(),
        stream(problem.seed, "steps"),
        _is_tabular(spec),
    )
    timed, usable = objective.horizon is not None, usable_rows(problem)
    rows, times, weights = _unweighted(problem, objective, np.flatnonzero(usable), _ENTRIES[tabular], rng)
    if lifted:
        beta = fit_beta(spec, logs, occupancy, objective, rng, problem.beta)
        if (kept := usable[beta.rows]).any():
            rows, times, weights = beta.rows[kept], beta.times[kept], beta.weights[kept]
    kept, weights = thin(weights, _ENTRIES[tabular], rng)
    rows, times, share = rows[kept], times[kept], weights / weights.sum()
    carry = objective.gamma * (~logs.terminated[rows] & (times + 1 != objective.horizon))

    draws = [next_actions(policy, logs, rng)[rows] for _ in range(2)]
    if np.array_equal(draws[0], draws[1]):
        draws.pop()
    else:
        draws += [next_actions(policy, logs, rng)[rows] for _ in range(_DRAWS[tabular] - 2)]
    first = draw_starts(problem, rollouts, rng)
    first = first[np.resize(rng.permutation(len(first)), _STARTS[tabular])]
    opening = first_actions(policy, first, rng)
    drawn = occupancy.draw(_SIMULATED[tabular], rng)
    return Steps(
        spec,
        objective,
        Points(logs.observation[rows], logs.action[rows], times),
        tuple(Points(logs.next_observation[rows], action, times + timed) for action in draws),
        carry,
        logs.reward[rows],
        rows,
        independent_groups(logs.episode, FEWEST_GROUPS)[rows],
        share,
        float(occupancy.weight.sum() if lifted else min(1 / max(share @ (1 - carry), 1e-9), objective.mass)),
        Points(first, opening, np.zeros(len(first), int)),
        Points(occupancy.observation[drawn], occupancy.action[drawn], occupancy.time[drawn] * timed),
        occupancy.reward[drawn],
        occupancy.return_to_go[drawn],
    )


def _unweighted(
    problem: Problem, objective: Objective, rows: Array, wanted: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Half the weight is on each step at its own time, and half at other times, which the logs may lack."""
    if objective.horizon is None:
        return rows, np.zeros(len(rows), int), np.ones(len(rows))
    discount = objective.gamma ** np.arange(objective.horizon)
    own = rows[problem.logs.time[rows] < objective.horizon]
    own_times = problem.logs.time[own]
    others = np.tile(rows, int(np.clip(wanted // len(rows) - 1, 1, objective.horizon)))
    quantiles = (rng.permutation(len(others)) + 0.5) / len(others)
    other_times = np.searchsorted(np.cumsum(discount), quantiles * discount.sum())
    weights = [
        discount[own_times] / max(discount[own_times].sum(), 1e-300),
        np.full(len(others), 1 / len(others)),
    ]
    return np.concatenate([own, others]), np.concatenate([own_times, other_times]), np.concatenate(weights)
