"""From whatever the user passed as a simulator to a checked `Plant`."""

from functools import partial
from typing import Any

import gymnasium

from offenv.core.errors import InputError
from offenv.core.protocols import Plant
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.factory import call_factory, make_by_id
from offenv.simulators.gym.open import open_environments
from offenv.simulators.sync_check.check import check_sync

_KINDS = (
    "a Gymnasium id, a function that makes a Gymnasium environment, or a batched object with "
    "observation_space, action_space, reset(n, rng) and step(state, action, rng)"
)


def open_simulator(source: Any) -> Plant:
    """`source` is a Gymnasium id, a function or class that makes a simulator, or a batched simulator."""
    if isinstance(source, gymnasium.Env):
        spec = source.unwrapped.spec
        example = f"gymnasium.make({spec.id!r})" if spec else f"{type(source.unwrapped).__name__}(...)"
        raise InputError(
            "The simulator is one live Gymnasium environment, and offenv runs many at once. Pass a function "
            f"that makes one, with your wrappers and parameters: lambda: {example}"
        )
    if isinstance(source, str):
        source = partial(make_by_id, source)
    if isinstance(source, type) or (callable(source) and not hasattr(source, "step")):
        make = partial(call_factory, source)
        source = make()
        if isinstance(source, gymnasium.Env):
            return open_environments(source, make)
    return _open_batched(source)


def _open_batched(simulator: Any) -> Plant:
    if isinstance(simulator, gymnasium.vector.VectorEnv):
        raise InputError(
            "The simulator is a Gymnasium vector environment, whose copies reset themselves. Pass a function "
            "that makes a single environment; offenv makes the copies."
        )
    missing = [name for name in ("reset", "step") if not callable(getattr(simulator, name, None))]
    if missing:
        raise InputError(
            f"The simulator is a {type(simulator).__name__}, which has no {' or '.join(missing)} method. "
            f"It must be {_KINDS}."
        )
    plant = CheckedSimulator(simulator)
    if plant.can_sync:
        check_sync(plant)
    return plant
