"""Turns what a simulator's methods return into arrays of our own, or says what is wrong with it."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array, from_device
from offenv.core.errors import InputError
from offenv.core.spec import EnvSpec


def unpack(result: Any, method: str, parts: tuple[str, ...]) -> Any:
    if isinstance(result, tuple | list) and len(result) == len(parts):
        return result
    got = f"{len(result)} values" if isinstance(result, tuple) else f"a {type(result).__name__}"
    raise InputError(f"The simulator's {method} returned {got}; it must return ({', '.join(parts)}).")


class Outputs:
    """One call's results as float64 copies, with `sound` false on rows that hold an impossible value."""

    def __init__(self, spec: EnvSpec, method: str, n: int) -> None:
        self._spec, self._method, self._n = spec, method, n
        self._suspects: list[tuple[str, Array, Array, str]] = []
        self.sound = np.ones(n, dtype=bool)

    def observation(self, value: Any) -> Array:
        space = self._spec.observation_space
        if isinstance(space, Box):
            array = self._array(value, "observation", (self._n, space.shape[0]))
            return self._require("observation", array, np.isfinite(array), "finite")
        array = self._array(value, "observation", (self._n,))
        first, last = int(space.start), int(space.start + space.n - 1)
        valid = (array >= first) & (array <= last) & (array == np.floor(array))
        return self._require("observation", array, valid, f"a whole number from {first} to {last}")

    def reward(self, value: Any) -> Array:
        array = self._array(value, "reward", (self._n,))
        return self._require("reward", array, np.isfinite(array), "finite")

    def terminated(self, value: Any) -> Array:
        if isinstance(value, np.ndarray) and value.dtype == bool and value.shape == (self._n,):
            return value.copy()
        array = self._array(value, "terminated", (self._n,))
        return self._require("terminated", array, (array == 0) | (array == 1), "true or false") != 0

    def require_sound(self, excused: Array | None = None) -> None:
        """Raise for the first impossible value outside the rows that are `excused`."""
        for what, array, valid, requirement in self._suspects:
            wrong = ~valid.reshape(self._n, -1)
            if excused is not None:
                wrong[excused] = False
            if wrong.any():
                copy, column = np.argwhere(wrong)[0]
                value = array.reshape(self._n, -1)[copy, column]
                if array.ndim == 2:
                    what += f" column {column} ({self._spec.observation_names[column]})"
                advice = " If it diverges, use a smaller time step, or terminate the copy before it does."
                raise InputError(
                    f"The simulator's {self._method} returned {'NaN' if np.isnan(value) else f'{value:g}'} "
                    f"as {what} of copy {copy}; it must be {requirement}."
                    + (advice if self._method == "step" and not np.isfinite(value) else "")
                )

    def _require(self, what: str, array: Array, valid: Array, requirement: str) -> Array:
        if not valid.all():
            self._suspects.append((what, array, valid, requirement))
            self.sound &= valid.reshape(self._n, -1).all(axis=1)
        return array

    def _array(self, value: Any, what: str, shape: tuple[int, ...]) -> Array:
        try:
            array = np.asarray(from_device(value)).astype(np.float64, order="C")
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"The simulator's {self._method} returned a {type(value).__name__} as {what}, which is not "
                f"an array of numbers ({error}). Return an array or a tensor of shape {shape}."
            ) from error
        if array.shape == shape:
            return array
        if {array.shape, shape} == {(self._n,), (self._n, 1)}:
            return array.reshape(shape)
        ending = ", to match observation_space." if what == "observation" else "."
        if self._method == "reset" and array.ndim == len(shape) and array.shape[1:] == shape[1:]:
            ending += f" If it always runs {len(array)} copies, give it fixed_batch = {len(array)}."
        raise InputError(
            f"The simulator's {self._method} returned {what} of shape {array.shape} for {self._n} copies; "
            f"it must have shape {shape}, with one row a copy{ending}"
        )
