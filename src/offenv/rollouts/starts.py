"""Where episodes begin, and how to take the luck of the start out of a mean return."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import Plant

_NEIGHBOURS = 4
_MOST_RESETS = 40_000
_MOST_COLUMNS = 12  # beyond this, near starts say little about each other and the search is slow


def insist_on_sync(plant: Plant, purpose: str, otherwise: str = "") -> None:
    if not plant.can_sync:
        raise InputError(
            f"{purpose} needs a simulator that can be set to an observation, and this one cannot. Give it "
            f"sync(state, obs), or a Gymnasium environment set_observation(obs){otherwise}."
        )


def begin(plant: Plant, n: int, starts: Array | None, rng: np.random.Generator) -> tuple[Any, Array]:
    """Reset `n` copies; with `starts`, move them there, using each start about equally often."""
    state, observation = plant.reset(n, rng)
    if starts is None:
        return state, observation
    observation = starts[np.resize(rng.permutation(len(starts)), n)]
    return plant.sync(state, observation), observation


def even_out_starts(
    plant: Plant, first: Array, returns: Array, starts: Array | None, rng: np.random.Generator
) -> tuple[Array, float]:
    """Returns with the same expectation and less spread, and the variance this adds to their mean.

    Resets are far cheaper than episodes. So the part of a return that its start explains is replaced
    by that part's mean over many more starts: a control variate.
    """
    points = first.reshape(len(first), -1)
    varying = np.ptp(points, axis=0) > 0
    if len(returns) < 100 or not 0 < varying.sum() <= _MOST_COLUMNS or np.ptp(returns) == 0:
        return returns, 0.0
    scale = points[:, varying].std(axis=0)

    def locate(observation: Array) -> Array:
        located = observation.reshape(len(observation), -1)[:, varying] / scale
        return located + rng.normal(0, 1e-6, located.shape)  # breaks ties between equal starts at random

    located = locate(first)
    tree = KDTree(located)
    explained = returns[tree.query(located, _NEIGHBOURS + 1)[1]][:, 1:].mean(axis=1)
    if explained.std() == 0 or np.corrcoef(explained, returns)[0, 1] < 0.6:
        return returns, 0.0
    slope = np.cov(explained, returns)[0, 1] / explained.var(ddof=1)
    count = min(20 * len(returns), _MOST_RESETS, int(1e6 / plant.step_cost))
    if count < 2 * len(returns):
        return returns, 0.0
    sizes = np.diff([*range(0, count, plant.max_batch), count])
    more = np.concatenate([begin(plant, int(size), starts, rng)[1] for size in sizes])
    typical = returns[tree.query(locate(more), _NEIGHBOURS)[1]].mean(axis=1)
    return returns - slope * (explained - typical.mean()), float(slope**2 * typical.var() / count)
