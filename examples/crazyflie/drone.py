"""The Crazyflie as its makers' defaults describe it: a simulator that is a little wrong."""

from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

MEASURED = (
    "x",
    "y",
    "z",
    "x_dot",
    "y_dot",
    "z_dot",
    "roll",
    "pitch",
    "yaw",
    "roll_dot",
    "pitch_dot",
    "yaw_dot",
)
DT = 0.01
CRASH_ANGLE = np.radians(30)

_SUBSTEP = DT / 2
_DELAY_SUBSTEPS = 3
_MOTOR_TIME = 0.08
_FULL_THRUST = 0.132435
_MASS, _GRAVITY = 0.030, 9.81
_INERTIA = np.array([1.33e-5, 1.33e-5, 2.64e-5])
_TORQUES = np.array([[-1, -1, 1, 1], [-1, 1, 1, -1], [-1, 1, -1, 1]]) * [[0.028], [0.028], [5.96e-3]]
_HOVER = np.sqrt(1 / 1.8)
# A hand-over from the hover controller is never exact: metres, m/s, radians and rad/s.
_START_SPREAD = np.repeat([0.02, 0.03, 0.02, 0.1], 3)


@dataclass(frozen=True)
class State:
    body: np.ndarray  # (n, 12), as MEASURED
    motors: np.ndarray  # hidden
    queue: tuple[np.ndarray, ...]  # hidden: motor targets on their way, oldest first


class Drone:
    """Its reward is time in the air, so a policy's return is its flight time in seconds."""

    observation_space = Box(-np.inf, np.inf, (len(MEASURED),), np.float64)
    action_space = Box(-1.0, 1.0, (4,), np.float64)
    observation_names = MEASURED
    angles = (MEASURED.index("yaw"),)
    dt = DT
    reward_range = (DT, DT)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[State, np.ndarray]:
        body = _START_SPREAD * rng.standard_normal((n, len(MEASURED)))
        body[:, 2] += 1
        hover = np.full((n, 4), _HOVER)
        return State(body, hover, (hover,) * _DELAY_SUBSTEPS), body

    def step(
        self, state: State, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[State, np.ndarray, np.ndarray, np.ndarray]:
        body, motors, queue = state.body, state.motors, state.queue
        target = np.sqrt((action + 1) / 2)
        for _ in range(2):
            motors = motors + _SUBSTEP / _MOTOR_TIME * (queue[0] - motors)
            queue = (*queue[1:], target)
            body = _fly(body, _FULL_THRUST * motors**2)
        return State(body, motors, queue), body, *self.score(state.body, action, body)

    def sync(self, state: State, obs: np.ndarray) -> State:
        return replace(state, body=obs)

    def score(
        self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(obs), DT), np.abs(next_obs[:, 6:8]).max(axis=1) > CRASH_ANGLE


def _fly(body: np.ndarray, thrusts: np.ndarray) -> np.ndarray:
    """One semi-implicit Euler substep."""
    position, velocity, angles, rates = np.split(body.T, 4)
    (sin_roll, sin_pitch, sin_yaw), (cos_roll, cos_pitch, cos_yaw) = np.sin(angles), np.cos(angles)
    up = np.array(
        [
            cos_yaw * sin_pitch * cos_roll + sin_yaw * sin_roll,
            sin_yaw * sin_pitch * cos_roll - cos_yaw * sin_roll,
            cos_pitch * cos_roll,
        ]
    )
    velocity = velocity + _SUBSTEP * (up * thrusts.sum(axis=1) / _MASS - [[0], [0], [_GRAVITY]])
    momentum = _INERTIA[:, None] * rates
    gyroscopic = rates[[1, 2, 0]] * momentum[[2, 0, 1]] - rates[[2, 0, 1]] * momentum[[1, 2, 0]]
    p, q, r = rates = rates + _SUBSTEP * (_TORQUES @ thrusts.T - gyroscopic) / _INERTIA[:, None]
    yaw_rate = (q * sin_roll + r * cos_roll) / cos_pitch
    turning = np.array([p + yaw_rate * sin_pitch, q * cos_roll - r * sin_roll, yaw_rate])
    return np.concatenate([position + _SUBSTEP * velocity, velocity, angles + _SUBSTEP * turning, rates]).T
