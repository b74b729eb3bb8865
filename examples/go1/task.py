"""Each job's simulator. With the policy and one call to `offenv.compare`, it is all that a user writes."""

from pathlib import Path

import mujoco
import numpy as np
from policy import odometry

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
