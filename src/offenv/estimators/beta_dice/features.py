"""The critic's features phi(s, a, t) at each entry, one step after it, and at the start."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.protocols import Policy
from offenv.estimators.beta_dice.basis import Basis
from offenv.estimators.beta_dice.learnt import learn_critic
from offenv.estimators.beta_dice.prior import Prior
from offenv.estimators.problem import Problem
from offenv.rollouts.along_log import first_actions, next_actions
from offenv.rollouts.occupancy import Occupancy

_DRAWS = 4  # of a random policy's action
_FEW_ACTIONS, _TALLIED_DRAWS = 8, 32  # so few actions can each be tried once, whatever the number of draws
_ROWS_A_FEATURE = 10
_FEWEST_FEATURES, _MOST_FEATURES = 60, 1400
_SAMPLE = 4000
_START_GROUPS = 20
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Features:
    """The three terms of the flow equation. An entry is a logged step at one time."""

    now: Array  # (entries, features)
    onward: Array  # gamma * phi(s', pi, t + 1); zero at termination and at the horizon
    starts: Array  # (groups, features): the mean of phi(s_0, pi, 0) over equal groups of starts
    degree: Array  # (features,): as in `Basis`
    clock: Array  # (features,): which function of time multiplies it; 0 is the constant

    @property
    def inflow(self) -> Array:
        return self.starts.mean(axis=0)

    @property
    def counts_mass(self) -> Array:
        """The features whose equations say that no probability is made or lost."""
        return (self.degree == 0) & (self.clock < 2)

    def only(self, columns: Array) -> "Features":
        matrices = (matrix.take(columns, axis=1) for matrix in (self.now, self.onward, self.starts))
        return Features(*matrices, degree=self.degree[columns], clock=self.clock[columns])


def clocks(objective: Objective) -> Array:
    """Return functions of time that vanish at the horizon, `(horizon + 1, k)`; without one, a constant."""
    gamma, horizon = objective.gamma, objective.horizon
    if horizon is None:
        return np.ones((2, 1), np.float32)
    time = np.arange(horizon)
    left = np.cumsum(gamma**time)[::-1] / objective.mass
    # The occupancy changes fastest just after the start, and values just before the end.
    scales = horizon / np.array([6, 18, 54])
    early, late = np.exp(-time[:, None] / scales), 0.5 * np.exp(-time[::-1, None] / scales)
    table = np.column_stack([np.ones(horizon), left, early, late])
    return np.vstack([np.where(table > 1e-6, table, 0), np.zeros(table.shape[1])]).astype(np.float32)


def featurise(
    problem: Problem,
    policy: Policy,
    occupancy: Occupancy,
    starts: Array,
    prior: Prior,
    rng: np.random.Generator,
) -> Features:
    """Choose the critic's features, and evaluate them at the prior's entries and at the starts."""
    spec, logs, objective = problem.sim.spec, problem.logs, problem.objective
    space = spec.action_space
    choices = space.start + np.arange(space.n) if isinstance(space, Discrete) else np.zeros(0)
    tallied = 0 < len(choices) <= _FEW_ACTIONS
    repeats = range(_TALLIED_DRAWS if tallied else _DRAWS)

    def opening(observation: Array) -> list[Array]:
        return [first_actions(policy, observation, rng) for _ in repeats]

    def points(observation: Array, action: Array, intents: Sequence[Array]) -> Array:
        """Memory is opaque. What the policy means to do here is the one sign of it, so it joins the state."""
        encoded = spec.encode(observation, action)
        if not policy.has_memory:
            return encoded
        return np.column_stack([encoded, np.mean([spec.encode_action(a) for a in intents], axis=0)])

    following = [next_actions(policy, logs, rng) for _ in repeats]
    intended = [np.roll(actions, 1, axis=0) for actions in following] if policy.has_memory else []
    for actions, first in zip(intended, opening(logs.observation[logs.first_rows]), strict=False):
        actions[logs.first_rows] = first

    def logged(rows: Array) -> Array:
        return points(logs.observation[rows], logs.action[rows], [actions[rows] for actions in intended])

    # Simulated steps are in the sample so that a column which only the policy varies is not left out.
    simulated = occupancy.draw(_SAMPLE // 4, rng)
    observation, action = occupancy.observation[simulated], occupancy.action[simulated]
    typical = rng.choice(prior.rows, _SAMPLE, p=prior.weights / prior.weights.sum())
    sample = np.concatenate([logged(typical), points(observation, action, [action])])
    size = int(np.clip(len(logs) // _ROWS_A_FEATURE, _FEWEST_FEATURES, _MOST_FEATURES))
    table = clocks(objective)
    time_left = table[:-1, 0 if objective.horizon is None else 1]
    basis = Basis(sample, size, learn_critic(problem, policy, occupancy, time_left, rng), rng)
    widths = [len(basis.degree)] + [basis.timed] * (table.shape[1] - 1)

    def with_time(values: Array, times: Array) -> Array:
        return np.concatenate([values[:, :w] * table[times, k, None] for k, w in enumerate(widths)], axis=1)

    def under_policy(observation: Array, draws: list[Array]) -> Array:
        if all(np.array_equal(draws[0], actions) for actions in draws[1:]):
            return basis(points(observation, draws[0], draws))
        if tallied:
            shares = np.array([np.equal(draws, choice).mean(axis=0) for choice in choices], np.float32)
            each = (basis(points(observation, np.full(len(observation), c), draws)) for c in choices)
            return np.sum([share[:, None] * values for share, values in zip(shares, each, strict=True)], 0)
        return np.mean([basis(points(observation, actions, draws)) for actions in draws], axis=0)

    now, onward = (np.empty((len(prior.rows), sum(widths)), np.float32) for _ in range(2))
    for first in range(0, len(now), _ROWS_AT_ONCE):
        piece = slice(first, first + _ROWS_AT_ONCE)
        (rows, entry), times = np.unique(prior.rows[piece], return_inverse=True), prior.times[piece]
        now[piece] = with_time(basis(logged(rows))[entry], times)
        after = under_policy(logs.next_observation[rows], [actions[rows] for actions in following])
        after *= objective.gamma * ~logs.terminated[rows, None]
        onward[piece] = with_time(after[entry], times + 1)

    groups = np.array_split(starts, _START_GROUPS)
    means = [under_policy(group, opening(group)).mean(axis=0, dtype=np.float64) for group in groups]
    position = np.concatenate([np.arange(width) for width in widths])
    return Features(
        now,
        onward,
        with_time(np.array(means), np.zeros(_START_GROUPS, int)),
        degree=basis.degree[position],
        clock=np.repeat(np.arange(len(widths)), widths),
    )
