"""Put columns on a common scale."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.storage.archive import stored


@stored("scaling", "mean", spread="std")
@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardises columns to zero mean and unit variance."""

    mean: Array
    std: Array

    @classmethod
    def of(cls, rows: Array) -> "Scaling":
        mean, std = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
        # A constant column has only rounding for its std, which must not be magnified.
        constant = std <= 1e-7 * np.abs(mean) + 1e-12
        return cls(mean, np.where(constant, np.maximum(np.abs(mean), 1.0), std))

    def __call__(self, rows: Array) -> Array:
        return (rows - self.mean.astype(rows.dtype)) / self.std.astype(rows.dtype)
