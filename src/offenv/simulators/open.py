"""From whatever the user passed as a simulator to a checked one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import cycle
from os import PathLike, fspath
from typing import Any, TypeGuard

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from offenv.core.errors import InputError
from offenv.core.parameters import Parameter
from offenv.core.parts import Parts
from offenv.simulators.camera import CheckedCamera
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.dicts import FlatBatch, FlatEnvironment, parts_of
from offenv.simulators.factory import call_factory, make_by_id
from offenv.simulators.fixed_batch import checked_batch
from offenv.simulators.gym.camera import EnvironmentCamera
from offenv.simulators.gym.open import open_environments
from offenv.simulators.gym.vector import VectorBatch
from offenv.simulators.keywords import Keywords, KeywordSimulator, named_arguments
from offenv.simulators.members import member
from offenv.simulators.mujoco.simulator import MujocoSimulator
from offenv.simulators.parameters import as_parameter, by_name, names_and_groups
from offenv.simulators.recorded import RecordedSimulator
from offenv.simulators.sync_check.check import check_sync

_KINDS = (
    "a Gymnasium id, a function that makes a Gymnasium environment, or a batched object with "
    "observation_space, action_space, reset(n, rng) and step(state, action, rng)"
)


def open_simulator(source: Any, parameters: Mapping[str, Any] | None = None) -> CheckedSimulator:
    """`source` is a Gymnasium id, a function or class that makes a simulator, or a batched simulator.

    `parameters` says what is free, in place of the simulator's own `free_parameters`. Each name is one of
    those, a group of them, or a keyword argument of the function or of `gymnasium.make`.
    """
    _refuse_scene(source)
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
    if parameters is None:
        return _open(source, {})
    chosen = by_name(parameters, "`parameters`")
    sim = _open_with_keywords(source, chosen) if _is_factory(source) else _open(source, {})
    sim.free_only(chosen)
    return sim


def _refuse_scene(source: Any) -> None:
    """Isaac Lab's environments are a `gymnasium.Env` by class, but each holds a whole batch."""
    if isinstance(source, gymnasium.Env) and hasattr(source.unwrapped, "single_action_space"):
        raise InputError(
            "The simulator is one environment that holds many copies, as Isaac Lab's do. Wrap it in a "
            "batched simulator with `fixed_batch`; docs/training-simulators.md has a recipe."
        )


def _is_factory(source: Any) -> TypeGuard[Callable[..., Any]]:
    return isinstance(source, type) or (callable(source) and not hasattr(source, "step"))


def _open_with_keywords(factory: Callable[..., Any], chosen: Mapping[str, Any]) -> CheckedSimulator:
    """A name is a keyword if the factory names it, or takes any keyword and its simulator lacks the name."""

    def ranges(names: Iterable[str]) -> dict[str, Parameter]:
        return {name: as_parameter(name, chosen[name], "`parameters`") for name in names}

    named, takes_any = named_arguments(factory)
    free = ranges(name for name in chosen if name in named)
    sim = _open(factory, free)
    declared = names_and_groups(sim.free_parameters)
    if takes_any and (others := [name for name in chosen if name not in declared]):
        return _open(factory, free | ranges(others))
    return sim


def _open(source: Any, free: Mapping[str, Parameter]) -> CheckedSimulator:
    """`free` has keyword arguments of the source, which is then a factory."""
    make, keywords = None, Keywords(source, free) if free else None
    if _is_factory(source):
        make = partial(call_factory, source) if keywords is None else keywords.maker(keywords.nominal)
        source = make()
        _refuse_scene(source)
    if keywords is not None and isinstance(source, VectorEnv):
        raise InputError(
            "`parameters` cannot free the arguments of a function that makes a vector environment. "
            "Pass a function that makes one environment."
        )
    if isinstance(source, SyncVectorEnv | AsyncVectorEnv):
        # Its own copies are of no use, since they reset themselves; but it knows how to make more.
        makers = cycle(source.env_fns)
        make = partial(call_factory, lambda: next(makers)())
        source = make()
    elif isinstance(source, VectorEnv):
        source = VectorBatch(source)

    parts = parts_of(member(source, "observation_space"))
    if make is not None and isinstance(source, gymnasium.Env):
        sim = _open_environments(source, make, parts, keywords)
    else:
        sim = _open_batched(source, parts)
        if keywords is not None:
            varied = KeywordSimulator(sim, keywords, partial(_batched_like, parts))
            sim = CheckedSimulator(varied, takes_active=True)
    sim.render = _render_of(source, make, parts, sim)
    sim.spec = replace(sim.spec, parts=parts, camera=None if sim.render is None else CheckedCamera(sim))
    return sim


def _render_of(
    source: Any, make: Callable[[], Any] | None, parts: Parts | None, sim: CheckedSimulator
) -> Callable[[Any], Any] | None:
    """A function from flat observations to images, if the simulator can render."""
    if make is not None and isinstance(source, gymnasium.Env):
        # The camera needs an environment to itself, which it can set to any observation.
        if not (source.render_mode == "rgb_array" and sim.can_sync and sim.max_batch > 1):
            return None
        return EnvironmentCamera(make if parts is None else partial(_flat, make, parts))
    render = member(source, "render")
    return render if render is None or parts is None else lambda observation: render(parts.split(observation))


def _open_environments(
    first: gymnasium.Env, make: Callable[[], Any], parts: Parts | None, keywords: Keywords | None
) -> CheckedSimulator:
    if parts is None:
        return open_environments(first, make, keywords)
    if keywords is not None:
        keywords = replace(keywords, factory=partial(_flat, keywords.factory, parts))
    return open_environments(FlatEnvironment(first, parts), partial(_flat, make, parts), keywords)


def _flat(make: Callable[..., Any], parts: Parts, /, **keywords: float) -> FlatEnvironment:
    return FlatEnvironment(make(**keywords), parts)


def _batched_like(parts: Parts | None, make: Callable[[], Any]) -> CheckedSimulator:
    return checked_batch(make() if parts is None else FlatBatch(make(), parts))


def _open_batched(simulator: Any, parts: Parts | None) -> CheckedSimulator:
    missing = [name for name in ("reset", "step") if not callable(getattr(simulator, name, None))]
    if missing:
        raise InputError(
            f"The simulator is a {type(simulator).__name__}, which has no {' or '.join(missing)} method. "
            f"It must be {_KINDS}."
        )
    skips_inactive = getattr(simulator.step, "__func__", None) is MujocoSimulator.step
    sim = checked_batch(
        simulator if parts is None else FlatBatch(simulator, parts), takes_active=skips_inactive
    )
    if sim.show_state is None and not isinstance(simulator, VectorBatch):
        sim.show_state = _as_it_is
    if sim.can_sync:
        check_sync(sim)
    return sim


def _as_it_is(state: Any) -> Any:
    return state
