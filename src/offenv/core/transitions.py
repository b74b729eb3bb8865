"""Checked logs as flat arrays: the only form of them that estimators see."""

from dataclasses import dataclass, replace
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
    next_known: Array  # false where the outcome was not logged, or the step was left out as faulty
    lengths: Array  # (episodes,)
    controllers: tuple[str | None, ...]  # (episodes,)
    observation_names: tuple[str, ...] = ()  # as the user knows the columns
    action_names: tuple[str, ...] = ()
    origins: Array | None = None  # (episodes,), if they were selected from other logs
    spoilt: tuple[int, ...] = ()  # the `numbers` of episodes that lost so much that their returns are unknown

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def episodes(self) -> int:
        return len(self.lengths)

    @property
    def numbers(self) -> Array:
        """Each episode's number in the logs as the user gave them."""
        return np.arange(self.episodes) if self.origins is None else self.origins

    @property
    def return_known(self) -> Array:
        """Whether each episode's rewards are the real ones, as far as it goes."""
        return ~np.isin(self.numbers, self.spoilt)

    @cached_property
    def last_rows(self) -> Array:
        return np.cumsum(self.lengths) - 1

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
        return self.select(rows, np.minimum(self.lengths[episodes], longest), episodes)

    def affordable(self, rows: int, longest: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Arguments for `beginnings` that give at most this many rows, from episodes chosen at random."""
        longest = min(longest, rows // min(self.episodes, 16))
        order = rng.permutation(self.episodes)
        return np.sort(order[np.cumsum(np.minimum(self.lengths[order], longest)) <= rows]), longest

    def stretches(self, count: int, longest: int, rng: np.random.Generator) -> "Transitions":
        """Runs of steps from anywhere in the logs, each as an episode, with `count * longest` rows or so."""
        firsts = rng.permutation(np.flatnonzero(self.time % longest == 0))
        lengths = np.minimum(self.lengths[self.episode[firsts]] - self.time[firsts], longest)
        kept = np.cumsum(lengths) <= count * longest
        rows = [np.arange(first, first + n) for first, n in zip(firsts[kept], lengths[kept], strict=True)]
        return self.select(np.concatenate(rows), lengths[kept], self.episode[firsts[kept]])

    def only(self, rows: Array) -> "Transitions":
        """The rows of a mask, which has the first steps of each episode, or none of them."""
        lengths = np.bincount(self.episode[rows], minlength=self.episodes)
        return self if rows.all() else self.select(rows, lengths[lengths > 0], np.flatnonzero(lengths))

    def select(self, rows: Array, lengths: Array, episodes: Array) -> "Transitions":
        """Some rows, as episodes of these lengths, each taken from one of `episodes`."""
        by_row = (
            "observation",
            "action",
            "command",
            "reward",
            "terminated",
            "next_observation",
            "next_known",
        )
        controllers = tuple(self.controllers[episode] for episode in episodes)
        return replace(
            self,
            lengths=lengths,
            controllers=controllers,
            origins=self.numbers[episodes],
            **{name: getattr(self, name)[rows] for name in by_row},
        )
