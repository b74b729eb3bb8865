"""How much of a return is at stake: the yardstick for whether an error is large."""

from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.transitions import Transitions
from offenv.rollouts.occupancy import Occupancy

_STEPS = 2000


class Earnings(NamedTuple):
    """What some episodes earned."""

    rewards: Array  # a sample of their steps', as discounting weighs them
    returns: Array
    terminate: bool

    @classmethod
    def of_rollouts(cls, occupancy: Occupancy, returns: Array) -> "Earnings":
        return cls(_sample(occupancy.reward, occupancy.weight), returns, bool(occupancy.terminated.any()))

    @classmethod
    def of_logs(cls, logs: Transitions, objective: Objective) -> "Earnings":
        weights = objective.gamma**logs.time * (logs.time < objective.steps)
        returns = logs.returns(objective.gamma, objective.steps)
        return cls(_sample(logs.reward, weights), returns, bool(logs.terminated.any()))


def return_scale(objective: Objective, *sources: Earnings) -> float:
    """Return the mean absolute deviation of a step's reward, over all sources, times an episode's steps.

    A constant added to the reward does not change that. Where episodes terminate, zero is a reward like any
    other, and the whole of a return is at stake.
    """
    rewards = np.concatenate([each.rewards for each in sources])
    scale = objective.mass * np.abs(rewards - np.median(rewards)).mean()
    if not any(each.terminate for each in sources):
        return float(scale)
    return float(max(np.abs(each.returns).mean() for each in sources))


def logged_level(logs: Transitions, objective: Objective) -> float:
    """Return the logs' mean return. Episodes that were only cut off are taken to go on as they began."""
    returns = logs.returns(objective.gamma, objective.steps).mean()
    if logs.terminated.any():
        return float(returns)
    steps = np.sum(objective.gamma**logs.time * (logs.time < objective.steps)) / logs.episodes
    return float(returns * (objective.mass / steps))


def _sample(values: Array, weights: Array) -> Array:
    """Return evenly spaced quantiles of weighted values."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return values[order][np.searchsorted(cumulative, (np.arange(_STEPS) + 0.5) / _STEPS * cumulative[-1])]
