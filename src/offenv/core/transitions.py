"""Checked logs as flat arrays: the only form of them that estimators see."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offenv.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Transitions:
    """One row for each logged step, episodes back to back and in order.

    Observations and actions are float64 `(rows, width)` for a Box and int64 `(rows,)` for a Discrete.
    """

    observation: Array
    action: Array  # clipped to the action space
    command: Array  # the action as logged, which is what a policy would remember
    reward: Array
    terminated: Array
    next_observation: Array
    next_known: Array  # false on a last step whose outcome was not logged
    lengths: Array  # (episodes,)
    controllers: tuple[str | None, ...]  # (episodes,)

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def episodes(self) -> int:
        return len(self.lengths)

    @cached_property
    def first_rows(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def episode(self) -> Array:
        """The episode that each row belongs to."""
        return np.repeat(np.arange(self.episodes), self.lengths)

    @cached_property
    def time(self) -> Array:
        """Each row's step number within its episode."""
        return np.arange(len(self)) - self.first_rows[self.episode]

    def returns(self, gamma: float, horizon: int) -> Array:
        """Each episode's own discounted return, as far as it was logged."""
        discounted = np.where(self.time < horizon, gamma**self.time * self.reward, 0.0)
        return np.bincount(self.episode, discounted, self.episodes)

    @cached_property
    def controller(self) -> Array:
        """A number for the controller behind each row; episodes with no name share one."""
        numbers = {name: number for number, name in enumerate(dict.fromkeys(self.controllers))}
        return np.array([numbers[name] for name in self.controllers])[self.episode]

    def beginnings(self, episodes: Array, longest: int) -> "Transitions":
        """The first steps of some episodes, which are given in rising order."""
        rows = np.isin(self.episode, episodes) & (self.time < longest)
        by_row = (self.observation, self.action, self.command, self.reward, self.terminated)
        observation, action, command, reward, terminated = (column[rows] for column in by_row)
        return Transitions(
            *(observation, action, command, reward, terminated),
            self.next_observation[rows],
            self.next_known[rows],
            np.minimum(self.lengths[episodes], longest),
            tuple(self.controllers[episode] for episode in episodes),
        )
