"""Names for the entries of a MuJoCo model's `qpos` and `qvel`."""

from typing import Any

# By the value of `mjtJoint`: a free joint and a ball joint. Slides and hinges have one entry each.
_SUFFIXES = {
    0: (".x .y .z .qw .qx .qy .qz", ".vx .vy .vz .wx .wy .wz"),
    1: (".qw .qx .qy .qz", ".wx .wy .wz"),
}


def joint_names(model: Any) -> tuple[list[str], list[str]]:
    """Return a name for each position, and one for each velocity."""
    positions, velocities = [], []
    for index in range(model.njnt):
        joint = model.joint(index).name or f"joint_{index}"
        of_positions, of_velocities = _SUFFIXES.get(int(model.jnt_type[index]), ("", "_dot"))
        positions += [joint + suffix for suffix in of_positions.split(" ")]
        velocities += [joint + suffix for suffix in of_velocities.split(" ")]
    return positions, velocities
