"""A batched, simulated stand-in for a real robot. It steps MuJoCo itself, apart from offenv's simulators."""

# MuJoCo has no type stubs.
# pyright: reportAttributeAccessIssue=false

from abc import ABC, abstractmethod
from dataclasses import dataclass

import mujoco
import numpy as np
from gymnasium.spaces import Box
from mujoco.batch import Batch

from offenv.bench.walking.drives import DelayLine, Drives
from offenv.bench.walking.faults import Faults, faulty_model
from offenv.core.arrays import Array


@dataclass
class Copies:
    physics: Batch
    wires: DelayLine
    drives: Drives
    running: Array  # a copy that has terminated is no longer stepped
    observation: Array | None = None  # the latest


class StandIn(ABC):
    """A MuJoCo model with faults. A subclass gives the task: starts, observations and rewards.

    The model's first body is its base, and each actuator is a motor or a position servo on one joint, with a
    limited torque.
    """

    observation_space: Box
    action_space: Box

    def __init__(self, spec: mujoco.MjSpec, faults: Faults, substeps: int) -> None:
        self.model, self.faults, self.substeps = faulty_model(spec, faults), faults, substeps
        self.dt = self.model.opt.timestep * substeps

    @abstractmethod
    def starts(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the first `qpos` and `qvel`."""

    @abstractmethod
    def observe(self, qpos: Array, qvel: Array, previous: Array | None, rng: np.random.Generator) -> Array:
        """Make an observation from the sensors' readings, and from the one before it if there is one."""

    @abstractmethod
    def outcome(self, before: Array, action: Array, state: Copies) -> tuple[Array, Array]:
        """Give the reward and termination of a step, which began with the true `position` at `before`."""

    def position(self, physics: Batch) -> Array:
        """Say where the robot truly is, for the reward."""
        return physics.qpos.copy()

    def controls(self, action: Array) -> Array:
        return action

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Copies, Array]:
        physics = Batch(self.model, n, nthread=1)
        physics.bind("xpos")
        physics.qpos, physics.qvel = self.starts(n, rng)
        physics.forward()
        idle = self.controls(np.zeros((n, self.model.nu)))
        wires = DelayLine(idle, self.faults.latency, self.model.opt.timestep)
        state = Copies(physics, wires, Drives(self.model, self.faults, n), np.ones(n, bool))
        return state, self._measure(state, rng)

    def step(
        self, state: Copies, action: Array, rng: np.random.Generator
    ) -> tuple[Copies, Array, Array, Array]:
        physics, drives = state.physics, state.drives
        qpos, qvel, applied = physics.qpos, physics.qvel, physics.qfrc_applied
        before, command = self.position(physics), self.controls(action)
        command = np.where(
            self.model.actuator_ctrllimited, np.clip(command, *self.model.actuator_ctrlrange.T), command
        )
        for _ in range(self.substeps):
            physics.ctrl = ctrl = state.wires.send(command)
            applied[:, drives.speeds] = drives.extra_torque(ctrl, qpos, qvel)
            physics.step(state.running)
        observation = self._measure(state, rng)
        reward, terminated = self.outcome(before, action, state)
        state.running &= ~terminated
        return state, observation, reward, terminated

    def _measure(self, state: Copies, rng: np.random.Generator) -> Array:
        true_qpos, true_qvel = state.physics.qpos, state.physics.qvel
        qpos = true_qpos + self.faults.position_noise * rng.standard_normal(true_qpos.shape)
        qvel = true_qvel + self.faults.velocity_noise * rng.standard_normal(true_qvel.shape)
        qpos[:, state.drives.positions] += state.drives.encoder_error
        if self.model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE:  # noise may only turn a quaternion
            lengths = [np.linalg.norm(each[:, 3:7], axis=1, keepdims=True) for each in (true_qpos, qpos)]
            qpos[:, 3:7] *= lengths[0] / lengths[1]
        state.observation = self.observe(qpos, qvel, state.observation, rng)
        return state.observation
