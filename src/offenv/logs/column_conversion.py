"""A change of order, scale and offset, from logged columns to the simulator's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from offenv.core.arrays import Array


@dataclass(frozen=True)
class ColumnConversion:
    """The simulator's column `i` is `offset[i] + scale[i] * logged[order[i]]`."""

    order: tuple[int, ...]
    scale: tuple[float, ...]
    offset: tuple[float, ...]

    @classmethod
    def of(cls, order: ArrayLike, scale: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Self:
        """Make one from arrays, or from one scale or offset for all columns."""
        order = np.asarray(order, int)
        scale, offset = (np.zeros(len(order)) + np.asarray(each, float) for each in (scale, offset))
        return cls(tuple(order.tolist()), tuple(scale.tolist()), tuple(offset.tolist()))

    @classmethod
    def identity(cls, width: int) -> Self:
        return cls.of(np.arange(width))

    def __len__(self) -> int:
        return len(self.order)

    def __call__(self, logged: Array) -> Array:
        """Convert `(rows, width)`. With nothing to do, a Discrete's whole numbers pass as they are."""
        if self == self.identity(len(self)):
            return logged
        converted = logged.reshape(len(logged), -1)[:, self.order] * self.scale + self.offset
        return converted.reshape(logged.shape)

    @property
    def entries(self) -> list[tuple[int, float, float]]:
        """Each column's source, scale and offset."""
        return list(zip(self.order, self.scale, self.offset, strict=True))

    def moved(self, columns: Sequence[int], sources: Sequence[int]) -> Self:
        """Return the conversion that gives `columns` what this one gives `sources`."""
        taken = np.arange(len(self))
        taken[list(columns)] = sources
        return self.of(*(np.array(each)[taken] for each in (self.order, self.scale, self.offset)))

    def scaled(self, columns: Sequence[int], factor: ArrayLike) -> Self:
        """Return this conversion, followed by a factor on some columns."""
        factors = np.ones(len(self))
        factors[list(columns)] = factor
        scale = factors * self.scale
        undone = np.abs(np.abs(scale) - 1) < 1e-12  # a factor and its inverse do not quite cancel
        return self.of(self.order, np.where(undone, np.sign(scale), scale), factors * self.offset)

    def shifted(self, columns: Sequence[int], amount: ArrayLike) -> Self:
        """Return this conversion, followed by an offset to some columns."""
        offset = np.array(self.offset)
        offset[list(columns)] += amount
        return self.of(self.order, self.scale, offset)
