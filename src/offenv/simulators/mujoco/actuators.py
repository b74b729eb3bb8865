"""What kind of actuator each is, and what it takes to hold a pose."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.mujoco.library import HINGE, SLIDE, Model, mujoco

_GAIN, _BIAS, _TRANSMISSION = mujoco.mjtGain, mujoco.mjtBias, mujoco.mjtTrn


@dataclass(frozen=True)
class Actuator:
    """An actuator with one force. Its gains are MuJoCo's own, which is to say before the gear."""

    index: int
    name: str
    control: int  # its place in `ctrl`
    joint: int | None  # the hinge or slide that it drives directly
    gear: float
    rotary: bool
    gain: float  # force for a unit of control; zero if that is not a constant
    stiffness: float
    damping: float
    is_motor: bool
    is_servo: bool  # of position if it has stiffness, otherwise of velocity
    force_limit: float | None
    full_force: float | None  # what a motor gives at the end of its control range


def actuators_of(model: Model) -> list[Actuator]:
    return [_actuator(model, index) for index in np.flatnonzero(model.actuator_outnum == 1).tolist()]


def holding(actuators: list[Actuator], model: Model, qpos: Array, ctrl: Array) -> Array:
    """`ctrl`, but with each position servo's target at its joint's position. Both are batches."""
    ctrl = ctrl.copy()
    for each in actuators:
        takes_speed = model.actuator_dyntype[each.index] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
        if each.is_servo and each.stiffness and each.joint is not None and not takes_speed:
            length = each.gear * qpos[:, model.jnt_qposadr[each.joint]]
            ctrl[:, each.control] = length * (each.stiffness / each.gain if each.gain else 1.0)
    return ctrl


def _actuator(model: Model, index: int) -> Actuator:
    target, control = int(model.actuator_trnid[index, 0]), int(model.actuator_ctrladr[index])
    on_joint = model.actuator_trntype[index] in (
        int(_TRANSMISSION.mjTRN_JOINT),
        int(_TRANSMISSION.mjTRN_JOINTINPARENT),
    )
    joint = target if on_joint and model.jnt_type[target] in (HINGE, SLIDE) else None
    gears = model.actuator_gear[model.actuator_outadr[index]]
    gain_type, bias_type = int(model.actuator_gaintype[index]), int(model.actuator_biastype[index])
    gain = float(model.actuator_gainprm[index, 0]) if gain_type == int(_GAIN.mjGAIN_FIXED) else 0.0
    affine = bias_type == int(_BIAS.mjBIAS_AFFINE)
    stiffness, damping = (0.0 - model.actuator_biasprm[index, 1:3]).tolist() if affine else (0.0, 0.0)
    has_gains = min(stiffness, damping) >= 0 and max(stiffness, damping) > 0
    is_motor = gain != 0 and bias_type == int(_BIAS.mjBIAS_NONE)
    bounded = is_motor and model.actuator_ctrllimited[control]
    limited = model.actuator_forcelimited[index]
    return Actuator(
        index,
        model.actuator(index).name or (joint is not None and model.joint(joint).name) or f"actuator_{index}",
        control,
        joint,
        gear=float(gears[0] if joint is not None else np.linalg.norm(gears)),
        rotary=bool(model.jnt_type[joint] == HINGE if joint is not None else not gears[:3].any()),
        gain=gain,
        stiffness=stiffness,
        damping=damping,
        is_motor=is_motor,
        is_servo=has_gains and (gain != 0 or gain_type == int(_GAIN.mjGAIN_PID)),
        force_limit=float(np.abs(model.actuator_forcerange[index]).max()) if limited else None,
        full_force=float(np.abs(gain * model.actuator_ctrlrange[control]).max()) if bounded else None,
    )
