"""Where episodes begin."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator


def require_sync(sim: BatchedSimulator, purpose: str, otherwise: str = "") -> None:
    """Refuse a simulator that cannot sync. `purpose` and `otherwise` complete the message."""
    if not sim.can_sync:
        raise InputError(
            f"{purpose} needs a simulator that can be set to an observation, and this one cannot. Give it "
            f"sync(state, obs), or a Gymnasium environment set_observation(obs){otherwise}."
        )


def begin(sim: BatchedSimulator, n: int, starts: Array | None, rng: np.random.Generator) -> tuple[Any, Array]:
    """Reset `n` copies; with `starts`, move them there, using each start about equally often."""
    state, observation = sim.reset(n, rng)
    if starts is None:
        return state, observation
    observation = starts[np.resize(rng.permutation(len(starts)), n)]
    return sim.sync(state, observation), observation
