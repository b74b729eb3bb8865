"""What a simulator does with one seed, by which to know a copy of it in another process."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import Actor, Plant
from offenv.simulators.random_actions import random_actions

_STEPS = 4


def trace(plant: Plant, actor: Actor | None = None) -> Array:
    """Without a policy, the actions are random."""
    rng = np.random.default_rng(0)
    state, observation = plant.reset(1, rng)
    memory, seen = actor and actor.reset(1), [observation]
    for _ in range(_STEPS):
        if actor is None:
            action = random_actions(plant.layout.action_space, 1, rng)
        else:
            memory, action = actor.act(memory, observation, rng)
        state, observation, reward, terminated = plant.step(state, action, rng, np.ones(1, bool))
        seen += [action, observation, reward, terminated]
        if terminated[0]:
            break
    return np.concatenate([each.ravel() for each in seen], dtype=np.float64)
