"""How far a point is from the data, as a weight that fades from one to zero."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offenv.core.arrays import Array
from offenv.core.neighbours import nearest_distance
from offenv.learning.scaling import Scaling
from offenv.storage.archive import stored

_ANCHORS = 192  # more would follow the data more closely, and slow every corrected step
_SAMPLE = 8192
_THINNEST = 0.15  # in standard deviations: how thick a direction with no variation is taken to be
_SMALLEST_RADIUS = 0.5  # of a ball, in standard deviations


@stored("support", "scaling", "reach", "anchors", "radius", sphering="whitening")
@dataclass(frozen=True, eq=False)
class Support:
    """Two measures of the data's support: a wide ellipsoid, and balls around anchors chosen from the data."""

    scaling: Scaling
    whitening: Array
    reach: float
    anchors: Array
    radius: float

    @classmethod
    def of(cls, points: Array, rng: np.random.Generator) -> "Support":
        """Measure the support of some points, `(rows, columns)`."""
        scaling = Scaling.of(points)
        sample = scaling(points[rng.permutation(len(points))[:_SAMPLE]]).astype(np.float32)
        variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
        whitening = axes / np.sqrt(np.abs(variances) + _THINNEST**2)
        reach = max(np.quantile(np.linalg.norm(sample @ whitening, axis=1), 0.999), 3.0)
        # Each anchor is the point farthest from the earlier ones, so that thin outskirts get theirs too.
        anchors, distance = [], np.full(len(sample), np.inf)
        for _ in range(min(_ANCHORS, len(sample))):
            anchors.append(sample[np.argmax(distance)])
            offset = sample - anchors[-1]
            distance = np.minimum(distance, np.einsum("ij,ij->i", offset, offset))
        radius = max(np.sqrt(distance.max()), _SMALLEST_RADIUS)
        return cls(scaling, whitening, float(1.5 * reach), np.array(anchors), float(radius))

    def mahalanobis_weight(self, points: Array) -> Array:
        """Return 1 within 1.5 times the data's own Mahalanobis radius, and fade as a Gaussian beyond."""
        whitened = self.scaling(points) @ self.whitening
        return _fade(np.sqrt(np.einsum("ij,ij->i", whitened, whitened)), self.reach)

    def nearest_neighbour_weight(self, points: Array) -> Array:
        """Return 1 within `radius` of the nearest anchor, and fade as a Gaussian beyond."""
        scaled = np.clip(self.scaling(points), -1e6, 1e6).astype(np.float32)
        return _fade(nearest_distance(scaled, self.anchors), self.radius)


@dataclass(frozen=True, eq=False)
class Nearness:
    """Both weights of some points. Each is computed once, however many corrections fade by it."""

    support: Support
    points: Array

    @cached_property
    def mahalanobis(self) -> Array:
        return self.support.mahalanobis_weight(self.points)

    @cached_property
    def nearest_neighbour(self) -> Array:
        return self.support.nearest_neighbour_weight(self.points)


def _fade(distance: Array, edge: float) -> Array:
    return np.exp(-(np.clip(distance / edge - 1, 0, 8) ** 2))
