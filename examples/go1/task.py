"""Each job's simulator. With the policy and one call to `offenv.compare`, it is all that a user writes."""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from policy import HOME, odometry
from scipy.spatial.transform import Rotation

import offenv

MODEL, DT, HORIZON = "scene_mjx_feetonly_flat_terrain.xml", 0.02, 200
SENSED = ["base_angular_velocity", "gravity", "joint_positions", "joint_velocities"]
COMMANDS = [(0.2, 1.0), (-0.4, 0.4), (-0.8, 0.8)]  # forward and sideways in m/s, and turning in rad/s
GO1 = {"substeps": 5, "action_scale": 0.5, "action_offset": "home", "options": {"iterations": 4}}


def nudge(data: mujoco.MjData, rng: np.random.Generator) -> None:
    data.qvel[:6] = rng.uniform(-0.2, 0.2, 6)


def walking(models: Path) -> offenv.MujocoSimulator:
    """Job A pays the metres walked, until the robot tilts past 60 degrees."""
    return offenv.MujocoSimulator(
        models / MODEL,
        observe=["base_linear_velocity", *SENSED],
        reward=lambda obs, action, next_obs: DT * next_obs[:, 0],
        terminated=lambda obs, action, next_obs: next_obs[:, 8] > -0.5,
        reset=nudge,
        **GO1,
    )


def following(models: Path) -> offenv.MujocoSimulator:
    """Job B pays for keeping to the commands, as the legs and the gyro measure it."""
    return offenv.MujocoSimulator(
        models / MODEL,
        observe=SENSED,
        differenced_speeds=True,
        commands=COMMANDS,
        reward=lambda obs, action, next_obs: tracking(next_obs),
        terminated=lambda obs, action, next_obs: next_obs[:, 5] > -0.5,
        reset=nudge,
        **GO1,
    )


def tracking(obs: np.ndarray) -> np.ndarray:
    errors = (np.column_stack([odometry(obs)[:, :2], obs[:, 2]]) - obs[:, 30:]) ** 2 / 0.25
    return DT * (np.exp(-errors[:, :2].sum(axis=1)) + 0.5 * np.exp(-errors[:, 2]))


def metrics(job: str) -> dict[str, offenv.Metric]:
    """Each is a mean over an episode. Job B's tracking error is of the true velocity, which is not logged."""
    joints = slice(9, 21) if job == "A" else slice(6, 18)

    def effort(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """The squared distance of the joints from their targets, which the servos turn into torque."""
        return ((HOME + 0.5 * action - obs[:, joints]) ** 2).sum(axis=1)

    def veering(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """Job A's robot is told neither to slide sideways nor to turn."""
        return np.hypot(next_obs[:, 1], next_obs[:, 5])

    def off_command(obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray, state: Any) -> np.ndarray:
        velocity = Rotation.from_quat(state.qpos[:, 3:7], scalar_first=True).inv().apply(state.qvel[:, :3])
        return np.linalg.norm(velocity[:, :2] - next_obs[:, 30:32], axis=1)

    tracking_error = offenv.Metric(veering if job == "A" else off_command, "mean")
    return {"effort": offenv.Metric(effort, "mean"), "tracking_error": tracking_error}
