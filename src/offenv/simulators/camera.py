"""A simulator's `render` member, behind checks."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from offenv.core.arrays import Array, from_device
from offenv.core.camera import Images
from offenv.core.errors import InputError, users_code
from offenv.simulators.checked import CheckedSimulator

_WANTED = "uint8 images of shape (n, height, width, channels), or a dict of those by camera"


class CheckedCamera:
    """Nothing is called until a policy asks for images, since `render` may mean something else."""

    def __init__(self, sim: CheckedSimulator) -> None:
        assert sim.render is not None
        self._render, self._simulator = sim.render, sim

    def render(self, observation: Array) -> Images:
        with users_code("The simulator's render", f"It is called as render(obs), and returns {_WANTED}."):
            images = self._render(observation.copy())
        if not isinstance(images, Mapping):
            return _checked(images, len(observation))
        if not images:
            raise InputError(f"The simulator's render returned an empty dict. It must return {_WANTED}.")
        return {str(name): _checked(each, len(observation)) for name, each in images.items()}

    @cached_property
    def example(self) -> Images:
        return self.render(self._simulator.reset(1, np.random.default_rng(0))[1])

    def __getstate__(self) -> dict[str, Any]:
        """A fit may hold the spec, and so the camera. A worker has its own, from the simulator it opens."""
        return {}


def _checked(value: Any, n: int) -> Array:
    try:
        images = np.array(from_device(value), order="C")  # a copy, since a renderer may reuse its buffer
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The simulator's render returned a {type(value).__name__} that is no array ({error}). "
            f"It must return {_WANTED}."
        ) from error
    if images.dtype != np.uint8 or images.ndim != 4 or len(images) != n or images.shape[3] not in (1, 3, 4):
        raise InputError(
            f"The simulator's render returned {images.dtype} of shape {images.shape} for {n} observation(s). "
            f"It must return {_WANTED}."
        )
    return images
