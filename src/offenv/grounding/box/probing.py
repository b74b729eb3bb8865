"""Ask a simulator where it terminates, since logs of safe controllers may never show it."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import Plant
from offenv.core.transitions import Transitions

_COPIES, _STEPS, _BUDGET = 256, 200, 1e6


def wander(plant: Plant, logs: Transitions, rng: np.random.Generator) -> tuple[Array, Array]:
    """Observations reached under logged actions taken at random, and whether each terminated."""
    n = int(np.clip(_BUDGET / (_STEPS * plant.step_cost), 1, min(_COPIES, plant.max_batch)))
    state, _ = plant.reset(n, rng)
    alive, rows = np.ones(n, bool), rng.integers(len(logs), size=n)
    reached, ended = [], []
    for _ in range(_STEPS):
        rows = np.where(rng.random(n) < 0.3, rng.integers(len(logs), size=n), rows)
        state, observation, _, terminated = plant.step(state, logs.action[rows], rng, alive)
        reached.append(observation[alive])
        ended.append(terminated[alive])
        alive = alive & ~terminated
        if not alive.any():
            break
    return np.concatenate(reached), np.concatenate(ended)


def ends_next(plant: Plant, observation: Array, action: Array, rng: np.random.Generator) -> Array:
    """Whether one more step from each observation terminates."""
    answers = [np.zeros(0, bool)]
    for first in range(0, len(action), plant.max_batch):
        rows = slice(first, first + plant.max_batch)
        n = len(action[rows])
        state = plant.sync(plant.reset(n, rng)[0], observation[rows])
        answers.append(plant.step(state, action[rows], rng, np.ones(n, bool)).terminated)
        del state
    return np.concatenate(answers)
