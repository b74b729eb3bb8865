"""The names that `observe` takes, and where in a model each one's columns come from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.words import suggestion
from offenv.simulators.joint_names import joint_names
from offenv.simulators.mujoco.floating import Kind, Reading
from offenv.simulators.mujoco.library import FREE, HINGE, SLIDE, Model, mujoco
from offenv.simulators.mujoco.robot import Robot
from offenv.simulators.mujoco.rotations import inverse, product, rotate

COMMANDS = "commands"
_JOINT_SIGNALS = ("joint_positions", "joint_velocities")
_BASE_SIGNALS = {
    "base_linear_velocity": Kind.LOCAL_VELOCITY,
    "base_angular_velocity": Kind.LOCAL_SPIN,
    "gravity": Kind.GRAVITY,
    "base_height": Kind.HEIGHT,
    "base_position": Kind.POSITION,
    "base_orientation": Kind.ORIENTATION,
}
_SENSOR, _OBJECT = mujoco.mjtSensor, mujoco.mjtObj
_FRAME_SENSORS = {
    int(_SENSOR.mjSENS_VELOCIMETER): (Kind.LOCAL_VELOCITY, 0),
    int(_SENSOR.mjSENS_GYRO): (Kind.LOCAL_SPIN, 0),
    int(_SENSOR.mjSENS_FRAMEPOS): (Kind.POSITION, 0),
    int(_SENSOR.mjSENS_FRAMEQUAT): (Kind.ORIENTATION, 0),
    int(_SENSOR.mjSENS_FRAMEXAXIS): (Kind.AXIS, 0),
    int(_SENSOR.mjSENS_FRAMEYAXIS): (Kind.AXIS, 1),
    int(_SENSOR.mjSENS_FRAMEZAXIS): (Kind.AXIS, 2),
    int(_SENSOR.mjSENS_FRAMELINVEL): (Kind.WORLD_VELOCITY, 0),
    int(_SENSOR.mjSENS_FRAMEANGVEL): (Kind.WORLD_SPIN, 0),
}


@dataclass(frozen=True, eq=False)
class Signal:
    """Some columns of the observation. It has one source, or none if it is the commands or a function's."""

    name: str
    columns: Sequence[str]
    coordinates: Array | None = None  # places in `qpos` followed by `qvel`
    floating: tuple[int, Reading] | None = None  # a free joint, and what is read of its body
    sensor: int | None = None  # left to MuJoCo, and so read but never set
    cutoff: float = np.inf


def of_coordinates(model: Model, name: str, coordinates: Array) -> Signal:
    names = [each for group in joint_names(model) for each in group]
    return Signal(name, [names[at] for at in coordinates], coordinates=coordinates)


def of_commands(width: int) -> Signal:
    return Signal(COMMANDS, [f"command_{index}" for index in range(width)])


def named_signal(robot: Robot, name: str) -> Signal:
    """A sensor of the model's takes precedence over a signal with the same name."""
    model = robot.model
    sensors = [model.sensor(index).name for index in range(model.nsensor)]
    if name and name in sensors:
        return _of_sensor(robot, sensors.index(name))
    if name in _JOINT_SIGNALS:
        joints = np.isin(model.jnt_type, (HINGE, SLIDE))
        if not joints.any():
            raise InputError(f"observe has {name!r}, but the model has no hinges or slides. Leave it out.")
        places = model.jnt_qposadr if name == "joint_positions" else model.nq + model.jnt_dofadr
        return of_coordinates(model, name, places[joints])
    if name not in _BASE_SIGNALS:
        known = [*_BASE_SIGNALS, *_JOINT_SIGNALS, COMMANDS, *filter(None, sensors)]
        raise InputError(f"observe has {name!r}, which is no signal or sensor. {suggestion(name, known)}")
    joint = None if robot.carrier is None else _free_joint(model, robot.carrier)
    if joint is None:
        raise InputError(f"observe has {name!r}, but the robot has no free joint. Leave it out.")
    kind = _BASE_SIGNALS[name]
    width = {Kind.HEIGHT: 1, Kind.ORIENTATION: 4}.get(kind, 3)
    return Signal(name, _labels(name, width, kind is Kind.ORIENTATION), floating=(joint, Reading(kind)))


def _labels(name: str, width: int, is_quaternion: bool) -> list[str]:
    if width == 1:
        return [name]
    parts = ("qw", "qx", "qy", "qz") if is_quaternion else "xyz" if width == 3 else range(width)
    return [f"{name}.{part}" for part in parts]


def _free_joint(model: Model, body: int) -> int | None:
    """The free joint of the body, or of one to which it is welded."""
    joint = int(model.body_jntadr[model.body_weldid[body]])
    return joint if joint >= 0 and model.jnt_type[joint] == FREE else None


def _of_sensor(robot: Robot, sensor: int) -> Signal:
    model, types = robot.model, mujoco.mjtDataType
    name, kind, target = model.sensor(sensor).name, int(model.sensor_type[sensor]), model.sensor_objid[sensor]
    datatype = int(model.sensor_datatype[sensor])
    columns = _labels(name, int(model.sensor_dim[sensor]), datatype == int(types.mjDATATYPE_QUATERNION))
    cutoff = (datatype == int(types.mjDATATYPE_REAL) and float(model.sensor_cutoff[sensor])) or np.inf
    if model.sensor_history[sensor, 0] or model.sensor_refid[sensor] >= 0:  # it is delayed, or relative
        return Signal(name, columns, sensor=sensor)
    if kind == int(_SENSOR.mjSENS_JOINTPOS):
        return Signal(name, columns, coordinates=model.jnt_qposadr[[target]], cutoff=cutoff)
    if kind == int(_SENSOR.mjSENS_JOINTVEL):
        return Signal(name, columns, coordinates=model.nq + model.jnt_dofadr[[target]], cutoff=cutoff)
    if kind in _FRAME_SENSORS and (frame := _frame(robot, int(model.sensor_objtype[sensor]), target)):
        body, position, orientation = frame
        if (joint := _free_joint(model, body)) is not None:
            base = model.jnt_bodyid[joint]
            to_base = inverse(robot.start.xquat[base])
            offset, turn = rotate(to_base, position - robot.start.xpos[base]), product(to_base, orientation)
            reading = Reading(_FRAME_SENSORS[kind][0], offset, turn, _FRAME_SENSORS[kind][1])
            return Signal(name, columns, floating=(joint, reading), cutoff=cutoff)
    return Signal(name, columns, sensor=sensor)


def _frame(robot: Robot, kind: int, index: int) -> tuple[int, Array, Array] | None:
    """The body that an object is fixed to, and the object's position and orientation at the start."""
    model, start = robot.model, robot.start
    if kind == int(_OBJECT.mjOBJ_XBODY):
        return index, start.xpos[index], start.xquat[index]
    if kind == int(_OBJECT.mjOBJ_BODY):
        return index, start.xipos[index], product(start.xquat[index], model.body_iquat[index])
    for each, prefix in ((_OBJECT.mjOBJ_SITE, "site"), (_OBJECT.mjOBJ_GEOM, "geom")):
        if kind == int(each):
            body, turn = getattr(model, f"{prefix}_bodyid")[index], getattr(model, f"{prefix}_quat")[index]
            return body, getattr(start, f"{prefix}_xpos")[index], product(start.xquat[body], turn)
    return None
