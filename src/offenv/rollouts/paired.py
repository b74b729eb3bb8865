"""Returns alone, of episodes that share their starts and random numbers with another run's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.protocols import BatchedSimulator, Policy

# Given the numbers of some episodes and a generator, it returns their state and first observations.
Begin = Callable[[Array, np.random.Generator], tuple[Any, Array]]


def paired_returns(
    policy: Policy,
    sim: BatchedSimulator,
    objective: Objective,
    episodes: int,
    begin: Begin,
    rng: np.random.Generator,
) -> Array:
    """Return the policy's returns, `(episodes,)`. A copy that diverges ends there."""
    returns = np.zeros(episodes)
    for batch in np.array_split(np.arange(episodes), math.ceil(episodes / sim.max_batch)):
        for_starts, for_simulator, for_policy = rng.spawn(3)
        state, first = begin(batch, for_starts)
        observation, memory, alive = first.copy(), policy.reset(len(batch)), np.ones(len(batch), bool)
        for time in range(objective.steps):
            memory, action = policy.act(memory, observation, for_policy)
            state, reached, reward, terminated = sim.step(state, action, for_simulator, alive)
            returns[batch[alive]] += objective.gamma**time * np.nan_to_num(reward[alive])
            if not (alive := alive & ~terminated).any():
                break
            observation[alive] = reached[alive]
        del state
    return returns
