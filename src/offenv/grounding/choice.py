"""The user's choice of free parameters: where it can be honoured."""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Discrete

from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator

Choice = Mapping[str, Any] | None  # the option `parameters`


def require_fittable(sim: BatchedSimulator, chosen: Choice) -> None:
    """Refuse a choice that grounding would ignore."""
    if chosen and isinstance(sim.spec.observation_space, Discrete):
        raise InputError(
            "Parameters are fitted only to Box observations, and this simulator's are Discrete. Leave "
            "`parameters` out: its transitions are corrected directly."
        )
