"""Looks through the wrappers around an environment."""

import inspect
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import Autoreset, OrderEnforcing, PassiveEnvChecker, TimeLimit

from offenv.core.arrays import Array

_BOOKKEEPING = (Autoreset, OrderEnforcing, PassiveEnvChecker, TimeLimit)


def layers_of(env: gymnasium.Env) -> list[Any]:
    """The wrappers from the outside in, and last the environment itself."""
    layers: list[Any] = [env]
    while isinstance(layers[-1], gymnasium.Wrapper):
        layers.append(layers[-1].env)
    return layers


def is_bookkeeping(layer: Any) -> bool:
    return type(layer) in _BOOKKEEPING


def defines(layer: Any, name: str) -> bool:
    """Whether the member is this layer's own, rather than forwarded from one inside it."""
    return inspect.getattr_static(layer, name, None) is not None


def without_bookkeeping(layers: list[Any]) -> Any:
    """The outermost layer that matters, in a stack that no longer checks, truncates or resets itself.

    Layers under the user's wrappers stay in place, since those may read their attributes.
    """
    outermost = next(depth for depth, layer in enumerate(layers) if not is_bookkeeping(layer))
    for layer in reversed(layers[outermost:]):
        if type(layer) is TimeLimit:
            _never_truncate(layer)
        elif is_bookkeeping(layer):
            layer.step, layer.reset = layer.env.step, layer.env.reset
    return layers[outermost]


def _never_truncate(layer: Any) -> None:
    counting_step = layer.step

    def step(action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, _, info = counting_step(action)
        return observation, reward, terminated, False, info

    layer.step = step


class Tap:
    """Records what one layer passes outward: its latest observation, and how often it has stepped."""

    def __init__(self, layer: Any) -> None:
        self.observation: Any = None
        self.steps = 0
        self._step, self._reset = layer.step, layer.reset
        layer.step, layer.reset = self._tapped_step, self._tapped_reset

    def _tapped_step(self, action: Any) -> Any:
        self.steps += 1
        return self._record(self._step(action))

    def _tapped_reset(self, **kwargs: Any) -> Any:  # Gymnasium's checker looks for this very name
        return self._record(self._reset(**kwargs))

    def _record(self, result: Any) -> Any:
        seen = result[0]
        self.observation = seen.copy() if isinstance(seen, np.ndarray) else seen  # a wrapper may edit it
        return result


def same_observation(outer: Array, inner: Any) -> bool:
    """Equal, but for rounding to single precision."""
    try:
        inner = np.asarray(inner, dtype=np.float64)
    except (TypeError, ValueError):  # a Dict, say, that a wrapper flattens
        return False
    if inner.size != outer.size:
        return False
    inner = inner.reshape(outer.shape)
    return not (np.abs(outer - inner) > 1e-7 + 5e-7 * np.abs(inner)).any()
