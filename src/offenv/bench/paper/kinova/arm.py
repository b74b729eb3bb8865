"""The arm's geometry and masses, as a URDF with no meshes.

The numbers are from Kinovarobotics/ros2_kortex (BSD-3-Clause, Kinova inc.), for the 7-joint arm with vision.
It is commanded in joint velocities. Its servos are modelled as a damping on each joint, and a torque of that
damping times the command; the arm's own weight is compensated, which leaves it as if in zero gravity.
"""

from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from scipy.spatial.transform import Rotation

from offenv.core.arrays import Array

JOINTS = tuple(f"joint_{number}" for number in range(1, 8))
HOME = np.radians([0, 15, 180, -130, 0, 55, 90])
SPEED_LIMIT = np.repeat([1.3963, 1.2218], [4, 3])
SERVO_GAIN = np.repeat([25.0, 7.0], [4, 3])  # N m s: at the speed limit, just under the torque limit
FLANGE = np.array([0, 0, -0.061525])  # in the last link's frame
DT, SUBSTEPS = 0.05, 10

_RANGES = (None, 2.24, None, 2.57, None, 2.09, None)
_ROLLS = np.pi * np.array([1, 0.5, -0.5, 0.5, -0.5, 0.5, -0.5])
_ORIGINS = np.array(
    [
        [0, 0, 0.15643],
        [0, 0.005375, -0.12838],
        [0, -0.21038, -0.006375],
        [0, 0.006375, -0.21038],
        [0, -0.20843, -0.006375],
        [0, 0.00017505, -0.10593],
        [0, -0.10593, -0.00017505],
    ]
)
# Mass, centre of mass, then ixx iyy izz ixy ixz iyz, from the base outward.
_LINKS = (
    (1.697, (-0.000648, -0.000166, 0.084487), (0.004622, 0.004495, 0.002079, 9e-06, 6e-05, 9e-06)),
    (1.3773, (-2.3e-05, -0.010364, -0.07336), (0.00457, 0.004831, 0.001409, 1e-06, 2e-06, 0.000448)),
    (1.1636, (-4.4e-05, -0.09958, -0.013278), (0.011088, 0.001072, 0.011255, 5e-06, 0, -0.000691)),
    (1.1636, (-4.4e-05, -0.006641, -0.117892), (0.010932, 0.011127, 0.001043, 0, -7e-06, 0.000606)),
    (0.9302, (-1.8e-05, -0.075478, -0.015006), (0.008147, 0.000631, 0.008316, -1e-06, 0, -0.0005)),
    (0.6781, (1e-06, -0.009432, -0.063883), (0.001596, 0.001607, 0.000399, 0, 0, 0.000256)),
    (0.6781, (1e-06, -0.045483, -0.00965), (0.001641, 0.00041, 0.001641, 0, 0, -0.000278)),
    (0.5, (0.000281, 0.011402, -0.029798), (0.000587, 0.000369, 0.000609, 3e-06, 3e-06, -0.000118)),
)
_TURNS = Rotation.from_euler("x", _ROLLS[:, None]).as_matrix()


def hand(angles: Array) -> Array:
    """Where the end effector is, `(n, 3)` in metres."""
    point = np.tile(FLANGE, (len(angles), 1))
    for angle, turn, origin in zip(angles.T[::-1], _TURNS[::-1], _ORIGINS[::-1], strict=True):
        (x, y, z), cos, sin = point.T, np.cos(angle), np.sin(angle)
        point = np.column_stack([cos * x - sin * y, sin * x + cos * y, z]) @ turn.T + origin
    return point


def urdf() -> str:
    robot = Element("robot", name="gen3")
    SubElement(robot, "link", name="world")
    for number, (mass, centre, inertia) in enumerate(_LINKS):
        inertial = SubElement(SubElement(robot, "link", name=f"link_{number}"), "inertial")
        SubElement(inertial, "origin", xyz=_spaced(centre))
        SubElement(inertial, "mass", value=str(mass))
        names = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
        SubElement(inertial, "inertia", dict(zip(names, map(str, inertia), strict=True)))
    _joint(robot, "mount", "fixed", "world", "link_0")
    for index, (name, reach) in enumerate(zip(JOINTS, _RANGES, strict=True)):
        joint = _joint(
            robot, name, "revolute" if reach else "continuous", f"link_{index}", f"link_{index + 1}"
        )
        SubElement(joint, "origin", xyz=_spaced(_ORIGINS[index]), rpy=f"{_ROLLS[index]} 0 0")
        SubElement(joint, "axis", xyz="0 0 1")
        SubElement(joint, "dynamics", damping=str(SERVO_GAIN[index]))
        if reach:
            SubElement(joint, "limit", lower=str(-reach), upper=str(reach), effort="39", velocity="100")
    return tostring(robot, encoding="unicode")


def _joint(robot: Element, name: str, kind: str, parent: str, child: str) -> Element:
    joint = SubElement(robot, "joint", name=name, type=kind)
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    return joint


def _spaced(numbers: Any) -> str:
    return " ".join(map(str, numbers))
