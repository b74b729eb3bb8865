"""Where episodes begin."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import Plant


def insist_on_sync(plant: Plant, purpose: str, otherwise: str = "") -> None:
    if not plant.can_sync:
        raise InputError(
            f"{purpose} needs a simulator that can be set to an observation, and this one cannot. Give it "
            f"sync(state, obs), or a Gymnasium environment set_observation(obs){otherwise}."
        )


def begin(plant: Plant, n: int, starts: Array | None, rng: np.random.Generator) -> tuple[Any, Array]:
    """Reset `n` copies; with `starts`, move them there, using each start about equally often."""
    state, observation = plant.reset(n, rng)
    if starts is None:
        return state, observation
    observation = starts[np.resize(rng.permutation(len(starts)), n)]
    return plant.sync(state, observation), observation
