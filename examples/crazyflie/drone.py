"""The Crazyflie as its makers' defaults describe it: a simulator that is a little wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from offenv import Parameter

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
_MASS, _GRAVITY = 0.030, 9.81
_HOVER_THRUST = _MASS * _GRAVITY / 4
_ARM = 0.028  # from the centre to a motor, along x and along y
_ROLL, _PITCH, _YAW = np.array([[-1, -1, 1, 1], [-1, 1, 1, -1], [-1, 1, -1, 1]])[..., None]  # by motor
# A hand-over from the hover controller is never exact: metres, m/s, radians and rad/s.
_START_SPREAD = np.repeat([0.02, 0.03, 0.02, 0.1], 3)

# The mass is not free: motion shows only the ratios of thrust, drag and inertia to it.
FREE_PARAMETERS = {
    # From a drone that can barely climb, to one with a full battery and new propellers.
    **{
        f"full_thrust/{motor}": Parameter(
            0.132435, 1.2 * _HOVER_THRUST, 2.7 * _HOVER_THRUST, "N", group="full_thrust"
        )
        for motor in range(4)
    },
    # Rarely measured on so small a body, and changed by the battery and any deck.
    **{
        f"inertia/{axis}": Parameter(nominal, nominal / 2, nominal * 2, "kg m^2", group="inertia")
        for axis, nominal in zip("xyz", (1.33e-5, 1.33e-5, 2.64e-5), strict=True)
    },
    "motor_time": Parameter(0.08, 0.08 / 3, 0.08 * 3, "s"),  # brushed motors, with no speed loop
    "latency": Parameter(0.015, 0, 0.05, "s"),  # up to five control steps
    # A propeller's torque over its thrust: at most about its radius.
    "yaw_lever": Parameter(5.96e-3, 5.96e-3 / 4, 5.96e-3 * 4, "m"),
    "drag": Parameter(0, 0, _MASS / 1.0, "N s/m"),  # at most, what stops it in about a second
    # The battery, a quarter of the mass, is placed by hand.
    "com_shift_x": Parameter(0, -0.002, 0.002, "m"),
    "com_shift_y": Parameter(0, -0.002, 0.002, "m"),
}


class Airframes:
    """Each copy's physical constants. The copies are the last axis."""

    def __init__(self, values: Mapping[str, np.ndarray]) -> None:
        self.full_thrust = np.array([values[f"full_thrust/{motor}"] for motor in range(4)])
        self.inertia = np.array([values[f"inertia/{axis}"] for axis in "xyz"])
        self.motor_time, self.drag = values["motor_time"], values["drag"]
        self.levers = np.array(  # torque for a unit of each motor's thrust: (axes, motors, copies)
            [
                _ROLL * _ARM - values["com_shift_y"],
                _PITCH * _ARM + values["com_shift_x"],
                _YAW * values["yaw_lever"],
            ]
        )
        # A latency between two whole substeps blends the targets of those two ages.
        late = values["latency"] / _SUBSTEP
        ages = np.arange(np.ceil(late.max()) + 1)
        self.arriving = np.maximum(1 - np.abs(ages[:, None] - late), 0)


@dataclass(frozen=True)
class State:
    body: np.ndarray  # (n, 12), as MEASURED
    motors: np.ndarray  # (4, n), hidden
    queue: np.ndarray  # (ages, 4, n), hidden: the motors' targets in the last substeps, newest first
    airframes: Airframes


class Drone:
    """Its reward is time in the air, so a policy's return is its flight time in seconds."""

    observation_space = Box(-np.inf, np.inf, (len(MEASURED),), np.float64)
    action_space = Box(-1.0, 1.0, (4,), np.float64)
    observation_names = MEASURED
    angles = (MEASURED.index("yaw"),)
    dt = DT
    reward_range = (DT, DT)
    free_parameters = FREE_PARAMETERS

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, np.ndarray] | None = None
    ) -> tuple[State, np.ndarray]:
        nominal = {name: np.full(n, each.nominal) for name, each in FREE_PARAMETERS.items()}
        airframes = Airframes({**nominal, **(parameters or {})})
        body = _START_SPREAD * rng.standard_normal((n, len(MEASURED)))
        body[:, 2] += 1
        hover = np.sqrt(_HOVER_THRUST / airframes.full_thrust)
        return State(body, hover, np.array([hover] * len(airframes.arriving)), airframes), body

    def step(
        self, state: State, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[State, np.ndarray, np.ndarray, np.ndarray]:
        body, motors, queue, airframes = state.body, state.motors, state.queue, state.airframes
        target = np.sqrt((action.T + 1) / 2)
        for _ in range(2):
            queue = np.concatenate([[target], queue[:-1]])
            arrived = np.einsum("an,amn->mn", airframes.arriving, queue)
            motors = motors + _SUBSTEP / airframes.motor_time * (arrived - motors)
            body = _fly(body, airframes.full_thrust * motors**2, airframes)
        return State(body, motors, queue, airframes), body, *self.score(state.body, action, body)

    def sync(self, state: State, obs: np.ndarray) -> State:
        return replace(state, body=obs)

    def score(
        self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.full(len(obs), DT), np.abs(next_obs[:, 6:8]).max(axis=1) > CRASH_ANGLE


def _fly(body: np.ndarray, thrusts: np.ndarray, airframes: Airframes) -> np.ndarray:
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
    force = up * thrusts.sum(axis=0) - airframes.drag * velocity
    velocity = velocity + _SUBSTEP * (force / _MASS - [[0], [0], [_GRAVITY]])
    momentum, torque = airframes.inertia * rates, np.einsum("xmn,mn->xn", airframes.levers, thrusts)
    gyroscopic = rates[[1, 2, 0]] * momentum[[2, 0, 1]] - rates[[2, 0, 1]] * momentum[[1, 2, 0]]
    p, q, r = rates = rates + _SUBSTEP * (torque - gyroscopic) / airframes.inertia
    yaw_rate = (q * sin_roll + r * cos_roll) / cos_pitch
    turning = np.array([p + yaw_rate * sin_pitch, q * cos_roll - r * sin_roll, yaw_rate])
    return np.concatenate([position + _SUBSTEP * velocity, velocity, angles + _SUBSTEP * turning, rates]).T
