"""From whatever the user passed as a simulator to a checked `BatchedSimulator`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from os import PathLike, fspath
from typing import Any

import gymnasium
from gymnasium.spaces import Dict
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from offenv.core.errors import InputError
from offenv.core.parts import Parts
from offenv.core.protocols import BatchedSimulator
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.dicts import FlatBatch, FlatEnvironment
from offenv.simulators.factory import call_factory, make_by_id
from offenv.simulators.gym.open import open_environments
from offenv.simulators.gym.vector import VectorBatch
from offenv.simulators.members import member
from offenv.simulators.recorded import RecordedSimulator
from offenv.simulators.sync_check.check import check_sync

_KINDS = (
    "a Gymnasium id, a function that makes a Gymnasium environment, or a batched object with "
    "observation_space, action_space, reset(n, rng) and step(state, action, rng)"
)


def open_simulator(source: Any) -> BatchedSimulator:
    """`source` is a Gymnasium id, a function or class that makes a simulator, or a batched simulator."""
    if isinstance(source, gymnasium.Env):
        spec = source.unwrapped.spec
        example = f"gymnasium.make({spec.id!r})" if spec else f"{type(source.unwrapped).__name__}(...)"
        raise InputError(
            "The simulator is one live Gymnasium environment, and offenv runs many at once. Pass a function "
            f"that makes one, with your wrappers and parameters: lambda: {example}"
        )
    if isinstance(source, RecordedSimulator):
        raise InputError("Files of rollouts cannot be corrected or run. Pass the simulator itself.")
    if isinstance(source, str | PathLike) and fspath(source).lower().endswith(".xml"):
        raise InputError(f"{source} is a model with no task. Pass offenv.MujocoSimulator(path, reward=...).")
    if isinstance(source, str):
        source = partial(make_by_id, source)
    make = None
    if isinstance(source, type) or (callable(source) and not hasattr(source, "step")):
        make = partial(call_factory, source)
        source = make()
    if isinstance(source, SyncVectorEnv | AsyncVectorEnv):
        # Its own copies are of no use, since they reset themselves; but it knows how to make more.
        makers = cycle(source.env_fns)
        make = partial(call_factory, lambda: next(makers)())
        source = make()
    elif isinstance(source, VectorEnv):
        source = VectorBatch(source)

    space = member(source, "observation_space")
    parts = Parts(space) if isinstance(space, Dict) else None
    if make is not None and isinstance(source, gymnasium.Env):
        sim = _open_environments(source, make, parts)
    else:
        sim = _open_batched(source, parts)
    sim.spec = replace(sim.spec, parts=parts)
    return sim


def _open_environments(
    first: gymnasium.Env, make: Callable[[], Any], parts: Parts | None
) -> CheckedSimulator:
    if parts is None:
        return open_environments(first, make)
    return open_environments(FlatEnvironment(first, parts), lambda: FlatEnvironment(make(), parts))


def _open_batched(simulator: Any, parts: Parts | None) -> CheckedSimulator:
    missing = [name for name in ("reset", "step") if not callable(getattr(simulator, name, None))]
    if missing:
        raise InputError(
            f"The simulator is a {type(simulator).__name__}, which has no {' or '.join(missing)} method. "
            f"It must be {_KINDS}."
        )
    sim = CheckedSimulator(simulator if parts is None else FlatBatch(simulator, parts))
    if sim.can_sync:
        check_sync(sim)
    return sim
