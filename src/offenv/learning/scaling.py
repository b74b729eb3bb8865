"""Put columns on a common scale."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    mean: Array
    spread: Array

    @classmethod
    def of(cls, rows: Array) -> "Scaling":
        mean, spread = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
        # A constant column has only rounding for its spread, which must not be magnified.
        constant = spread <= 1e-7 * np.abs(mean) + 1e-12
        return cls(mean, np.where(constant, np.maximum(np.abs(mean), 1.0), spread))

    def __call__(self, rows: Array) -> Array:
        return (rows - self.mean.astype(rows.dtype)) / self.spread.astype(rows.dtype)
