"""What lies between a stand-in's commands and its joints: wires, encoders, motors and gears."""

# MuJoCo has no type stubs.
# pyright: reportAttributeAccessIssue=false

import math

import mujoco
import numpy as np

from offenv.bench.walking.faults import Faults, peak_torques
from offenv.core.arrays import Array

_LIGHTEST_ROTOR = 1e-3  # kg m^2, for a joint that has no armature


class DelayLine:
    """Delays commands by any time, not only by whole physics steps."""

    def __init__(self, idle: Array, latency: float, timestep: float) -> None:
        """`idle` is the command before the first."""
        self._share = latency / timestep % 1
        self._sent = [idle] * (math.floor(latency / timestep) + 2)

    def send(self, command: Array) -> Array:
        """Take one physics step's command, and return the mean of what arrives during that step."""
        self._sent = [*self._sent[1:], command]
        return self._share * self._sent[0] + (1 - self._share) * self._sent[1]


class Drives:
    """The motors and gears of `n` copies of a robot whose actuators each drive one joint.

    MuJoCo goes on applying its own actuators' torque. This class works out what to add to that.
    """

    def __init__(self, model: mujoco.MjModel, faults: Faults, n: int) -> None:
        joints = model.actuator_trnid[:, 0]
        self.positions, self.speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]  # their addresses
        self._faults, self._timestep = faults, model.opt.timestep
        self._gear, self._peak = model.actuator_gear[:, 0], peak_torques(model)
        self._gain, self._bias = model.actuator_gainprm[:, 0], model.actuator_biasprm[:, :3].T
        self._offsets = np.array(faults.encoder_offsets or 0.0)
        self._strength = np.ones(model.nu)
        self._strength[list(faults.weak_actuators)] = faults.weak_strength
        self._rotor_inertia = np.maximum(model.dof_armature[self.speeds], _LIGHTEST_ROTOR)
        self._play, self._play_speed = np.zeros((2, n, model.nu))  # of each motor, relative to its link

    @property
    def encoder_error(self) -> Array:
        """An encoder is on the motor, so it reads the play as well as its own offset."""
        return self._offsets + self._play

    def extra_torque(self, ctrl: Array, qpos: Array, qvel: Array) -> Array:
        """Advance the gears by one physics step, and return the real torque less the model's."""
        position, speed = qpos[:, self.positions], qvel[:, self.speeds]
        torque = self._strength * self._torque(ctrl, position + self.encoder_error, speed)
        if self._faults.no_load_speed is not None:
            used = np.sign(torque) * speed / self._faults.no_load_speed
            limit = self._peak * np.clip(1 - used, 0, 1)
            torque = np.clip(torque, -limit, limit)
        if self._faults.backlash:
            torque = self._through_gears(torque)
        return torque - self._torque(ctrl, position, speed)

    def _torque(self, ctrl: Array, position: Array, speed: Array) -> Array:
        """MuJoCo's affine actuator, which covers motors and position servos."""
        bias = self._bias[0] + self._gear * (self._bias[1] * position + self._bias[2] * speed)
        return np.clip(self._gear * (self._gain * ctrl + bias), -self._peak, self._peak)

    def _through_gears(self, torque: Array) -> Array:
        """A rotor passes on nothing while it crosses the play, and then hands over its momentum."""
        step, half = self._timestep, self._faults.backlash / 2
        free_speed = self._play_speed + step * torque / self._rotor_inertia
        play = np.clip(self._play + step * free_speed, -half, half)
        self._play, self._play_speed = play, (play - self._play) / step
        return self._rotor_inertia * (free_speed - self._play_speed) / step
