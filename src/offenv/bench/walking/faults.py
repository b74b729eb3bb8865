"""How a stand-in robot differs from its MuJoCo model, and how those differences are drawn."""

# MuJoCo has no type stubs.
# pyright: reportAttributeAccessIssue=false

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from offenv.core.arrays import Array
from offenv.core.seeds import stream

BASE = 1  # the first body after the world
_SLOWEST_LOOP = 0.02  # seconds; a slower policy does not make the wires slower


@dataclass(frozen=True)
class Faults:
    """The differences between a robot and its model. The defaults are a robot that equals its model."""

    payload: float = 0.0  # kg, a point mass on the base
    payload_position: tuple[float, ...] = (0.0, 0.0, 0.0)  # m, in the base's frame
    link_mass: float = 1.0  # times the mass and inertia of every body but the base
    floor_friction: float | None = None  # the coefficient between the feet and the floor
    damping: float = 1.0  # times each driven joint's
    armature: float = 1.0  # likewise
    dry_friction: float = 0.0  # N m, added to each driven joint's
    gain: float = 1.0  # times each motor's torque, or each servo's stiffness
    latency: float = 0.0  # s, from an action to the motors
    encoder_offsets: tuple[float, ...] = ()  # rad, reading less truth, by actuator; a servo is misled too
    position_noise: float = 0.0  # rad or m, the standard deviation of each reading
    velocity_noise: float = 0.0  # rad/s or m/s

    # No parameter of the simulator expresses the rest.
    no_load_speed: float | None = None  # rad/s, where the torque-speed curve reaches zero
    backlash: float = 0.0  # rad, the whole play between a motor and its link
    weak_actuators: tuple[int, ...] = ()
    weak_strength: float = 1.0  # times their torque


def draw_faults(model: mujoco.MjModel, dt: float, seed: int, *, parameters_only: bool = False) -> Faults:
    """Draw one robot's faults, sized for the model and for a control step of `dt` seconds.

    `parameters_only` gives the same robot without its torque-speed curve, backlash and weak leg.
    """
    rng = stream(seed, "faults")
    faults = Faults(
        payload=rng.uniform(0.08, 0.28) * float(model.body_subtreemass[BASE]),
        payload_position=tuple(rng.uniform([-0.05, -0.02, 0.0], [0.05, 0.02, 0.08]).tolist()),
        link_mass=rng.uniform(0.9, 1.15),
        floor_friction=rng.uniform(0.6, 1.1) * floor_friction(model),
        damping=rng.uniform(0.7, 1.6),
        armature=rng.uniform(0.8, 1.4),
        dry_friction=rng.uniform(0.003, 0.02) * float(peak_torques(model).min()),
        gain=rng.uniform(0.8, 1.05),
        latency=rng.uniform(0.25, 1.4) * min(dt, _SLOWEST_LOOP),
        encoder_offsets=tuple(rng.uniform(-0.015, 0.015, model.nu).tolist()),
        position_noise=rng.uniform(0.0005, 0.002),
        velocity_noise=rng.uniform(0.01, 0.03),
    )
    if parameters_only:
        return faults
    legs = _legs(model)
    return replace(
        faults,
        no_load_speed=rng.uniform(15.0, 25.0),
        backlash=rng.uniform(0.002, 0.008),
        weak_actuators=legs[rng.integers(len(legs))],
        weak_strength=rng.uniform(0.85, 0.95),
    )


def faulty_model(spec: mujoco.MjSpec, faults: Faults) -> mujoco.MjModel:
    """Compile the model with those faults that MuJoCo itself can hold."""
    spec = spec.copy()
    if faults.payload:
        load = spec.worldbody.first_body().add_body(name="stand-in payload", pos=faults.payload_position)
        sphere = mujoco.mjtGeom.mjGEOM_SPHERE
        load.add_geom(type=sphere, size=[0.001, 0, 0], mass=faults.payload, contype=0, conaffinity=0)
    model = spec.compile()
    links = [body for body in range(BASE + 1, model.nbody) if model.body(body).name != "stand-in payload"]
    model.body_mass[links] *= faults.link_mass
    model.body_inertia[links] *= faults.link_mass
    if faults.floor_friction is not None:
        model.geom_friction[:, 0] *= faults.floor_friction / floor_friction(model)
    driven = model.jnt_dofadr[model.actuator_trnid[:, 0]]
    model.dof_damping[driven] *= faults.damping
    model.dof_armature[driven] *= faults.armature
    model.dof_frictionloss[driven] += faults.dry_friction
    model.actuator_gainprm[:, 0] *= faults.gain
    model.actuator_biasprm[:, :3] *= faults.gain
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def floor_friction(model: mujoco.MjModel) -> float:
    """Find the feet's friction on the floor. MuJoCo takes the largest among the geoms of top priority."""
    solid = (model.geom_contype | model.geom_conaffinity) != 0
    deciding = solid & (model.geom_priority == model.geom_priority[solid].max())
    return float(model.geom_friction[deciding, 0].max())


def peak_torques(model: mujoco.MjModel) -> Array:
    """Find each actuator's largest torque, from its force range or else from its control range."""
    from_controls = model.actuator_gainprm[:, 0] * np.abs(model.actuator_ctrlrange).max(axis=1)
    force = np.where(model.actuator_forcelimited, model.actuator_forcerange[:, 1], from_controls)
    return force * np.abs(model.actuator_gear[:, 0])


def _legs(model: mujoco.MjModel) -> list[tuple[int, ...]]:
    """Group the actuators by the child of the base that they hang from."""
    legs: dict[int, list[int]] = {}
    for actuator, body in enumerate(model.jnt_bodyid[model.actuator_trnid[:, 0]]):
        while model.body_parentid[body] > BASE:
            body = model.body_parentid[body]
        legs.setdefault(int(body), []).append(actuator)
    if len(legs) == 1:  # weakening the only leg would be a mere gain, so one joint stands for it
        return [(actuator,) for actuator in range(model.nu)]
    return [tuple(leg) for leg in legs.values()]
