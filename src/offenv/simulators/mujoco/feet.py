"""Keeps a floating robot on its feet through a sync, by moving what the logs leave out of its base."""

import copy
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.mujoco.actuators import holding
from offenv.simulators.mujoco.geoms import lowest_points
from offenv.simulators.mujoco.library import VELOCITY_STAGE, Batch, Model, batches, mujoco
from offenv.simulators.mujoco.physics import QUIET_COUNT
from offenv.simulators.mujoco.robot import Robot, possible_contacts
from offenv.simulators.mujoco.rotations import cross

# Feet whose heights differ by less than about this share of the robot's size bear its weight together.
_LEVEL = 0.01
_SETTLING_TIME = 0.3  # seconds: enough to land, and too few to topple
_MOST_STEPS = 3000
_ANOTHER_POSE = 0.1  # radians at some joint; well above an encoder's noise


def kinematic_copy(model: Model) -> Model:
    """The model without what makes the first stages of a forward pass slow."""
    model = copy.copy(model)
    for name in ("CONSTRAINT", "CONTACT", "SENSOR"):
        model.opt.disableflags |= int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}"))
    model.opt.enableflags = 0
    return model


class Stance(NamedTuple):
    qpos: Array
    height: Array  # of the lowest feet
    shares: Array  # of each foot in that height
    velocities: Array  # of each foot's sole


class Feet:
    """The geoms of one floating tree that can touch the ground."""

    def __init__(self, robot: Robot, joint: int, *, sets_height: bool, sets_velocity: bool) -> None:
        self._model = model = robot.model
        self._root, self._position = int(model.jnt_bodyid[joint]), int(model.jnt_qposadr[joint])
        self._dof = dof = int(model.jnt_dofadr[joint])
        contacts = possible_contacts(model, np.flatnonzero(model.body_rootid == self._root))
        contacts = contacts[model.body_weldid[model.geom_bodyid[contacts[:, 1]]] == 0]  # with what is fixed
        self._geoms = np.unique(contacts[:, 0])
        self._legs = model.jnt_qposadr[
            robot.joints[model.body_rootid[model.jnt_bodyid[robot.joints]] == self._root]
        ]
        self._sets_height, self._sets_velocity = sets_height, sets_velocity and len(self._legs) > 0
        self.needed = len(self._geoms) > 0 and (self._sets_height or self._sets_velocity)
        self._level = _LEVEL * np.sqrt(model.dof_M0[dof + 3 : dof + 6].max() / model.dof_M0[dof])
        flat = (model.geom_type[contacts[:, 1]] == int(mujoco.mjtGeom.mjGEOM_PLANE)).all()
        self._resting = self._resting_height(robot) if self.needed and flat and len(self._legs) else None

    def stance(self, probe: Batch, qpos: Array, qvel: Array) -> Stance:
        n, geoms = len(qpos), self._geoms
        centres, frames, motions, origins = probe.geom_xpos, probe.geom_xmat, probe.cvel, probe.subtree_com
        probe.qpos[:n], probe.qvel[:n] = qpos, qvel
        probe.forward(np.arange(n), VELOCITY_STAGE)
        soles = centres[:n, geoms]
        soles[..., 2] = heights = lowest_points(self._model, geoms, soles, frames[:n, geoms])
        # A soft minimum: with the lowest foot alone, noisy joint angles would lift the others on average.
        lowest = heights.min(axis=1)
        weights = np.exp((lowest[:, None] - heights) / self._level)
        total = weights.sum(axis=1)
        motion = motions[:n, self._model.geom_bodyid[geoms]]
        velocities = motion[..., 3:] + cross(motion[..., :3], soles - origins[:n, self._root, None])
        return Stance(qpos.copy(), lowest - self._level * np.log(total), weights / total[:, None], velocities)

    def restore(self, before: Stance, probe: Batch, qpos: Array, qvel: Array, at_start: Array) -> None:
        """Moves the base, in place, so that the lowest feet have the height and velocity that they had."""
        after, height = self.stance(probe, qpos, qvel), before.height
        if self._resting is not None and at_start.any():
            # A start may be in the air or in the floor. Any other pose is from later, when it has settled.
            moved = np.abs(qpos - before.qpos)[:, self._legs].max(axis=1)
            height = height + at_start * np.minimum(moved / _ANOTHER_POSE, 1) * (self._resting - height)
        if self._sets_height:
            qpos[:, self._position + 2] += height - after.height
        if self._sets_velocity:  # leg odometry
            slip = after.shares[..., None] * (after.velocities - before.velocities)
            qvel[:, self._dof : self._dof + 3] -= slip.sum(axis=1)

    def _resting_height(self, robot: Robot) -> float | None:
        """The height of the feet soon after the start, if the robot is then on the ground."""
        model, start = self._model, robot.start
        batch = batches.Batch(model, 1, 1, True)
        batch.qpos, batch.warning[..., 1] = start.qpos, QUIET_COUNT
        batch.ctrl = holding(robot.actuators, model, start.qpos[None], start.ctrl[None])
        contacts = batch.ncon
        batch.step(nstep=min(round(_SETTLING_TIME / model.opt.timestep) + 1, _MOST_STEPS))
        if not contacts[0] or (batch.warning[..., 1] != QUIET_COUNT).any():
            return None
        return float(self.stance(batch, batch.qpos, batch.qvel).height[0])
