"""A policy's value function in a simulator, from the returns of its rollouts."""

from collections.abc import Callable

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.spec import EnvSpec
from offenv.learning import losses
from offenv.learning.folds import grouped_folds, training_weights
from offenv.learning.scaling import Scaling
from offenv.learning.training import train
from offenv.rollouts.occupancy import Occupancy

# From observations and their step numbers to the return still to come; zero at the horizon.
ValueFunction = Callable[[Array, Array], Array]

_TIME_BINS = 12
_MEMBERS, _FOLDS = 2, 5  # each network stops early on its own fifth of the episodes


def fit_value(
    spec: EnvSpec, occupancy: Occupancy, objective: Objective, rng: np.random.Generator
) -> ValueFunction:
    """Regress the rollouts' returns-to-go on the observation and the time, by a table or by networks."""
    horizon = np.inf if objective.horizon is None else objective.horizon

    def time_feature(time: Array) -> Array:
        """Zero while the horizon is too far off to matter, and one at the horizon."""
        return time / horizon if objective.gamma == 1 else objective.gamma ** np.maximum(horizon - time, 0)

    fit = _tabulated if isinstance(spec.observation_space, Discrete) else _regressed
    value = fit(spec, occupancy, time_feature(occupancy.time), rng)
    return lambda observation, time: value(observation, time_feature(time)) * (time < horizon)


def _tabulated(
    spec: EnvSpec, occupancy: Occupancy, time_feature: Array, rng: np.random.Generator
) -> ValueFunction:
    def period(time_feature: Array) -> Array:
        return np.minimum(np.sqrt(np.maximum(1 - time_feature, 0)) * _TIME_BINS, _TIME_BINS - 1).astype(int)

    periods, returns = period(time_feature), occupancy.return_to_go
    usual = (np.bincount(periods, returns, _TIME_BINS) + returns.mean()) / (
        np.bincount(periods, None, _TIME_BINS) + 1
    )
    states, state = np.unique(occupancy.observation, return_inverse=True)
    sums, visits = np.zeros((2, len(states), _TIME_BINS))
    np.add.at(sums, (state, periods), returns - usual[periods])
    np.add.at(visits, (state, periods), 1)
    # A state seldom seen in one period is taken to be as much better than usual as it is in the others.
    overall = sums.sum(axis=1, keepdims=True) / visits.sum(axis=1, keepdims=True)
    advantage = (sums + overall) / (visits + 1)

    def value(observation: Array, time_feature: Array) -> Array:
        place = np.minimum(np.searchsorted(states, observation), len(states) - 1)
        return usual[period(time_feature)] + advantage[place, period(time_feature)] * (
            states[place] == observation
        )

    return value


def _regressed(
    spec: EnvSpec, occupancy: Occupancy, time_feature: Array, rng: np.random.Generator
) -> ValueFunction:
    def points(observation: Array, time_feature: Array) -> Array:
        return np.column_stack([spec.encode_observation(observation), time_feature, time_feature**8])

    inputs, returns = points(occupancy.observation, time_feature), occupancy.return_to_go[:, None]
    scaling, size = Scaling.of(inputs), Scaling.of(returns)
    inputs = scaling(inputs)
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    weights = training_weights(grouped_folds(occupancy.episode, _FOLDS), _MEMBERS)
    networks = train(losses.squared, inputs, size(returns), weights, rng, steps=800, label="Learning values")

    def value(observation: Array, time_feature: Array) -> Array:
        scaled = networks.predict_mean(np.clip(scaling(points(observation, time_feature)), low, high))
        return np.clip(scaled * size.std + size.mean, returns.min(), returns.max())[:, 0]

    return value
