"""A k-nearest-neighbour control variate on the initial state, which lowers the variance of a mean return.

Resets are far cheaper than episodes. So the part of a return that its start explains, the mean return of the
nearest other starts, is replaced by that part's mean over many more starts.
"""

import math

import numpy as np

from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.neighbours import nearest
from offenv.core.protocols import BatchedSimulator
from offenv.rollouts.starts import begin

_NEIGHBOURS = 4
_FEWEST_EPISODES, _MOST_EPISODES = 100, 20_000
_MOST_RESETS = 250_000
_MOST_COLUMNS = 12  # beyond this, near starts say little about each other and the search is slow
_METRIC_EPISODES, _ROUNDS = 400, 3
_FAINTEST = 0.05  # a direction that matters less than this, beside the first, is left out


class StartControlVariate:
    """The control variate for one run of a policy. It keeps its extra starts from one call to the next."""

    def __init__(
        self,
        sim: BatchedSimulator,
        starts: Array | None,
        budget: Budget,
        rng: np.random.Generator,
        fewest: int = 0,
    ) -> None:
        """Its limits grow with the `fewest` episodes asked for, or asking for more could add noise."""
        self._simulator, self._starts = sim, starts
        self._for_starts, self._for_ties = rng.spawn(2)
        self._most = max(min(_MOST_RESETS, int(budget.extra_starts / budget.reset_cost(sim))), 16 * fewest)
        self.most_episodes = min(max(_MOST_EPISODES, 2 * fewest), self._most / 2)
        self._extra: list[Array] = []

    def __call__(self, first: Array, returns: Array) -> tuple[Array, Array]:
        """Adjust the returns, `(episodes,)`, which keeps their expectation and lowers their variance.

        Also return the control variate at each extra start, whose mean is part of every adjusted return.
        """
        points, n = first.reshape(len(first), -1), len(returns)
        varying, most = np.ptp(points, axis=0) > 0, self._most
        usable = _FEWEST_EPISODES <= n <= self.most_episodes and 0 < varying.sum() <= _MOST_COLUMNS
        if not usable or np.ptp(returns) == 0:
            return returns, np.zeros(1)
        centre, scale = points[:, varying].mean(axis=0), points[:, varying].std(axis=0)

        def locate(observation: Array) -> Array:
            located = (observation.reshape(len(observation), -1)[:, varying] - centre) / scale
            return located + self._for_ties.normal(0, 1e-6, located.shape)  # between equal starts

        # What counts as near is learnt from the other half, so that no return helps to explain itself.
        located, explained, finders = locate(first), np.empty(n), []
        for half in (0, 1):
            metric = _metric(located[1 - half :: 2], returns[1 - half :: 2])
            finders.append((metric, placed := located @ metric))
            explained[half::2] = returns[nearest(placed[half::2], placed, _NEIGHBOURS + 1)][:, 1:].mean(
                axis=1
            )
        if explained.std() == 0 or (correlation := np.corrcoef(explained, returns)[0, 1]) < 0.6:
            return returns, np.zeros(1)

        # Enough starts that their own sampling error is a quarter of what the episodes leave.
        more = locate(self._more(int(np.clip(4 * n / max(1 - correlation**2, 1e-2), 2 * n, most))))
        slope, typical = np.cov(explained, returns)[0, 1] / explained.var(ddof=1), np.empty(len(more))
        for half, (metric, placed) in enumerate(finders):
            typical[half::2] = returns[nearest(more[half::2] @ metric, placed, _NEIGHBOURS)].mean(axis=1)
        return returns - slope * (explained - typical.mean()), slope * typical

    def _more(self, count: int) -> Array:
        """Draw extra starts in batches of one size, so that policies run with one seed share them."""
        size = min(self._simulator.max_batch, self._most // 16)
        while size * len(self._extra) < count:
            self._extra.append(begin(self._simulator, size, self._starts, self._for_starts)[1])
        return np.concatenate(self._extra)[: size * math.ceil(count / size)]


def _metric(points: Array, values: Array) -> Array:
    """Learn a metric, `(columns, directions)`, that stretches each direction by the values' slope along it.

    A kernel regression gives the slopes, and is fitted again in the stretched space.
    """
    points, values = points[:_METRIC_EPISODES], values[:_METRIC_EPISODES]
    metric = np.eye(points.shape[1])
    for _ in range(_ROUNDS * (points.shape[1] > 1)):
        placed = points @ metric
        squares = np.sum((placed - placed.mean(axis=0)) ** 2, axis=1)
        placed = (placed - placed.mean(axis=0)) / (width := 3 * np.sqrt(squares.mean()))
        distance = np.sqrt(np.maximum((squares[:, None] + squares) / width**2 - 2 * placed @ placed.T, 0))
        kernel = np.exp(-distance)
        weights = np.linalg.solve(kernel + 0.01 * np.eye(len(kernel)), values - values.mean())
        pulls = kernel * weights / np.where(distance > 1e-4, distance, np.inf)
        slopes = (pulls @ placed - pulls.sum(axis=1, keepdims=True) * placed) @ metric.T
        steepness, axes = np.linalg.eigh(slopes.T @ slopes)
        if not steepness[-1] > 0:
            break
        metric = axes * np.sqrt(np.maximum(steepness / steepness[-1], 0))
    return metric[:, np.linalg.norm(metric, axis=0) > _FAINTEST]
