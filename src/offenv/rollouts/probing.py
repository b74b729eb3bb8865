"""Ask a simulator where it terminates, since logs of safe controllers may never show it."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions

_COPIES, _STEPS = 256, 200


def random_action_rollouts(
    sim: BatchedSimulator, logs: Transitions, budget: Budget, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Take logged actions at random. Return the observations reached, and whether each terminated."""
    n = int(np.clip(budget.random_actions / (_STEPS * budget.step_cost(sim)), 1, min(_COPIES, sim.max_batch)))
    state, _ = sim.reset(n, rng)
    alive, rows = np.ones(n, bool), rng.integers(len(logs), size=n)
    reached, ended = [], []
    for _ in range(_STEPS):
        rows = np.where(rng.random(n) < 0.3, rng.integers(len(logs), size=n), rows)
        state, observation, _, terminated = sim.step(state, logs.action[rows], rng, alive)
        reached.append(observation[alive])
        ended.append(terminated[alive])
        alive = alive & ~terminated
        if not alive.any():
            break
    return np.concatenate(reached), np.concatenate(ended)


def ends_next(sim: BatchedSimulator, observation: Array, action: Array, rng: np.random.Generator) -> Array:
    """Whether one more step from each observation terminates."""
    answers = [np.zeros(0, bool)]
    for first in range(0, len(action), sim.max_batch):
        rows = slice(first, first + sim.max_batch)
        n = len(action[rows])
        state = sim.sync(sim.reset(n, rng)[0], observation[rows])
        answers.append(sim.step(state, action[rows], rng, np.ones(n, bool)).terminated)
        del state
    return np.concatenate(answers)
