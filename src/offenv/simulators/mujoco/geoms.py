"""How far down a geom reaches."""

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.mujoco.library import Model, mujoco

_GEOM = mujoco.mjtGeom


def lowest_points(model: Model, geoms: Array, centres: Array, frames: Array) -> Array:
    """The height of each geom's lowest point, given `geom_xpos` and `geom_xmat` of those geoms."""
    up, kind, size = frames[..., 6:], model.geom_type[geoms], model.geom_size[geoms]  # in the geom's frame
    if (kind == int(_GEOM.mjGEOM_SPHERE)).all():
        return centres[..., 2] - size[:, 0]
    along, across = np.abs(up[..., 2]) * size[:, 1], np.hypot(up[..., 0], up[..., 1]) * size[:, 0]
    depths = {
        _GEOM.mjGEOM_SPHERE: size[:, 0],
        _GEOM.mjGEOM_CAPSULE: along + size[:, 0],
        _GEOM.mjGEOM_CYLINDER: along + across,
        _GEOM.mjGEOM_ELLIPSOID: np.linalg.norm(up * size, axis=-1),
    }
    box = model.geom_aabb[geoms]  # exact for a box, and stands in for a mesh
    of_box = (np.abs(up) * box[:, 3:] - up * box[:, :3]).sum(axis=-1)
    return centres[..., 2] - np.select([kind == int(each) for each in depths], list(depths.values()), of_box)
