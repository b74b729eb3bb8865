"""The one nearest-neighbour search."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from offenv.core.arrays import Array

_DISTANCES_AT_ONCE = 100_000  # so that they stay in the cache


def nearest(points: Array, references: Array, k: int) -> Array:
    """Return the row numbers of each point's `k` nearest references, `(points, k)`, nearest first."""
    return np.reshape(KDTree(references).query(points, k)[1], (len(points), k))


def nearest_distance(
    points: Array, references: Array, excluded: Callable[[slice], Array] | None = None
) -> Array:
    """Return each point's Euclidean distance to its nearest reference.

    `excluded(rows)` marks pairs to leave out, `(rows, references)`. A tree cannot do that, and is slower than
    a matrix product for wide points or few references.
    """
    half_norms, size = np.sum(references**2, axis=1) / 2, max(_DISTANCES_AT_ONCE // len(references), 64)
    least = np.empty(len(points), points.dtype)
    for rows in (slice(first, first + size) for first in range(0, len(points), size)):
        halved = references @ points[rows].T
        np.subtract(half_norms[:, None], halved, out=halved)
        if excluded is not None:
            halved[excluded(rows).T] = np.inf
        least[rows] = halved.min(axis=0)
    return np.sqrt(np.maximum(2 * least + np.einsum("ij,ij->i", points, points), 0))
