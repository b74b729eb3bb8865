"""The flow equation when observations and actions are both discrete: cell means and a one-hot critic."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import Policy
from offenv.core.spec import indices
from offenv.estimators.beta_dice.chain import Chain, Edges
from offenv.estimators.beta_dice.reweighting import FEWEST_GROUPS, Reweighting, draw_starts, usable_rows
from offenv.estimators.problem import Problem
from offenv.learning.folds import independent_groups
from offenv.rollouts.along_log import first_actions, next_actions
from offenv.rollouts.occupancy import Occupancy
from offenv.rollouts.run import Rollouts, roll_out

_POLICY_DRAWS = 400_000
_FEWEST_DRAWS = 16  # in each state
_STRAYING = 0.3
_OFF_SCRIPT_WEIGHT = 0.01
# Shares of the flow through cells that the logs lack.
_WORTH_EXPLORING, _DOUBTFUL, _HOPELESS = 0.002, 0.05, 0.5
# Nodes that are not states.
_END, _ANYWHERE = -2, -1


@dataclass(frozen=True, eq=False)
class _Steps:
    cell: Array
    reward: Array
    node: Array  # where the step led
    weight: Array


@dataclass(frozen=True, eq=False)
class _Straying:
    """The policy with some actions made random, to see the simulator where only the real system goes."""

    policy: Policy
    actions: Discrete

    @property
    def has_memory(self) -> bool:
        return self.policy.has_memory

    @property
    def sees_images(self) -> bool:
        return self.policy.sees_images

    @property
    def step_cost(self) -> float:
        return self.policy.step_cost

    def reset(self, n: int) -> Any:
        return self.policy.reset(n)

    def act(self, memory: Any, observation: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        memory, action = self.policy.act(memory, observation, rng)
        random = int(self.actions.start) + rng.integers(self.actions.n, size=len(action))
        return memory, np.where(rng.random(len(action)) < _STRAYING, random, action)

    def remember(self, memory: Any, command: Array) -> Any:
        return self.policy.remember(memory, command)


def reweight_table(
    problem: Problem, policy: Policy, rollouts: Rollouts, rng: np.random.Generator
) -> Reweighting:
    """Evaluate the policy in the table of logged frequencies. The simulator fills in the unlogged cells."""
    table = _Table(problem, policy, draw_starts(problem, rollouts, rng), rng)
    reweighting, unseen = table.solve([rollouts.occupancy])
    if unseen > _WORTH_EXPLORING and problem.can_simulate:
        straying = _Straying(policy, table.actions)
        wider = roll_out(
            straying,
            problem.sim,
            problem.objective,
            rng,
            problem.budget,
            allowance=problem.budget.exploration,
        )
        reweighting, _ = table.solve([rollouts.occupancy, wider.occupancy])
    return reweighting


class _Table:
    """A cell is a state and an action. A node is a state, or a cell that a policy's memory has settled on."""

    def __init__(self, problem: Problem, policy: Policy, starts: Array, rng: np.random.Generator) -> None:
        spec = problem.sim.spec
        assert isinstance(spec.observation_space, Discrete) and isinstance(spec.action_space, Discrete)
        self.states, self.actions = spec.observation_space, spec.action_space
        self._problem, self._policy, self._rng = problem, policy, rng
        self._starts = indices(self.states, starts)
        self._rows = np.flatnonzero(usable_rows(problem))
        self._logged = self._logged_steps()

    def _cell(self, observation: Array, action: Array) -> Array:
        return indices(self.states, observation) * int(self.actions.n) + indices(self.actions, action)

    def _logged_steps(self) -> _Steps:
        logs, rows = self._problem.logs, self._rows
        node, weight = indices(self.states, logs.next_observation), np.ones(len(logs))
        if self._policy.has_memory:
            following = next_actions(self._policy, logs, self._rng)
            node = int(self.states.n) + self._cell(logs.next_observation, following)
            # Where the policy would have acted otherwise, its memory is not what it would be in that cell.
            weight[(np.roll(following, 1) != logs.action) & (logs.time > 0)] = _OFF_SCRIPT_WEIGHT
        node = np.where(logs.terminated, _END, node)
        return _Steps(
            self._cell(logs.observation, logs.action)[rows], logs.reward[rows], node[rows], weight[rows]
        )

    def _simulated_steps(self, occupancy: Occupancy) -> _Steps:
        node = np.where(occupancy.terminated, _END, indices(self.states, occupancy.next_observation))
        cell = self._cell(occupancy.observation, occupancy.action)
        return _Steps(cell, occupancy.reward, node, np.ones(len(cell)))

    def _choices(self, nodes: Array) -> tuple[Edges, int]:
        """Edges from node names to cell names, and how many draws each state's probabilities rest on."""
        states, settled = nodes[(nodes >= 0) & (nodes < self.states.n)], nodes[nodes >= self.states.n]
        draws = max(_POLICY_DRAWS // len(states), _FEWEST_DRAWS)
        observation = np.tile(states, draws) + int(self.states.start)
        actions = first_actions(self._policy, observation, self._rng)
        cells, counts = np.unique(self._cell(observation, actions), return_counts=True)
        return Edges(
            np.concatenate([cells // int(self.actions.n), settled]),
            np.concatenate([cells, settled - int(self.states.n)]),
            np.concatenate([counts / draws, np.ones(len(settled))]),
        ), draws

    def solve(self, occupancies: list[Occupancy]) -> tuple[Reweighting, float]:
        """Return the solution, and the share of its flow through cells that nobody has seen."""
        objective, logged = self._problem.objective, self._logged
        samples = [logged, *map(self._simulated_steps, occupancies)]
        nodes = np.unique(np.concatenate([[_END, _ANYWHERE], self._starts, *(s.node for s in samples)]))
        choices, draws = self._choices(nodes)
        cells = np.unique(np.concatenate([choices.target, *(sample.cell for sample in samples)]))
        cell = np.searchsorted(cells, np.concatenate([sample.cell for sample in samples]))
        node = np.searchsorted(nodes, np.concatenate([sample.node for sample in samples]))
        reward = np.concatenate([sample.reward for sample in samples])
        real = np.arange(len(cell)) < len(logged.cell)

        def sums(steps: Array, values: Array | None = None) -> Array:
            return np.bincount(cell[steps], None if values is None else values[steps], len(cells))

        # Each step's share of its cell's mean. The simulator speaks only for cells that the logs lack.
        counts, simulated_counts = sums(real), sums(~real)
        weight = np.concatenate([logged.weight, (counts == 0)[cell[~real]]])
        share = weight / np.maximum(np.bincount(cell, weight), 1e-300)[cell]
        borrowed, unseen = (counts == 0) & (simulated_counts > 0), counts + simulated_counts == 0
        # Flow into a cell that nobody has seen is spread back in proportion to beta, so none of it is lost.
        occupancy = occupancies[0]
        beta = (
            np.bincount(cell[~real][: len(occupancy)], occupancy.weight, len(cells)) / occupancy.weight.sum()
        )
        mean_reward = np.bincount(cell, share * reward, len(cells))
        mean_reward[unseen] = beta @ mean_reward

        anywhere, lost = np.searchsorted(nodes, _ANYWHERE), np.flatnonzero(unseen)
        pairs, move = np.unique(cell * len(nodes) + node, return_inverse=True)
        chain = Chain(
            start=np.bincount(np.searchsorted(nodes, self._starts), minlength=len(nodes)) / len(self._starts),
            choices=Edges(
                np.concatenate([np.searchsorted(nodes, choices.source), np.full(len(cells), anywhere)]),
                np.concatenate([np.searchsorted(cells, choices.target), np.arange(len(cells))]),
                np.concatenate([choices.probability, beta]),
            ),
            moves=Edges(
                np.concatenate([pairs // len(nodes), lost]),
                np.concatenate([pairs % len(nodes), np.full(len(lost), anywhere)]),
                np.concatenate([np.bincount(move, share), np.ones(len(lost))]),
            ),
            reward=mean_reward,
            gamma=objective.gamma,
            steps=objective.steps,
        )
        flow = chain.flow()
        omega, value = flow.visits, float(chain.start @ flow.start_values)
        # How much the value would gain if a cell's every step went like this one.
        gain = omega[cell] * (reward - mean_reward[cell]) + flow.move_gains[move]

        influence = np.bincount(
            independent_groups(self._problem.logs.episode, FEWEST_GROUPS)[self._rows], (share * gain)[real]
        )
        variance = influence @ influence + _hidden_variance(omega, counts, sums(real, share * gain**2))
        variance += chain.start @ (flow.start_values - value) ** 2 / len(self._starts)
        variance += choices.probability @ flow.choice_gains[: len(choices.source)] ** 2 / draws

        # A borrowed cell is taken to be as wrong as the simulator is, on average, in the logged ones.
        compared = (counts > 0) & (simulated_counts > 0) & (omega > 1e-12)
        if compared.any():
            gaps = -sums(~real, gain)[compared] / (simulated_counts * omega)[compared]
            correction = omega[borrowed].sum() * np.average(gaps, weights=omega[compared])
            value += correction
            variance += (correction / 2) ** 2
            variance += omega[borrowed] @ omega[borrowed] * np.average(gaps**2, weights=omega[compared])
        spread = np.ptp(flow.start_values[flow.arrivals > 0]) / 2
        variance += (min(omega[unseen].sum(), 1) * spread) ** 2

        row_weights = np.zeros(len(self._problem.logs))
        row_weights[self._rows] = (share * omega[cell])[real]
        missing = float(omega[counts == 0].sum() / omega.sum())
        reason = f"About {missing:.0%} of the policy's steps take an action never logged in that state."
        return Reweighting(
            float(value),
            float(np.sqrt(variance)),
            row_weights,
            diagnostics=(Diagnostic("unlogged-actions", reason),) if _DOUBTFUL < missing <= _HOPELESS else (),
            failure=reason if missing > _HOPELESS else None,
        ), float(omega[unseen].sum() / omega.sum())


def _hidden_variance(omega: Array, counts: Array, squared_gains: Array) -> float:
    """Steps look less noisy around their own mean, and a lone one not at all. Lend them the others' noise."""
    seen = (counts > 0) & (omega > 1e-12)
    omega, counts, squared_gains = omega[seen], counts[seen], squared_gains[seen]
    noise = np.sum(squared_gains / omega) / max(omega @ (1 - 1 / counts), 1e-300) if np.any(counts > 1) else 0
    return float(noise * np.sum((omega / counts) ** 2))
