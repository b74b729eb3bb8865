"""A plant as a simulator, and as a stand-in with faults drawn at random."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from gymnasium.spaces import Box

from offenv.bench.generated.plants import Plant
from offenv.core.arrays import Array


@dataclass(frozen=True)
class Faults:
    """Forces are shares of the actuator's limit, and positions and speeds shares of their typical size."""

    factors: Mapping[str, float] = field(default_factory=dict)  # on the plant's parameters
    delay: int = 0
    lag: float = 0.0
    dead_zone: float = 0.0
    friction: float = 0.0
    drag: float = 0.0
    stiffening: float = 0.0
    gusts: float = 0.0
    gust_memory: float = 0.0
    kicks: float = 0.0  # their chance in a step
    sensor_noise: float = 0.0
    backlash: float = 0.0
    # No stage of grounding models these three. The first two have hidden state.
    slew: float = 2.0  # the most that the force can change in a step
    heating: float = 0.0  # the share of the force that an episode at full effort loses
    end_stop: float = np.inf  # where a soft stop begins, which gentle logs never meet


# The range of each fault that is drawn.
_RANGES = {
    "delay": (1, 2.3),
    "lag": (0.3, 0.65),
    "dead_zone": (0.04, 0.15),
    "friction": (0.03, 0.12),
    "drag": (0.1, 0.4),
    "stiffening": (0.04, 0.15),
    "kicks": (0.005, 0.03),
    "sensor_noise": (0.005, 0.04),
    "backlash": (0.05, 0.15),
    "slew": (0.15, 0.4),
    "heating": (0.5, 1.5),
    "end_stop": (0.6, 1.0),
}


def draw_faults(plant: Plant, rng: np.random.Generator) -> Faults:
    """Change some parameters, add up to three other faults, and add gusts more often than not."""
    factors = {name: float(np.exp(rng.uniform(-0.35, 0.35))) for name in plant.parameters}
    changed = rng.permutation(list(factors))[: rng.integers(1, len(factors) + 1)]
    others = {name: rng.uniform(*_RANGES[name]) for name in rng.permutation(list(_RANGES))[: rng.integers(4)]}
    return Faults(
        {name: factors[name] for name in changed},
        delay=int(others.pop("delay", 0)),
        gusts=float(rng.choice([0, 0.02, 0.1, 0.2])),
        gust_memory=float(rng.choice([0, 0, 0.8])),
        **others,
    )


@dataclass(frozen=True, eq=False)
class _State:
    """Every array has its columns first."""

    true: Array
    sensor_error: Array
    values: dict[str, Array]
    queue: tuple[Array, ...]
    slack: Array
    drive: Array
    gust: Array
    heat: Array


class Machine:
    """A batched simulator of a plant. With `declares`, its parameters are free to be fitted."""

    def __init__(self, plant: Plant, faults: Faults, *, declares: bool = False) -> None:
        self._plant, self._faults, self.dt = plant, faults, plant.dt
        self._sizes = np.array(list(plant.columns.values()))[:, None]
        self.observation_space = Box(-np.inf, np.inf, (len(plant.columns),), np.float64)
        self.action_space = Box(-1.0, 1.0, (len(plant.joints),), np.float64)
        self.observation_names, self.exogenous = tuple(plant.columns), plant.clocks
        if declares:
            self.free_parameters = {name: (x, x / 2, x * 2) for name, x in plant.parameters.items()}

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[_State, Array]:
        plant, faults, rest = self._plant, self._faults, np.zeros((len(self._plant.joints), n))
        values = {name: np.full(n, x * faults.factors.get(name, 1)) for name, x in plant.parameters.items()}
        true, queue = plant.start(n, rng).T, (rest,) * faults.delay
        error, gust = self._sensor_error(n, rng), rng.standard_normal(rest.shape)
        state = _State(true, error, values | dict(parameters or {}), queue, rest, rest, gust, rest)
        return state, (true + error).T

    def step(
        self, state: _State, action: Array, rng: np.random.Generator
    ) -> tuple[_State, Array, Array, Array]:
        plant, faults = self._plant, self._faults
        command, *queue = (*state.queue, action.T)
        slack = np.clip(state.slack, command - faults.backlash, command + faults.backlash)
        wanted = np.sign(slack) * np.maximum(np.abs(slack) - faults.dead_zone, 0)
        drive = state.drive + np.clip((1 - faults.lag) * (wanted - state.drive), -faults.slew, faults.slew)
        heat, gust = state.heat + drive**2 / plant.horizon, state.gust
        force = drive * np.exp(-faults.heating * heat) - self._resistance(state.true)
        if faults.gusts:
            gust = faults.gust_memory * gust + np.sqrt(1 - faults.gust_memory**2) * rng.normal(
                size=gust.shape
            )
            force += faults.gusts * np.sqrt(1 - faults.gust_memory) * gust
        if faults.kicks:
            force += (rng.random(force.shape) < faults.kicks) * rng.normal(0, 1.5, force.shape)
        true = np.array(plant.advance(state.true, force, state.values))
        error = self._sensor_error(len(action), rng)
        measured = true + error
        state = _State(true, error, state.values, tuple(queue), slack, drive, gust, heat)
        return state, measured.T, plant.reward(measured, action.T), plant.failed(measured)

    def sync(self, state: _State, obs: Array) -> _State:
        return replace(state, true=obs.T - state.sensor_error)

    def _sensor_error(self, n: int, rng: np.random.Generator) -> Array:
        size = self._faults.sensor_noise * self._sizes
        return size * rng.standard_normal((len(size), n)) if size.any() else np.zeros((len(size), n))

    def _resistance(self, true: Array) -> Array | float:
        faults, (positions, speeds) = self._faults, map(list, zip(*self._plant.joints, strict=True))
        if not (faults.friction or faults.drag or faults.stiffening or np.isfinite(faults.end_stop)):
            return 0.0
        position, speed = (np.clip(true[at] / self._sizes[at], -3, 3) for at in (positions, speeds))
        stop = 0.8 * np.sign(position) * np.maximum(np.abs(position) - faults.end_stop, 0)
        moving = faults.friction * np.tanh(20 * speed) + faults.drag * speed * np.abs(speed)
        return moving + faults.stiffening * position * position**2 + stop


class ScoredMachine(Machine):
    """The same, with the reward and the termination known as functions of what is observed."""

    def score(self, obs: Array, action: Array, next_obs: Array) -> tuple[Array, Array]:
        return self._plant.reward(next_obs.T, action.T), self._plant.failed(next_obs.T)


@dataclass(frozen=True)
class Controller:
    plant: Plant
    aim: float
    stiffness: float
    damping: float
    dither: float

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        action = np.column_stack(self.plant.control(obs.T, self.aim, self.stiffness, self.damping))
        return action + rng.normal(0, self.dither, action.shape) if self.dither else action


def draw_systems(plant: Plant, rng: np.random.Generator) -> tuple[Machine, Machine]:
    """Return a simulator and its stand-in. Some simulators declare parameters, score, or have gusts too."""
    faults, kind = draw_faults(plant, rng), ScoredMachine if rng.random() < 0.5 else Machine
    known = Faults(gusts=faults.gusts * rng.uniform(0.6, 1.3) * (rng.random() < 0.3))
    return kind(plant, known, declares=bool(rng.random() < 0.5)), Machine(plant, faults)


def draw_controller(plant: Plant, aim: float, rng: np.random.Generator, *, logging: bool) -> Controller:
    stiffness, damping = np.exp(rng.uniform(-0.4, 0.4, 2))
    dither = rng.uniform(0.05, 0.25) if logging else rng.choice([0, 0, 0.05])
    return Controller(plant, aim, float(stiffness), float(damping), float(dither))
