"""What a policy would have done at each step of the logs."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import Policy
from offenv.core.transitions import Transitions
from offenv.rollouts import lockstep

_LARGEST_BATCH = 4096


def next_actions(policy: Policy, logs: Transitions, rng: np.random.Generator) -> Array:
    """Draw the policy's action at each row's next observation. It is meaningless if the row terminated."""
    # The policy is never shown an observation in which the episode has already terminated.
    following = logs.next_observation.copy()
    following[logs.terminated] = logs.observation[logs.terminated]
    if not policy.has_memory:
        return first_actions(policy, following, rng)
    actions = np.empty_like(logs.action)
    for episodes in lockstep.batches(logs.lengths, _LARGEST_BATCH):
        memory, _ = policy.act(policy.reset(len(episodes)), logs.observation[logs.first_rows[episodes]], rng)
        for rows, running in lockstep.steps(logs, episodes):
            memory, action = policy.act(policy.remember(memory, logs.command[rows]), following[rows], rng)
            actions[rows[running]] = action[running]
    return actions


def first_actions(policy: Policy, observation: Array, rng: np.random.Generator) -> Array:
    """Draw the policy's action at each observation, as if an episode began there."""
    pieces = np.array_split(observation, -(-len(observation) // _LARGEST_BATCH))
    return np.concatenate([policy.act(policy.reset(len(piece)), piece, rng)[1] for piece in pieces])
