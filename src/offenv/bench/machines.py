"""Small batched systems. One class plays both the simulator and, with other settings, the real stand-in."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Hidden:
    state: Array  # (n, 2): a position and a velocity
    sensor_error: Array
    queue: tuple[Array, ...]
    force: Array
    wind: Array


@dataclass(frozen=True)
class Slider:
    """A mass on a spring, pushed toward zero. The reward is minus its distance squared, and some effort."""

    mass: float = 1.0
    delay: int = 0
    lag: float = 0.0
    friction: float = 0.0  # dry: it can hold the mass still
    dead_zone: float = 0.0
    sensor_noise: float = 0.0
    gusts: float = 0.0
    gust_memory: float = 0.0  # the correlation of one step's gust with the next
    bias: float = 0.0
    stiffening: float = 0.0  # of the spring, with the cube of the distance
    slope: float = 0.0  # a pull away from zero, which begins where few controllers stay

    dt: ClassVar = 0.1
    observation_space: ClassVar = Box(-np.inf, np.inf, (2,), np.float64)
    action_space: ClassVar = Box(-3.0, 3.0, (1,), np.float64)
    observation_names: ClassVar = ("position", "velocity")

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Hidden, Array]:
        state, still = rng.uniform([0.5, -0.5], [1.5, 0.5], (n, 2)), np.zeros(n)
        error = self.sensor_noise * rng.standard_normal((n, 2))
        return Hidden(state, error, (still,) * self.delay, still, rng.standard_normal(n)), state + error

    def step(
        self, hidden: Hidden, action: Array, rng: np.random.Generator
    ) -> tuple[Hidden, Array, Array, Array]:
        position, velocity = hidden.state.T
        command, *queue = (*hidden.queue, action[:, 0])
        command = np.sign(command) * np.maximum(np.abs(command) - self.dead_zone, 0)
        force = self.lag * hidden.force + (1 - self.lag) * command
        wind = self.gust_memory * hidden.wind + np.sqrt(1 - self.gust_memory**2) * rng.standard_normal(
            len(force)
        )
        pull = force + self.bias + self.gusts * wind - 0.3 * position - 0.1 * velocity
        pull += self.slope * np.clip(position - 1.3, 0, 1) - self.stiffening * position**3
        velocity = velocity + self.dt * pull / self.mass
        velocity = np.sign(velocity) * np.maximum(np.abs(velocity) - self.dt * self.friction / self.mass, 0)
        state = np.column_stack([position + self.dt * velocity, velocity])
        error = self.sensor_noise * rng.standard_normal(state.shape)
        reward = -(state[:, 0] ** 2) - 0.05 * action[:, 0] ** 2
        return (
            Hidden(state, error, tuple(queue), force, wind),
            state + error,
            reward,
            np.zeros(len(force), bool),
        )

    def sync(self, hidden: Hidden, obs: Array) -> Hidden:
        return Hidden(obs - hidden.sensor_error, hidden.sensor_error, hidden.queue, hidden.force, hidden.wind)


@dataclass(frozen=True)
class Feedback:
    """A linear controller, with Gaussian dither."""

    gains: tuple[float, ...]
    dither: float = 0.0
    aim: float = 0.0  # for the first column

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        pull = self.gains[0] * self.aim - obs @ self.gains
        return (self.dither * rng.standard_normal(len(obs)) + pull)[:, None]


@dataclass(frozen=True)
class Swing:
    """A pendulum seen as (cos, sin, velocity), to be held at an angle against gravity. Zero hangs down."""

    gravity: float = 10.0
    drag: float = 0.0
    late: bool = False  # each command acts one step after it is given
    jitter: float = 0.0

    goal: ClassVar = 2.0
    dt: ClassVar = 0.05
    observation_space: ClassVar = Box(
        np.array([-1.0, -1, -np.inf]), np.array([1.0, 1, np.inf]), dtype=np.float64
    )
    action_space: ClassVar = Box(-20.0, 20.0, (1,), np.float64)
    observation_names: ClassVar = ("cos", "sin", "velocity")
    reward_range: ClassVar = (0.0, 1.0)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        state = np.column_stack([rng.uniform(-0.5, 0.5, (n, 2)), np.zeros(n)])
        return state, self._observe(state)

    def step(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        angle, velocity, waiting = state.T
        push = (waiting if self.late else action[:, 0]) + self.jitter * rng.standard_normal(len(state))
        torque = push - self.gravity * np.sin(angle) - self.drag * velocity * np.abs(velocity)
        velocity = velocity + self.dt * torque
        state = np.column_stack([angle + self.dt * velocity, velocity, action[:, 0]])
        reward = np.exp(8 * (np.cos(state[:, 0] - self.goal) - 1))
        return state, self._observe(state), reward, np.zeros(len(state), bool)

    def sync(self, state: Array, obs: Array) -> Array:
        return np.column_stack([np.arctan2(obs[:, 1], obs[:, 0]), obs[:, 2], state[:, 2]])

    @staticmethod
    def _observe(state: Array) -> Array:
        return np.column_stack([np.cos(state[:, 0]), np.sin(state[:, 0]), state[:, 1]])


@dataclass(frozen=True)
class Lifter:
    """Holds a `Swing` at an angle, allowing for the gravity that the simulator has."""

    stiffness: float
    damping: float
    dither: float = 0.0
    aim: float = Swing.goal

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        short = (self.aim - np.arctan2(obs[:, 1], obs[:, 0]) + np.pi) % (2 * np.pi) - np.pi
        torque = Swing().gravity * obs[:, 1] + self.stiffness * short - self.damping * obs[:, 2]
        return (torque + self.dither * rng.standard_normal(len(obs)))[:, None]


@dataclass(frozen=True)
class Ledge:
    """A grid with a drop along its bottom edge. Each step pays for progress to the right."""

    slip: float = 0.0  # the chance that a random move is made instead

    columns: ClassVar = 8
    rows: ClassVar = 5
    observation_space: ClassVar = Discrete(columns * rows)
    action_space: ClassVar = Discrete(4)  # up, right, down, left

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        state = self.columns * rng.integers(1, 3, n)
        return state, state

    def step(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        move = np.where(rng.random(len(state)) < self.slip, rng.integers(4, size=len(state)), action)
        row = np.clip(state // self.columns + np.array([1, 0, -1, 0])[move], 0, self.rows - 1)
        column = np.clip(state % self.columns + np.array([0, 1, 0, -1])[move], 0, self.columns - 1)
        state = row * self.columns + column
        return state, state, (row > 0) * column / self.columns, row == 0

    def sync(self, state: Array, obs: Array) -> Array:
        return obs


@dataclass(frozen=True)
class Walker:
    """Goes right along one row of a `Ledge`, with some random moves."""

    row: int
    wander: float = 0.0

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        move = 1 + np.sign(obs // Ledge.columns - self.row)
        return np.where(rng.random(len(obs)) < self.wander, rng.integers(4, size=len(obs)), move)


@dataclass(frozen=True)
class Balancer:
    """Pushes a CartPole toward its lean, with some random pushes."""

    gains: tuple[float, float, float, float]
    wander: float

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        return np.where(
            rng.random(len(obs)) < self.wander, rng.integers(2, size=len(obs)), obs @ self.gains > 0
        )
