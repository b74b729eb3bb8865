"""A model's free parameters, with ranges from its own scales, and the model fields that each one moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.parameters import Parameter
from offenv.simulators.mujoco.actuators import Actuator
from offenv.simulators.mujoco.geoms import lowest_points
from offenv.simulators.mujoco.library import HINGE, mujoco
from offenv.simulators.mujoco.robot import Robot, possible_contacts

# A field, an index into it, and how far that part moves for a unit of the parameter.
Effect = tuple[str, Any, Any]
LATENCY, LOAD_FRICTION, ENCODER_OFFSET = "latency", "load_friction", "encoder_offset"  # not MuJoCo's fields

_STRONGEST = 2.0  # times a motor's nominal strength
_GRAVITY = 9.81  # for a scale of force, also where the model has none


@dataclass(frozen=True)
class Quantity:
    name: str
    parameter: Parameter
    effects: list[Effect]


def quantities_of(robot: Robot, dt: float, encoders: set[int]) -> dict[str, Quantity]:
    """`encoders` are the joints whose positions are observed."""
    latency = Parameter(0, 0, max(3 * dt, 0.1), "s")
    found = [
        *_load(robot),
        *_link_masses(robot),
        *_contact_friction(robot),
        *(each for joint in robot.joints.tolist() for each in _of_joint(robot, joint, joint in encoders)),
        *(each for actuator in robot.actuators for each in _of_actuator(robot, actuator)),
        Quantity(LATENCY, latency, [(LATENCY, 0, 1.0)]),
    ]
    groups = list(dict.fromkeys(each.parameter.group or each.name for each in found))
    by_name: dict[str, Quantity] = {}
    for each in sorted(found, key=lambda each: groups.index(each.parameter.group or each.name)):
        name = each.name
        while name in by_name:  # unnamed actuators of one joint
            name += "'"
        by_name[name] = each
    return by_name


def _leaf(group: str, part: str, span: tuple[float, float, float], unit: str, *effects: Effect) -> Quantity:
    return Quantity(f"{group}/{part}", Parameter(*span, unit, group=group), list(effects))


def _span(nominal: float, factor: float, scale: float) -> tuple[float, float, float]:
    """A factor either way, and up to the scale at least, since a model's value may be a token or zero."""
    return nominal, nominal / factor, max(nominal * factor, scale)


def _load(robot: Robot) -> Iterator[Quantity]:
    model, body = robot.model, robot.carrier
    if body is None:
        return
    mass, total = model.body_mass[body], model.body_mass[model.body_treeid == model.body_treeid[body]].sum()
    yield Quantity("payload", Parameter(0, -mass / 4, 0.75 * total, "kg"), [("body_mass", body, 1.0)])
    if model.body_simple[body] or not mass:  # MuJoCo has compiled the centre into the mass matrix's layout
        return
    turning = np.zeros((3, model.nv))
    mujoco.mj_jacBody(model, robot.start, None, turning, body)
    reach = np.sqrt(model.body_inertia[body].sum() / (2 * mass)) / 2  # half the radius of gyration
    for axis, direction in enumerate(robot.start.xmat[body].reshape(3, 3).T):
        if (
            np.abs(np.cross(turning.T, direction)).max() > 1e-9
        ):  # it cannot act along the only axis of turning
            shift = Parameter(0, -reach, reach, "m")
            yield Quantity(f"com_shift_{'xyz'[axis]}", shift, [("body_ipos", (body, axis), 1.0)])


def _link_masses(robot: Robot) -> Iterator[Quantity]:
    model = robot.model
    for body in robot.links.tolist():
        mass, name = model.body_mass[body], model.body(body).name or f"body_{body}"
        inertia = ("body_inertia", body, model.body_inertia[body] / mass)
        yield _leaf("link_mass", name, _span(mass, 2, 0), "kg", ("body_mass", body, 1.0), inertia)


def _contact_friction(robot: Robot) -> Iterator[Quantity]:
    """Every sliding friction is scaled alike, which holds whichever geom or pair decides a contact's."""
    model, start = robot.model, robot.start
    if model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_OVERRIDE):
        return
    pairs = possible_contacts(model, robot.bodies)
    own = pairs[:, 0]
    heights = lowest_points(model, own, start.geom_xpos[own], start.geom_xmat[own])
    frictions = (_sliding_friction(robot, *pair) for pair in pairs[heights.argsort(kind="stable")].tolist())
    if nominal := next(filter(None, frictions), None):  # it is named for the lowest contact's
        yield Quantity(
            "contact_friction",
            Parameter(nominal, nominal / 5, nominal * 3),
            [
                ("geom_friction", (slice(None), 0), model.geom_friction[:, 0] / nominal),
                ("pair_friction", (slice(None), slice(2)), model.pair_friction[:, :2] / nominal),
            ][: 2 if model.npair else 1],
        )


def _sliding_friction(robot: Robot, first: int, second: int) -> float:
    model, geoms = robot.model, np.array([first, second])
    for pair in np.flatnonzero(np.isin(model.pair_geom1, geoms) & np.isin(model.pair_geom2, geoms)):
        return float(model.pair_friction[pair, 0]) if model.pair_dim[pair] > 1 else 0.0
    deciding = geoms[model.geom_priority[geoms] == model.geom_priority[geoms].max()]
    if model.geom_condim[deciding].max() == 1:
        return 0.0
    a, b = model.geom_friction[deciding[[0, -1]], 0].tolist()
    return (max(a, b), (a * b) ** 0.5, min(a, b))[getattr(model.opt, "fricmix", 0)]  # by mjtFricMix


def _of_joint(robot: Robot, joint: int, has_encoder: bool) -> Iterator[Quantity]:
    model, name = robot.model, robot.joint_name(joint)
    dof, rotary = int(model.jnt_dofadr[joint]), model.jnt_type[joint] == HINGE
    force, travel, inertia = ("N m", "rad", "kg m^2") if rotary else ("N", "m", "kg")
    for group, field, factor, scale, unit in [
        (
            "joint_damping",
            "dof_damping",
            10,
            model.dof_M0[dof] / 0.2,
            f"{force} s/{travel}",
        ),  # stops in 0.2 s
        ("armature", "dof_armature", 10, model.dof_M0[dof] / 2, inertia),
        ("dry_friction", "dof_frictionloss", 10, _force_scale(robot, joint) / 10, force),
    ]:
        yield _leaf(group, name, _span(getattr(model, field)[dof], factor, scale), unit, (field, dof, 1.0))
    if any(each.joint == joint for each in robot.actuators):
        yield _leaf(LOAD_FRICTION, name, (0, 0, 0.8), "", (LOAD_FRICTION, dof, 1.0))
    if model.jnt_actfrclimited[joint] and (limit := np.abs(model.jnt_actfrcrange[joint]).max()):
        effect = ("jnt_actfrcrange", joint, model.jnt_actfrcrange[joint] / limit)
        yield _leaf("torque_limit", name, (limit, limit / 4, 2 * limit), force, effect)
    if has_encoder:
        most = _travel_scale(robot, joint) / 10
        yield _leaf(
            ENCODER_OFFSET, name, (0, -most, most), travel, (ENCODER_OFFSET, model.jnt_qposadr[joint], 1.0)
        )


def _travel_scale(robot: Robot, joint: int) -> float:
    """A radian, or for a slide a tenth of its range."""
    model = robot.model
    if model.jnt_type[joint] == HINGE:
        return 1.0
    return float(np.ptp(model.jnt_range[joint]) if model.jnt_limited[joint] else model.stat.extent) / 10


def _force_scale(robot: Robot, joint: int) -> float:
    """The most that the joint's actuators give, or else about what it takes to hold up what it carries."""
    model = robot.model
    limits = [
        abs(each.gear) * limit
        for each in robot.actuators
        if each.joint == joint and (limit := each.force_limit or each.full_force)
    ]
    if model.jnt_actfrclimited[joint]:
        limits.append(np.abs(model.jnt_actfrcrange[joint]).max())
    mass, inertia = model.body_subtreemass[model.jnt_bodyid[joint]], model.dof_M0[model.jnt_dofadr[joint]]
    weight = _GRAVITY * np.sqrt(mass * inertia)  # for a hinge, at the radius of gyration
    return float(min(filter(None, limits), default=weight or inertia))


def _of_actuator(robot: Robot, actuator: Actuator) -> Iterator[Quantity]:
    index, name, gear = actuator.index, actuator.name, abs(actuator.gear)
    force = "N m" if actuator.rotary else "N"
    if not gear:
        return
    if actuator.is_servo:
        yield from _servo_gains(robot, actuator)
    elif actuator.is_motor:
        strength = abs(actuator.gain) * gear
        effect = ("actuator_gainprm", (index, 0), actuator.gain / strength)
        yield _leaf("motor_strength", name, (strength, strength / 3, strength * _STRONGEST), force, effect)
    joint_has_limit = actuator.joint is not None and robot.model.jnt_actfrclimited[actuator.joint]
    if actuator.force_limit:
        limit = actuator.force_limit * gear
        effect = ("actuator_forcerange", index, robot.model.actuator_forcerange[index] / limit)
        yield _leaf("torque_limit", name, (limit, limit / 4, 2 * limit), force, effect)
    elif actuator.full_force and not joint_has_limit:
        limit, effect = (
            unreached_limit(actuator) * gear,
            ("actuator_forcerange", index, np.array([-1, 1]) / gear),
        )
        yield _leaf("torque_limit", name, (limit, limit / (4 * _STRONGEST), limit), force, effect)


def unreached_limit(motor: Actuator) -> float:
    """The nominal force limit of a motor that has none: what it would give at its strongest."""
    return _STRONGEST * (motor.full_force or 0.0)


def _servo_gains(robot: Robot, servo: Actuator) -> Iterator[Quantity]:
    index, squared, joint = servo.index, servo.gear**2, servo.joint
    force, travel = ("N m", "rad") if servo.rotary else ("N", "m")
    kp, kv = servo.stiffness * squared, servo.damping * squared
    # The target's own gain goes with the feedback on what is commanded, so that the target keeps its meaning.
    target = ("actuator_gainprm", (index, 0), servo.gain / (kp or kv))
    feedback = ("actuator_biasprm", (index, 2), -1 / squared)
    if not kp:
        yield _leaf("velocity_gain", servo.name, _span(kv, 10, 0), f"{force} s/{travel}", feedback, target)
        return
    # Models are often given gains far stiffer than a real servo, which may need a radian or two to saturate.
    softest = kp / 30 if joint is None else _force_scale(robot, joint) / (2 * _travel_scale(robot, joint))
    softest = min(softest, kp / 4)
    spring = ("actuator_biasprm", (index, slice(2)), robot.model.actuator_biasprm[index, :2] / kp)
    yield _leaf("position_gain", servo.name, (kp, softest, 4 * kp), f"{force}/{travel}", spring, target)
    if kv:
        span = (kv, kv * min(softest / kp, 0.1), 4 * kv)
    elif joint is not None:
        span = (0, 0, np.sqrt(kp * robot.model.dof_M0[robot.model.jnt_dofadr[joint]]))  # half of critical
    else:
        return
    yield _leaf("velocity_gain", servo.name, span, f"{force} s/{travel}", feedback)
