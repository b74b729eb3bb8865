"""The flow equation with a one-hot critic: flow passes from nodes to cells by choice, and back by moves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offenv.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Edges:
    """A sparse matrix of transition probabilities."""

    source: Array
    target: Array
    probability: Array

    def push(self, mass: Array, targets: int) -> Array:
        return np.bincount(self.target, self.probability * mass[self.source], targets)

    def pull(self, values: Array, sources: int) -> Array:
        return np.bincount(self.source, self.probability * values[self.target], sources)


@dataclass(frozen=True, eq=False)
class Flow:
    """Sums over time. A gain is an edge's worth less its siblings' mean, times the flow into its source."""

    start_values: Array  # (nodes,)
    visits: Array  # (cells,): omega
    arrivals: Array  # (nodes,)
    move_gains: Array  # the worth of a move's target only, not its reward
    choice_gains: Array


@dataclass(frozen=True, eq=False)
class Chain:
    """A tabular Markov decision process under a fixed policy."""

    start: Array  # (nodes,)
    choices: Edges  # node to cell; a node with none ends the episode
    moves: Edges  # cell to node
    reward: Array  # (cells,)
    gamma: float
    steps: int

    def _action_values(self, following: Array) -> Array:
        return self.reward + self.gamma * self.moves.pull(following, len(self.reward))

    @cached_property
    def _values(self) -> Array:
        values = np.zeros((self.steps + 1, len(self.start)))
        for time in reversed(range(self.steps)):
            values[time] = self.choices.pull(self._action_values(values[time + 1]), len(self.start))
        return values

    def flow(self) -> Flow:
        """There is one equation for each cell and time, and one weight, so substitution solves them."""
        moves, choices, nodes, cells = self.moves, self.choices, len(self.start), len(self.reward)
        visits, arrivals = np.zeros(cells), np.zeros(nodes)
        move_gains, choice_gains = np.zeros(len(moves.source)), np.zeros(len(choices.source))
        here = self.start
        for values, following in zip(self._values, self._values[1:], strict=False):
            omega, worth = choices.push(here, cells), self._action_values(following)
            onward = (worth - self.reward)[moves.source]
            move_gains += omega[moves.source] * (self.gamma * following[moves.target] - onward)
            choice_gains += here[choices.source] * (worth[choices.target] - values[choices.source])
            visits += omega
            arrivals += here
            here = self.gamma * moves.push(omega, nodes)
        return Flow(self._values[0], visits, arrivals, move_gains, choice_gains)
