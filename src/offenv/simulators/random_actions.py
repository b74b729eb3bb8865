"""Actions with which to try a simulator out."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import Space

_STANDS_FOR_UNBOUNDED = 1e5  # a range this wide is a way of writing "no limit"


def actions_at(space: Space, levels: Array) -> Array:
    """Maps levels in [0, 1), of shape `(..., *space.shape)`, from the lowest action to the highest."""
    if not isinstance(space, Box):
        return int(space.start) + (levels * int(space.n)).astype(np.int64)
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    wide = high / 2 - low / 2 > _STANDS_FOR_UNBOUNDED / 2
    centre = np.clip(0.0, low, high)
    low, high = (
        np.where(wide, np.maximum(low, centre - 1), low),
        np.where(wide, np.minimum(high, centre + 1), high),
    )
    return low + levels * (high - low)


def shape_of(space: Space) -> tuple[int, ...]:
    return space.shape or ()


def random_actions(space: Space, count: int, rng: np.random.Generator) -> Array:
    return actions_at(space, rng.random((count, *shape_of(space))))


def as_sample(space: Space, values: Array) -> Any:
    """One value or a batch, in the type that `space.contains` accepts."""
    if not isinstance(space, Box):
        return values.tolist()
    return (values if space.dtype is None or space.dtype.kind == "f" else np.rint(values)).astype(space.dtype)
