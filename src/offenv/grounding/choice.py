"""The user's choice of free parameters: where it can be honoured, and how a saved grounding keeps it."""

from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Discrete

from offenv.core.errors import InputError
from offenv.core.parameters import Parameter
from offenv.core.protocols import BatchedSimulator
from offenv.core.words import listed
from offenv.simulators.parameters import as_parameter
from offenv.storage.archive import stored

Choice = Mapping[str, Any] | None  # the option `parameters`
StoredChoice = tuple[tuple[str, Parameter | None], ...] | None

stored("range", "nominal", "low", "high", "unit", "group")(Parameter)


def require_fittable(sim: BatchedSimulator, chosen: Choice) -> None:
    """Refuse a choice that grounding would ignore."""
    if chosen and isinstance(sim.spec.observation_space, Discrete):
        raise InputError(
            "Parameters are fitted only to Box observations, and this simulator's are Discrete. Leave "
            "`parameters` out: its transitions are corrected directly."
        )


def as_stored(chosen: Choice) -> StoredChoice:
    if chosen is None:
        return None
    return tuple(
        (name, None if given is None else as_parameter(name, given, "`parameters`"))
        for name, given in chosen.items()
    )


def in_words(chosen: StoredChoice) -> str:
    if chosen is None:
        return "the parameters that the simulator declares"
    ranges = [
        name if given is None else f"{name} = ({given.nominal:g}, {given.low:g}, {given.high:g})"
        for name, given in chosen
    ]
    return listed(ranges or ["no free parameter"])
