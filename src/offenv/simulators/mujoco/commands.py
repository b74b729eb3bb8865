"""Commands that the policy sees, such as a walking speed. Each episode keeps the one it starts with."""

from collections.abc import Callable
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code

_FORMS = (
    "Give a (low, high) for each command, as in [(0, 1), (-0.5, 0.5)], "
    "or a function commands(n, rng) that returns shape (n, commands)."
)


class Commands:
    def __init__(self, given: Any) -> None:
        self._function: Callable[..., Any] | None = given if callable(given) else None
        if self._function is None:
            self._ranges = _ranges(given)
            self.width = len(self._ranges)
            return
        with users_code("The simulator's commands", _FORMS):
            sample = np.asarray(self._function(2, np.random.default_rng(0)), np.float64)
        if sample.ndim not in (1, 2) or len(sample) != 2:
            raise InputError(f"The simulator's commands returned shape {sample.shape} for n = 2. {_FORMS}")
        self.width = sample.size // 2

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        if self._function is None:
            return rng.uniform(self._ranges[:, 0], self._ranges[:, 1], (n, self.width))
        with users_code("The simulator's commands", _FORMS):
            drawn = np.array(self._function(n, rng), np.float64)
        if drawn.shape[:1] != (n,) or drawn.size != n * self.width:
            raise InputError(f"The simulator's commands returned shape {drawn.shape} for n = {n}. {_FORMS}")
        return drawn.reshape(n, self.width)


def _ranges(given: Any) -> Array:
    if given is None:
        return np.empty((0, 2))
    try:
        ranges = np.array(given, np.float64)
    except (TypeError, ValueError):
        ranges = np.empty(0)
    if not (ranges.shape[1:] == (2,) and np.isfinite(ranges).all() and (np.diff(ranges) >= 0).all()):
        raise InputError(f"commands is {given!r}. {_FORMS}")
    return ranges
