"""Metrics alone, of episodes that share their starts and random numbers with another run's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.metrics import RETURN
from offenv.core.objective import Objective
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.rollouts.metrics import RETURN_ALONE, Metrics, StepBatch, Tally

# Given the numbers of some episodes and a generator, it returns their state and first observations.
Begin = Callable[[Array, np.random.Generator], tuple[Any, Array]]


def paired_metrics(
    policy: Policy,
    sim: BatchedSimulator,
    objective: Objective,
    episodes: int,
    begin: Begin,
    rng: np.random.Generator,
    metrics: Metrics,
) -> dict[str, Array]:
    """Return each metric, `(episodes,)`. A copy that diverges ends there."""
    tallies = []
    for batch in np.array_split(np.arange(episodes), math.ceil(episodes / sim.max_batch)):
        for_starts, for_simulator, for_policy = rng.spawn(3)
        state, first = begin(batch, for_starts)
        observation, memory, alive = first.copy(), policy.reset(len(batch)), np.ones(len(batch), bool)
        tallies.append(tally := Tally(metrics, len(batch), objective.gamma, sim))
        for time in range(objective.steps):
            memory, action = policy.act(memory, observation, for_policy)
            state, reached, reward, terminated = sim.step(state, action, for_simulator, alive)
            reward = np.where(np.isnan(reward), 0, reward)
            tally.add(time, alive, StepBatch(observation, action, reward, reached, terminated), state)
            if not (alive := alive & ~terminated).any():
                break
            observation[alive] = reached[alive]
        del state
    return {name: np.concatenate([each.totals[name] for each in tallies]) for name in metrics}


def paired_returns(
    policy: Policy,
    sim: BatchedSimulator,
    objective: Objective,
    episodes: int,
    begin: Begin,
    rng: np.random.Generator,
) -> Array:
    """Return the policy's returns, `(episodes,)`."""
    return paired_metrics(policy, sim, objective, episodes, begin, rng, RETURN_ALONE)[RETURN]
