"""Simulators whose observations are a Dict, shown to the rest of offenv as flat ones."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.parts import Parts, leaves
from offenv.simulators.gym.wrappers import defines, is_bookkeeping, layers_of

_GOAL = "desired_goal"  # Gymnasium-Robotics' name


def parts_of(space: Any) -> Parts | None:
    """The layout of a Dict space, or None for any other."""
    if not isinstance(space, Dict):
        return None
    for key, box in leaves(space).items():
        if isinstance(box, Box) and len(box.shape) > 1 and (box.dtype == np.uint8 or len(box.shape) > 2):
            raise InputError(
                f"The simulator's observation {key!r} is an image. Observe a state estimate, and leave the "
                "image out, as gymnasium.wrappers.FilterObservation does. offenv.with_images then renders "
                "it for a policy that needs it."
            )
    return Parts(space)


def _exogenous(parts: Parts, declared: Any) -> list[int]:
    return [*(declared or ()), *(c for c, name in enumerate(parts.names) if name.startswith(_GOAL))]


class FlatEnvironment(gymnasium.ObservationWrapper):
    def __init__(self, env: gymnasium.Env, parts: Parts) -> None:
        super().__init__(env)
        self._parts, self.observation_space, self.observation_names = parts, parts.space, parts.names
        own = next(layer for layer in layers_of(env) if not is_bookkeeping(layer))
        self.angles, self.quaternions = getattr(own, "angles", ()), getattr(own, "quaternions", ())
        self.exogenous = sorted(set(_exogenous(parts, getattr(own, "exogenous", None))))
        for layer in layers_of(env):
            if defines(layer, "set_observation"):
                self.set_observation = lambda obs, layer=layer: layer.set_observation(parts.split(obs.copy()))
                break

    def observation(self, observation: Any) -> Array:
        return self._parts.join(observation)


class FlatBatch:
    """Its other members, such as `dt`, are the simulator's own."""

    def __init__(self, simulator: Any, parts: Parts) -> None:
        self._simulator, self._parts = simulator, parts
        self.observation_space, self.observation_names = parts.space, parts.names
        self.exogenous = sorted(set(_exogenous(parts, getattr(simulator, "exogenous", None))))
        sync: Callable[..., Any] | None = getattr(simulator, "sync", None)
        score: Callable[..., Any] | None = getattr(simulator, "score", None)
        self.sync = sync and (lambda state, obs: sync(state, parts.split(obs)))
        self.score = score and (
            lambda obs, action, after: score(parts.split(obs), action, parts.split(after))
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._simulator, name)

    def reset(self, n: int, rng: np.random.Generator, **parameters: Any) -> tuple[Any, Array]:
        state, observation = self._simulator.reset(n, rng, **parameters)
        return state, self._parts.join(observation, (n,))

    def step(self, state: Any, action: Array, rng: np.random.Generator) -> tuple[Any, ...]:
        state, observation, reward, terminated = self._simulator.step(state, action, rng)
        return state, self._parts.join(observation, (len(action),)), reward, terminated
