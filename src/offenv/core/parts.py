"""Dict observations, which offenv keeps as one flat row."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from offenv.core.arrays import Array, from_device
from offenv.core.errors import InputError


def leaves(tree: Any, prefix: str = "") -> dict[str, Any]:
    """What nested mappings hold, by path."""
    if not isinstance(tree, Mapping | Dict):
        return {prefix.rstrip("/"): tree}
    return {name: leaf for key in tree for name, leaf in leaves(tree[key], f"{prefix}{key}/").items()}


def part_names(key: str, width: int) -> list[str]:
    return [key] if width == 1 else [f"{key}_{index}" for index in range(width)]


class Parts:
    """In the space's own order, as Gymnasium flattens it. Arrays may be one observation or a batch."""

    def __init__(self, space: Dict) -> None:
        self._boxes: dict[str, Box] = leaves(space)
        for key, box in self._boxes.items():
            if not isinstance(box, Box):
                raise InputError(
                    f"The simulator's observation {key!r} is a {type(box).__name__}. Make it a Box."
                )
        self._tree, self.keys, boxes = space, tuple(self._boxes), self._boxes.values()
        low, high = (np.concatenate([getattr(box, end).ravel() for box in boxes]) for end in ("low", "high"))
        self.space = Box(low.astype(float), high.astype(float), dtype=np.float64)
        self._widths = [math.prod(box.shape) for box in boxes]
        self.names = [
            name for key, n in zip(self._boxes, self._widths, strict=True) for name in part_names(key, n)
        ]

    def join(self, observation: Mapping[str, Any], batch: tuple[int, ...] = ()) -> Array:
        found = {key: from_device(part) for key, part in leaves(observation).items()}
        return np.concatenate([np.reshape(found[key], (*batch, -1)) for key in self._boxes], -1, dtype=float)

    def split(self, flat: Array) -> dict[str, Any]:
        pieces = iter(np.split(flat, np.cumsum(self._widths)[:-1], axis=-1))

        def build(space: Any) -> Any:
            if isinstance(space, Dict):
                return {key: build(space[key]) for key in space}
            return next(pieces).reshape((*flat.shape[:-1], *space.shape))

        return build(self._tree)
