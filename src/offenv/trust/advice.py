"""What to log next: boxes of observation and action where the policy leans on few logged steps."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.results import Region
from offenv.estimators.problem import Problem
from offenv.rollouts.occupancy import Occupancy
from offenv.trust.overlap import Overlap

MOST_REGIONS, _MOST_COLUMNS = 3, 3
_SMALLEST_SHARE = 0.1
_SMALLEST_GAIN = 0.04  # that another column's range must bring
_FARTHEST = 4.0  # all steps beyond this remoteness are equally unknown
_LOGGED_ROWS = 20_000
_LEVELS = np.linspace(0.02, 0.98, 13)


class _Range(NamedTuple):
    gain: float  # the share of the need inside, less the share of the logs
    column: int
    low: float
    high: float


def regions_to_log(problem: Problem, occupancy: Occupancy, overlap: Overlap) -> tuple[Region, ...]:
    """Find the boxes where more logs would help most.

    A step's need is its squared distance from the logs, times the share of the return still at stake.
    """
    objective = problem.objective
    left = objective.steps - occupancy.time[overlap.rows]
    at_stake = left if objective.gamma == 1 else 1 - objective.gamma**left
    need = np.minimum(overlap.distance, _FARTHEST) ** 2 * at_stake
    return regions_of_need(problem, occupancy, overlap.rows, need, MOST_REGIONS, _SMALLEST_SHARE)


def regions_of_need(
    problem: Problem, occupancy: Occupancy, rows: Array, need: Array, most: int, smallest_gain: float
) -> tuple[Region, ...]:
    """Find boxes that hold much of the `rows`' need and few of the logs, by a greedy search over columns."""
    spec, logs = problem.sim.spec, problem.logs
    if not need.any():
        return ()
    need = need / need.sum()

    visited = np.column_stack([occupancy.observation[rows], occupancy.action[rows]])
    every = len(logs) // _LOGGED_ROWS + 1
    logged = np.column_stack([logs.observation[::every], logs.action[::every]])
    names, width = [*logs.observation_names, *logs.action_names], len(logs.observation_names)
    spaces = [spec.observation_space] * width + [spec.action_space] * (len(names) - width)
    discrete = {c: isinstance(space, Discrete) for c, space in enumerate(spaces) if c not in spec.exogenous}

    regions = []
    for _ in range(most):
        inside, logged_inside = np.ones(len(visited), bool), np.ones(len(logged), bool)
        ranges: dict[int, _Range] = {}
        gain = need.sum() - 1
        while len(ranges) < min(_MOST_COLUMNS, len(discrete)):
            best = max(
                _best_range(c, visited[inside, c], need[inside], logged[logged_inside, c], len(logged), exact)
                for c, exact in discrete.items()
                if c not in ranges
            )
            if ranges and best.gain < gain + _SMALLEST_GAIN:
                break
            ranges[best.column], gain = best, best.gain
            inside &= _within(visited, best)
            logged_inside &= _within(logged, best)
        if gain < smallest_gain:
            break
        named = {names[c]: (each.low, each.high) for c, each in sorted(ranges.items())}
        regions.append(Region(named, float(need[inside].sum()), float(logged_inside.mean())))
        need = need * ~inside
        if need.sum() < _SMALLEST_SHARE:
            break
    return tuple(regions)


def _best_range(column: int, values: Array, need: Array, logged: Array, rows: int, exact: bool) -> _Range:
    """Return the best range of one column. With `exact`, as for a Discrete, it is a single value."""
    order = np.argsort(values)
    values, before = values[order], np.append(0, np.cumsum(need[order]))
    if exact:
        low = high = np.unique(values)
    else:
        edges = np.unique(values[np.searchsorted(before[1:], _LEVELS * before[-1])])
        low, high = (edges[index] for index in np.triu_indices(len(edges)))
    logged = np.sort(logged)
    needed = before[np.searchsorted(values, high, "right")] - before[np.searchsorted(values, low)]
    gains = needed - (np.searchsorted(logged, high, "right") - np.searchsorted(logged, low)) / rows
    best = np.argmax(gains)
    return _Range(float(gains[best]), column, float(low[best]), float(high[best]))


def _within(points: Array, limits: _Range) -> Array:
    return (limits.low <= points[:, limits.column]) & (points[:, limits.column] <= limits.high)
