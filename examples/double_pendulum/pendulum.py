"""The nominal double pendulum. Its velocities are differences of angles, and it obeys a step late."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

DT, SUBSTEPS = 1 / 33, 20  # the friction is stiff
MEASURED = ("pos_meas1", "pos_meas2", "vel_meas1", "vel_meas2")
MASSES, CENTRES, INERTIAS = (0.52346, 0.62557), (0.2, 0.25569), (0.031887, 0.050870)
UPPER_LINK, ROTOR_INERTIA, GEAR, GRAVITY = 0.2, 6.2872e-5, 6, 9.81
DRY_FRICTION = np.array([[0.16], [0.12]])


class State(NamedTuple):
    joints: np.ndarray  # (n, 4): the angles, and their true rates
    measured: np.ndarray
    waiting: np.ndarray  # the command that acts next


def rates(joints: np.ndarray, torque: np.ndarray) -> np.ndarray:
    """Columns are copies here, so that each row is one quantity."""
    shoulder, elbow, first, second = joints
    coupling = MASSES[1] * UPPER_LINK * CENTRES[1]
    aligned, bent = coupling * np.cos(elbow), coupling * np.sin(elbow)
    upper = sum(INERTIAS) + MASSES[1] * UPPER_LINK**2 + 2 * aligned + (GEAR**2 + 1) * ROTOR_INERTIA
    shared, lower = INERTIAS[1] + aligned - GEAR * ROTOR_INERTIA, INERTIAS[1] + GEAR**2 * ROTOR_INERTIA
    one, two = torque - 0.001 * joints[2:] - DRY_FRICTION * np.arctan(100 * joints[2:])
    hanging = MASSES[1] * GRAVITY * CENTRES[1] * np.sin(shoulder + elbow)
    lifting = GRAVITY * (MASSES[0] * CENTRES[0] + MASSES[1] * UPPER_LINK) * np.sin(shoulder)
    one, two = one + bent * (2 * first + second) * second - lifting - hanging, two - bent * first**2 - hanging
    determinant = upper * lower - shared**2
    return np.array(
        [
            first,
            second,
            (lower * one - shared * two) / determinant,
            (upper * two - shared * one) / determinant,
        ]
    )


class DoublePendulum:
    observation_space = Box(-np.inf, np.inf, (4,), np.float64)
    action_space = Box(-5.0, 5.0, (2,), np.float64)
    observation_names, angles = MEASURED, (0, 1)
    dt, reward_range = DT, (0.0, DT)
    step_cost = 30  # microseconds

    def reset(self, n: int, rng: np.random.Generator) -> tuple[State, np.ndarray]:
        joints = np.hstack([rng.normal(0, 1e-3, (n, 2)), np.zeros((n, 2))])
        return State(joints, joints, np.zeros((n, 2))), joints

    def step(self, state: State, action: np.ndarray, rng: np.random.Generator) -> tuple:
        joints, torque, h = state.joints.T, state.waiting.T, DT / SUBSTEPS
        for _ in range(SUBSTEPS):
            a = rates(joints, torque)
            b = rates(joints + h / 2 * a, torque)
            c = rates(joints + h / 2 * b, torque)
            joints = joints + h / 6 * (a + 2 * b + 2 * c + rates(joints + h * c, torque))
        angles = joints[:2].T
        measured = np.hstack([angles, (angles - state.joints[:, :2]) / DT])
        return State(joints.T, measured, action), measured, *self.score(state.measured, action, measured)

    def sync(self, state: State, obs: np.ndarray) -> State:
        return State(state.joints + obs - state.measured, obs, state.waiting)

    def score(
        self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Seconds with the tip near the top."""
        height = -0.2 * np.cos(next_obs[:, 0]) - 0.3 * np.cos(next_obs[:, 0] + next_obs[:, 1])
        return DT * (height > 0.45), np.zeros(len(obs), bool)
