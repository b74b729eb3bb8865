"""Continuous plants, each with a controller. Actions run from -1 to 1, and the observation is the state."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from offenv.core.arrays import Array

Values = Mapping[str, Array]
_GRAVITY = 9.81


class Plant(ABC):
    """Equations of motion, a reward for reaching an aim of 1, and a controller that takes any aim.

    Attributes:
        columns: Each column's name and typical size.
        joints: For each action, the columns of the position and the velocity that it drives.
        clocks: The columns that only count time.
    """

    columns: ClassVar[dict[str, float]]
    joints: ClassVar[tuple[tuple[int, int], ...]]
    parameters: ClassVar[dict[str, float]]
    clocks: ClassVar[tuple[int, ...]] = ()
    dt: ClassVar[float] = 0.1
    horizon: ClassVar[int] = 60

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(-0.15, 0.15, (n, len(self.columns))) * list(self.columns.values())

    @abstractmethod
    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        """Return the next state's columns. `state` and `force` have their columns first."""

    @abstractmethod
    def reward(self, state: Array, action: Array) -> Array: ...

    @abstractmethod
    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        """Return the action's columns. The two gains are factors on a sensible tuning."""

    def failed(self, state: Array) -> Array:
        return np.zeros(state.shape[1], bool)


class Cart(Plant):
    columns: ClassVar = {"position": 1.0, "velocity": 1.0}
    joints: ClassVar = ((0, 1),)
    parameters: ClassVar = {"mass": 1.0, "spring": 0.8, "damper": 0.4}

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        position, velocity = state
        pull = 4 * force[0] - values["spring"] * position - values["damper"] * velocity
        velocity = velocity + self.dt * pull / values["mass"]
        return [position + self.dt * velocity, velocity]

    def reward(self, state: Array, action: Array) -> Array:
        return -((state[0] - 1) ** 2) - 0.3 * action[0] ** 2

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        return [0.2 * aim + 0.8 * stiffness * (aim - state[0]) - 0.55 * damping * state[1]]


class Pendulum(Plant):
    """It is to be held at two radians from hanging."""

    columns: ClassVar = {"angle": 2.0, "speed": 3.0}
    joints: ClassVar = ((0, 1),)
    parameters: ClassVar = {"inertia": 1.0, "weight": 8.0, "damper": 0.3}
    dt: ClassVar = 0.05

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        angle, speed = state
        torque = 20 * force[0] - values["weight"] * np.sin(angle) - values["damper"] * speed
        speed = speed + self.dt * torque / values["inertia"]
        return [angle + self.dt * speed, speed]

    def reward(self, state: Array, action: Array) -> Array:
        return np.exp(4 * (np.cos(state[0] - 2) - 1))

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        return [0.4 * np.sin(state[0]) + 0.5 * stiffness * (2 * aim - state[0]) - 0.2 * damping * state[1]]


class Quadrotor(Plant):
    """It flies in a plane, by thrust and a rolling torque, and crashes if it drops or tips too far."""

    columns: ClassVar = {"x": 2.0, "z": 1.0, "roll": 0.4, "vx": 1.5, "vz": 1.0, "roll_rate": 1.5}
    joints: ClassVar = ((1, 4), (2, 5))
    parameters: ClassVar = {"mass": 1.0, "inertia": 1.0, "drag": 0.3}
    dt: ClassVar = 0.05

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        roll, thrust = state[2], (_GRAVITY + 10 * force[0]) / values["mass"]
        rates = [
            thrust * np.sin(roll) - values["drag"] * state[3],
            thrust * np.cos(roll) - _GRAVITY - values["drag"] * state[4],
            25 * force[1] / values["inertia"],
        ]
        velocity = state[3:] + self.dt * np.array(rates)
        return [*(state[:3] + self.dt * velocity), *velocity]

    def reward(self, state: Array, action: Array) -> Array:
        return 1 / (1 + (state[0] - 2) ** 2 + 2 * (state[1] - 1) ** 2)

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        x, z, roll, vx, vz, roll_rate = state
        lean = np.clip(0.25 * stiffness * (2 * aim - x) - 0.25 * damping * vx, -0.6, 0.6)
        return [0.6 * stiffness * (aim - z) - 0.4 * damping * vz, 1.1 * (lean - roll) - 0.3 * roll_rate]

    def failed(self, state: Array) -> Array:
        return (state[1] < -1) | (np.abs(state[2]) > 0.9)


class Motor(Plant):
    """A direct-current motor that drives a fan. The action is the voltage."""

    columns: ClassVar = {"speed": 100.0, "current": 4.0}
    joints: ClassVar = ((1, 0),)
    parameters: ClassVar = {"resistance": 2.0, "inertia": 0.002, "load": 1e-5}
    dt: ClassVar = 0.02

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        speed, current = state
        settled = (24 * force[0] - 0.08 * speed) / values["resistance"]
        current = settled + (current - settled) * np.exp(-self.dt * values["resistance"] / 0.08)
        torque = 0.08 * current - values["load"] * speed * np.abs(speed)
        return [speed + self.dt * torque / values["inertia"], current]

    def reward(self, state: Array, action: Array) -> Array:
        return -np.abs(state[0] - 100) - 0.2 * state[1] ** 2

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        return [0.46 * aim + 0.008 * stiffness * (100 * aim - state[0]) - 0.02 * damping * state[1]]


class Pogo(Plant):
    """A hopping mass on a springy leg. It pushes and leans in stance, and fails if the leg bottoms out."""

    columns: ClassVar = {"height": 0.3, "climb": 2.5, "speed": 2.0}
    joints: ClassVar = ((0, 1), (0, 2))
    parameters: ClassVar = {"mass": 1.0, "spring": 150.0, "damper": 1.5}
    dt: ClassVar = 0.04
    horizon: ClassVar = 80

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return super().start(n, rng) + np.array([0.15, 0, 0])

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        (height, climb, speed), dt = state, self.dt / 2
        for _ in range(2):
            leg = 15 * force[0] - values["spring"] * height - values["damper"] * climb
            push = np.maximum(leg, 0) * np.clip(-height / 0.03, 0, 1) / values["mass"]
            climb, speed = climb + dt * (push - _GRAVITY), speed + dt * (0.3 * push * force[1] - 0.5 * speed)
            height = height + dt * climb
        return [height, climb, speed]

    def reward(self, state: Array, action: Array) -> Array:
        return state[2] - 0.5 * action[0] ** 2

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        height, climb, speed = state
        apex = height + (climb**2 + 150 * np.minimum(height, 0) ** 2) / (2 * _GRAVITY)
        push = np.tanh(climb) * (0.2 + 2 * stiffness * (0.15 + 0.25 * aim - apex))
        return [push, 0.3 * aim + 0.4 * damping * (2 * aim - speed)]

    def failed(self, state: Array) -> Array:
        return state[0] < -0.3


class Tanks(Plant):
    """A pump fills one tank, which drains into a second, whose level is to be 1."""

    columns: ClassVar = {"upper": 1.0, "lower": 1.0}
    joints: ClassVar = ((1, 0),)
    parameters: ClassVar = {"area": 1.0, "upper_outlet": 0.5, "lower_outlet": 0.5}
    dt: ClassVar = 0.5

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return super().start(n, rng) + 0.3

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        heads = np.sqrt(np.maximum(state, 0))
        between, out = values["upper_outlet"] * heads[0], values["lower_outlet"] * heads[1]
        flows = np.array([np.maximum(0.45 + 0.45 * force[0], 0) - between, between - out])
        return [*np.maximum(state + self.dt * flows / values["area"], 0)]

    def reward(self, state: Array, action: Array) -> Array:
        return -np.abs(state[1] - 1)

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        level = 0.3 + 0.7 * aim
        return [np.sqrt(level) / 0.9 - 1 + stiffness * (level - state[1]) + damping * (level - state[0])]


class Crane(Plant):
    """A trolley that is to bring its hanging load to 2 m."""

    columns: ClassVar = {"position": 2.0, "swing": 0.25, "velocity": 1.0, "swing_rate": 0.6}
    joints: ClassVar = ((0, 2),)
    parameters: ClassVar = {"mass": 1.0, "length": 1.5, "damper": 0.5}

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        swing = state[1]
        trolley = (3 * force[0] - values["damper"] * state[2] + 2 * np.sin(swing)) / values["mass"]
        load = -(trolley * np.cos(swing) + _GRAVITY * np.sin(swing)) / values["length"] - 0.1 * state[3]
        velocity = state[2:] + self.dt * np.array([trolley, load])
        return [*(state[:2] + self.dt * velocity), *velocity]

    def reward(self, state: Array, action: Array) -> Array:
        return -np.minimum((state[0] + 1.5 * np.sin(state[1]) - 2) ** 2, 9) - state[3] ** 2

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        return [0.4 * stiffness * (2 * aim - state[0]) - 0.5 * damping * state[2] + 1.2 * state[1]]


class Car(Plant):
    """It is paid for speed round a bend, on tyres that saturate, and fails if it leaves its lane."""

    columns: ClassVar = {"offset": 0.8, "heading": 0.2, "yaw_rate": 0.5, "speed": 8.0}
    joints: ClassVar = ((1, 2), (0, 3))
    parameters: ClassVar = {"mass": 1.0, "wheelbase": 2.5, "grip": 7.0}

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return super().start(n, rng) + np.array([0, 0, 0, 5.0])

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        offset, heading, yaw_rate, speed = state
        most = values["grip"] / np.maximum(speed, 1)
        wanted = most * np.tanh(speed * 0.4 * force[0] / values["wheelbase"] / most)
        yaw_rate = yaw_rate + 0.5 * (wanted - yaw_rate)
        speed = speed + self.dt * (4 * force[1] / values["mass"] - 0.1 * speed)
        heading = heading + self.dt * (yaw_rate - speed / 25)
        return [offset + self.dt * speed * np.sin(heading), heading, yaw_rate, speed]

    def reward(self, state: Array, action: Array) -> Array:
        return 0.1 * state[3] - 0.3 * state[0] ** 2

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        steer = 0.25 - 0.2 * stiffness * state[0] - 1.8 * damping * state[1]
        return [steer, 0.2 + 0.4 * (5 + 5 * aim - state[3])]

    def failed(self, state: Array) -> Array:
        return np.abs(state[0]) > 1.5


class Biped(Plant):
    """A linear inverted pendulum that walks by ankle torque and by where it steps, every fourth step."""

    columns: ClassVar = {"lean": 0.2, "speed": 1.0, "phase": 0.0}
    joints: ClassVar = ((0, 1), (0, 1))
    parameters: ClassVar = {"height": 1.0, "ankle": 0.08, "impact": 0.2}
    clocks: ClassVar = (2,)

    def advance(self, state: Array, force: Array, values: Values) -> list[Array]:
        lean, speed, phase = state
        speed = speed + self.dt * _GRAVITY / values["height"] * (lean + values["ankle"] * force[0])
        stride = 0.9 * force[1] * (phase == 3)
        lean = np.clip(lean + self.dt * speed - stride, -2, 2)
        return [lean, np.clip(speed * (1 - values["impact"] * stride**2), -9, 9), (phase + 1) % 4]

    def reward(self, state: Array, action: Array) -> Array:
        return 1 - np.minimum(np.abs(state[1] - 1), 2) / 2

    def control(self, state: Array, aim: float, stiffness: float, damping: float) -> list[Array]:
        lean, speed, _ = state
        capture = lean + self.dt * speed + 0.33 * (speed + lean)
        return [stiffness * (aim - speed), (capture + 0.04 * damping * (speed - aim) - 0.16 * aim) / 0.9]

    def failed(self, state: Array) -> Array:
        return np.abs(state[0]) > 0.6
