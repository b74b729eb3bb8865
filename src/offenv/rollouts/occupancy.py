"""A bounded, weighted sample of the steps that a policy takes."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.rollouts.metrics import StepBatch

_CAPACITY = 60_000
_MOST_CELLS = 6_000_000


@dataclass(frozen=True, eq=False)
class Occupancy:
    """A weighted sample of a policy's discounted occupancy.

    For any f, `sum(weight * f(row))` estimates E[sum over t of gamma^t f(step t)].
    """

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array
    time: Array
    episode: Array
    return_to_go: Array  # discounted from this step on, its own reward included
    weight: Array

    def __len__(self) -> int:
        return len(self.weight)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """Draw `n` row numbers in proportion to their weights, by systematic resampling."""
        cumulative = np.cumsum(self.weight)
        points = (np.arange(n) + rng.random()) * cumulative[-1] / n
        return rng.permutation(np.minimum(np.searchsorted(cumulative, points), len(self) - 1))


class OccupancyRecorder:
    """Keeps step t with probability min(1, rate * gamma^t), and halves the rate whenever it is full."""

    def __init__(self, gamma: float, width: int, rng: np.random.Generator) -> None:
        self._gamma, self._rng = gamma, rng
        self._capacity = min(_CAPACITY, _MOST_CELLS // width)
        self._rate = 16.0
        self._chunks: list[list[Array]] = []
        self._rows = 0

    def record(self, time: int, alive: Array, episode: Array, earned: Array, step: StepBatch) -> None:
        """Keep some of the living copies' steps. `earned` is each one's return before this step."""
        priority = self._rng.random(len(alive)) / self._gamma**time
        kept = np.flatnonzero(alive & (priority < self._rate))
        columns = [priority, episode, earned, *step]
        self._chunks.append([np.full(len(kept), time), *(column[kept] for column in columns)])
        self._rows += len(kept)
        while self._rows > self._capacity:
            self._rate /= 2
            merged = self._merged()
            self._chunks = [[column[merged[1] < self._rate] for column in merged]]
            self._rows = len(self._chunks[0][0])

    def finish(self, returns: Array) -> Occupancy:
        time, _, episode, earned, observation, action, reward, next_observation, terminated = self._merged()
        discount = self._gamma**time
        return Occupancy(
            *(observation, action, reward, next_observation, terminated, time, episode),
            return_to_go=(returns[episode] - earned) / discount,
            weight=np.maximum(discount, 1 / self._rate) / len(returns),
        )

    def _merged(self) -> list[Array]:
        return [np.concatenate(column) for column in zip(*self._chunks, strict=True)]
