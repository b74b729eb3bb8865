"""Vectors turned between a body's frame and the world's, by the orientation that is logged beside them."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array


@dataclass(frozen=True)
class FrameChange:
    """Which columns to turn. Each field holds columns of the observation.

    The orientation is the body's in the world: an angle, its cosine and sine, roll, pitch and yaw, or a
    quaternion as w, x, y, z. The first two turn pairs of columns, and the others triples.
    """

    orientation: tuple[int, ...]
    to_world: tuple[int, ...] = ()
    to_body: tuple[int, ...] = ()

    @property
    def dimensions(self) -> int:
        return 2 if len(self.orientation) <= 2 else 3

    def __call__(self, observations: Array) -> Array:
        turned, rotation = observations.astype(np.float64), _matrices(observations[:, self.orientation])
        for columns, matrices in ((self.to_world, rotation), (self.to_body, rotation.swapaxes(1, 2))):
            for vector in np.array(columns, int).reshape(-1, self.dimensions):
                turned[:, vector] = np.einsum("nij,nj->ni", matrices, observations[:, vector])
        return turned


def _matrices(orientation: Array) -> Array:
    """Return the rotations from the body's frame to the world's, as `(rows, 2, 2)` or `(rows, 3, 3)`."""
    match orientation.shape[1]:
        case 1:
            return _about(2, orientation[:, 0])[:, :2, :2]
        case 2:
            return _about(2, np.arctan2(orientation[:, 1], orientation[:, 0]))[:, :2, :2]
        case 3:
            roll, pitch, yaw = (_about(axis, orientation[:, axis]) for axis in range(3))
            return yaw @ pitch @ roll
        case _:
            unit = orientation / np.maximum(np.linalg.norm(orientation, axis=1, keepdims=True), 1e-300)
            cross = np.cross(np.eye(3), unit[:, None, 1:])  # the matrix of a cross product with (x, y, z)
            return np.eye(3) + 2 * (unit[:, :1, None] * cross + cross @ cross)


def _about(axis: int, angle: Array) -> Array:
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrices = np.tile(np.eye(3), (len(angle), 1, 1))
    matrices[:, first, first] = matrices[:, second, second] = np.cos(angle)
    matrices[:, second, first], matrices[:, first, second] = np.sin(angle), -np.sin(angle)
    return matrices
