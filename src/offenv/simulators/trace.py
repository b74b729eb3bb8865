"""What a simulator does with one seed, by which to know a copy of it in another process."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.simulators.random_actions import random_actions

_STEPS = 4


def trace(sim: BatchedSimulator, policy: Policy | None = None) -> Array:
    """Without a policy, the actions are random."""
    rng = np.random.default_rng(0)
    state, observation = sim.reset(1, rng)
    memory, seen = policy and policy.reset(1), [observation]
    for _ in range(_STEPS):
        if policy is None:
            action = random_actions(sim.spec.action_space, 1, rng)
        else:
            memory, action = policy.act(memory, observation, rng)
        state, observation, reward, terminated = sim.step(state, action, rng, np.ones(1, bool))
        seen += [action, observation, reward, terminated]
        if terminated[0]:
            break
    return np.concatenate([each.ravel() for each in seen], dtype=np.float64)
