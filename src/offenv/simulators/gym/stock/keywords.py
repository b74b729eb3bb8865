"""Classic-control equations whose constants differ from copy to copy, as a factory's keywords set them."""

from collections.abc import Callable, Mapping
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.gym.stock.batch import Equations
from offenv.simulators.keywords import Keywords


class VariedEquations:
    """A state is the equations' own, followed by the copy's constants."""

    def __init__(self, kind: Callable[[Any], Equations], keywords: Keywords, settings: Any) -> None:
        self._kind, self._keywords, self._settings = kind, keywords, vars(settings)
        self._names = [name for name, value in self._settings.items() if _is_number(value)]
        self._nominal = kind(settings)
        self.step_cost, self.free_parameters = self._nominal.step_cost, keywords.free

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[Array, Array]:
        if parameters is None:
            constants = np.tile([self._settings[name] for name in self._names], (n, 1))
        else:
            sets, which = self._keywords.distinct(parameters)
            envs = (self._keywords.maker(values)().unwrapped for values in sets)
            constants = np.array([[getattr(env, name) for name in self._names] for env in envs])[which]
        states, observation = self._nominal.reset(n, rng)
        return np.hstack([states, constants]), observation

    def step(self, states: Array, action: Array) -> tuple[Array, Array, Array, Array]:
        own, constants = np.hsplit(states, [-len(self._names)])
        settings = SimpleNamespace(**self._settings | dict(zip(self._names, constants.T, strict=True)))
        own, observation, reward, terminated = self._kind(settings).step(own, action)
        return np.hstack([own, constants]), observation, reward, terminated

    def placed(self, states: Array, observation: Array) -> Array:
        own, constants = np.hsplit(states, [-len(self._names)])
        return np.hstack([self._nominal.placed(own, observation), constants])


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
