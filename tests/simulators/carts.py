"""A cart with every feature that makes a sync hard to judge, and every way of getting one wrong."""

import weakref
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete


class OneUse:
    """A State that fails if it is used twice, or if two are alive."""

    def __init__(self, owner, values):
        assert not any(state.values is not None for state in owner.states), "two States are alive"
        self.values = values
        owner.states.add(self)

    def take(self):
        assert self.values is not None, "a State was used twice"
        values, self.values = self.values, None
        return values


@dataclass
class Cart:
    dt: float = 0.05
    max_batch: int | None = None
    start: float = 1.0  # the spread of the first states
    drag: float = 0.5
    lag: float = 0.0  # the share of the motor's force that is kept each step
    delay: int = 0
    integrator: float = 0.0
    wind: float = 0.0  # hidden, and constant in an episode
    gusts: float = 0.0
    sensor_noise: Any = 0.0
    resolution: float = 0.0
    smoothing: float = 0.0  # of the measured velocity
    differenced: bool = False
    wall: bool = False
    spring: float = 0.0  # to a hidden mass, which the motor drives
    wraps: bool = False
    bound: float = np.inf  # it terminates beyond this
    extra: str = ""  # a third column
    dtype: Any = np.float64
    action_space: Any = field(default_factory=lambda: Box(-1, 1, (1,)))
    own_rng: Any = None
    fault: str = ""

    def __post_init__(self):
        self.observation_names = ["x", "v", *([self.extra] if self.extra else [])]
        self.observation_space = Box(-np.inf, np.inf, (len(self.observation_names),))
        self.states = weakref.WeakSet()

    def reset(self, n, rng):
        assert n <= (self.max_batch or n)
        rng = self.own_rng or rng
        x, v = self.start * rng.uniform(-1, 1, (2, n))
        s = {name: np.zeros(n) for name in ("force", "sum", "clock", "action", "mass_v")}
        s |= {"x": x, "v": v, "measured": v, "mass_x": x, "queue": [np.zeros(n)] * self.delay}
        s |= {"wind": self.wind * rng.normal(size=n), "goal": rng.normal(size=n)}
        return OneUse(self, s), self._observe(s, rng)

    def step(self, state, action, rng):
        s, rng = state.take(), self.own_rng or rng
        s["action"] = 2.0 * action - 1 if isinstance(self.action_space, Discrete) else action[:, 0]
        command, *s["queue"] = [*s["queue"], s["action"]]
        s["force"] = self.lag * s["force"] + (1 - self.lag) * 4 * command
        s["sum"] = s["sum"] + self.integrator * command
        push = s["force"] + s["sum"] + s["wind"] + self.gusts * rng.normal(size=len(action))
        before, h = s["x"], self.dt / 4
        for _ in range(4):
            force = push
            if self.spring:
                force = self.spring * (s["mass_x"] - s["x"])
                s["mass_v"] = s["mass_v"] + h * (push - force)
                s["mass_x"] = s["mass_x"] + h * s["mass_v"]
            contact = 3000 * np.maximum(-s["x"], 0) - 10 if self.wall else 0
            s["v"] = s["v"] + h * (force + contact - self.drag * s["v"])
            s["x"] = s["x"] + h * s["v"]
        speed = (s["x"] - before) / self.dt if self.differenced else s["v"]
        s["measured"] = self.smoothing * s["measured"] + (1 - self.smoothing) * speed
        s["clock"] = s["clock"] + self.dt
        return OneUse(self, s), self._observe(s, rng), np.cos(s["x"]), np.abs(s["x"]) > self.bound

    def _observe(self, s, rng):
        x = (s["x"] + np.pi) % (2 * np.pi) - np.pi if self.wraps else s["x"]
        obs = np.stack([x, s["measured"]], axis=1)
        obs = obs + np.multiply(self.sensor_noise, rng.normal(size=obs.shape))
        if self.resolution:
            obs = np.floor(obs / self.resolution) * self.resolution
        if self.extra:
            obs = np.column_stack([obs, s["x"] ** 2 + s["v"] if self.extra == "energy" else s[self.extra]])
        s["obs"] = obs.astype(self.dtype)
        return s["obs"]

    def sync(self, state, obs):
        s = state.take()
        x, v = obs[:, 0], obs[:, 1]
        if self.fault == "swaps":
            x, v = v, x
        if self.fault == "swaps changes":
            x, v = s["x"] + v - s["obs"][:, 1], s["v"] + x - s["obs"][:, 0]
        if self.fault == "degrees":
            x = np.radians(x)
        if self.fault not in ("nothing", "forgets x"):
            s["x"] = x
        if self.fault not in ("nothing", "forgets v"):
            s["v"], s["measured"] = s["v"] + v - s["measured"], v
        if self.extra in ("goal", "clock") and self.fault != "forgets extra":
            s[self.extra] = obs[:, 2]
        if self.fault == "wipes":
            s["force"], s["sum"], s["queue"] = 0 * x, 0 * x, [0 * x] * self.delay
        return None if self.fault == "returns None" else OneUse(self, s)


class Table:
    """A random Markov decision process with states numbered from 3, in no meaningful order."""

    action_space = Discrete(2)

    def __init__(self, states=6, concentration=0.5, misread=0.0, fault="", own_rng=None, seed=0):
        self.observation_space = Discrete(states, start=3)
        moves = np.random.default_rng(seed).dirichlet([concentration] * states, (states, 2))
        self.cumulative, self.misread, self.fault, self.own_rng = moves.cumsum(-1), misread, fault, own_rng

    def reset(self, n, rng):
        state = (self.own_rng or rng).integers(len(self.cumulative), size=n)
        return state, state + 3

    def step(self, state, action, rng):
        n, states, rng = len(state), len(self.cumulative), self.own_rng or rng
        state = (self.cumulative[state, action][:, :-1] < rng.random((n, 1))).sum(axis=1)
        seen = np.where(rng.random(n) < self.misread, rng.integers(states, size=n), state)
        return state, seen + 3, state / states, np.zeros(n, dtype=bool)

    def sync(self, state, obs):
        return {"nothing": state, "offset": obs % len(self.cumulative)}.get(self.fault, obs - 3)
