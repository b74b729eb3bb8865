"""Discrete systems. One class plays the simulator and, with faults drawn at random, its stand-in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array

_State = tuple[Array, Array]  # what is observed, and a hidden regime of -1 or 1
_SWITCH = 0.15  # the chance in a step that the regime changes


@dataclass(frozen=True)
class Chain(ABC):
    """A Markov chain but for its hidden regime, which no stage of grounding models."""

    regime: float = 0.0  # the share by which the regime moves the main rate

    observation_space: ClassVar[Discrete]
    action_space: ClassVar[Discrete]
    horizon: ClassVar[int] = 40

    @classmethod
    @abstractmethod
    def drawn(cls, rng: np.random.Generator) -> Self:
        """Return a stand-in."""

    @abstractmethod
    def start(self, n: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def move(self, at: Array, action: Array, rate: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        """Return the next state, the reward and the termination. `rate` is a factor on the main rate."""

    @abstractmethod
    def control(self, at: Array, aim: float) -> Array: ...

    def reset(self, n: int, rng: np.random.Generator) -> tuple[_State, Array]:
        at = self.start(n, rng)
        return (at, rng.choice([-1, 1], n)), at

    def step(
        self, state: _State, action: Array, rng: np.random.Generator
    ) -> tuple[_State, Array, Array, Array]:
        at, regime = state
        if self.regime:
            regime = np.where(rng.random(len(at)) < _SWITCH, -regime, regime)
        at, reward, terminated = self.move(at, action, 1 + self.regime * regime, rng)
        return (at, regime), at, reward, terminated

    def sync(self, state: _State, obs: Array) -> _State:
        return obs, state[1]


def _sometimes(low: float, high: float, rng: np.random.Generator) -> float:
    return float(rng.uniform(low, high) * (rng.random() < 0.4))


@dataclass(frozen=True)
class Grid(Chain):
    """A walk to the right that pays more nearer to a drop along the bottom row."""

    slip: float = 0.05
    wind: float = 0.0  # the chance of a push toward the drop, in the middle columns
    ice: float = 0.0  # more slip in the row beside the drop

    observation_space: ClassVar = Discrete(40)
    action_space: ClassVar = Discrete(4)  # up, right, down, left

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Self:
        wind, ice = _sometimes(0.05, 0.25, rng), _sometimes(0.05, 0.15, rng)
        return cls(_sometimes(0.4, 0.9, rng), rng.uniform(0.05, 0.3), wind, ice)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return 8 * rng.integers(3, 5, n)

    def move(self, at: Array, action: Array, rate: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        (row, column), n = np.divmod(at, 8), len(at)
        slips = rng.random(n) < self.slip * rate + self.ice * (row == 1)
        way = np.where(slips, rng.integers(4, size=n), action)
        blown = (rng.random(n) < self.wind) & (column >= 2) & (column <= 5)
        row = np.clip(row + np.array([1, 0, -1, 0])[way] - blown, 0, 4)
        column = np.clip(column + np.array([0, 1, 0, -1])[way], 0, 7)
        return 8 * row + column, (row > 0) * column / 8 * (1.5 - 0.25 * row), row == 0

    def control(self, at: Array, aim: float) -> Array:
        return 1 + np.sign(at // 8 - np.clip(round(4 - 2.7 * aim), 1, 4))


@dataclass(frozen=True)
class Inventory(Chain):
    """A shop that orders up to a level. Sales pay; orders, stock and lost sales cost."""

    demand: float = 2.0
    bursts: float = 0.0  # the chance that a day's demand is three times as high
    spoilage: float = 0.0

    observation_space: ClassVar = Discrete(16)
    action_space: ClassVar = Discrete(6)

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Self:
        bursts, spoilage = rng.uniform(0, 0.2), _sometimes(0.02, 0.08, rng)
        return cls(_sometimes(0.3, 0.6, rng), rng.uniform(1.7, 2.8), bursts, spoilage)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.integers(2, 6, n)

    def move(self, at: Array, action: Array, rate: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        stock = np.minimum(at + action, 15)
        demand = rng.poisson(self.demand * rate * np.where(rng.random(len(at)) < self.bursts, 3, 1))
        sold = np.minimum(demand, stock)
        left = stock - sold - (rng.binomial(stock - sold, self.spoilage) if self.spoilage else 0)
        return left, 2 * sold - action - 0.1 * left - 0.5 * (demand - sold), np.zeros(len(at), bool)

    def control(self, at: Array, aim: float) -> Array:
        return np.clip(round(3 + 7 * aim) - at, 0, 5)


@dataclass(frozen=True)
class Queue(Chain):
    """Jobs wait for up to three servers. Waiting costs, and so does each server that runs."""

    arrivals: float = 0.8
    service: float = 0.6
    batches: float = 0.0  # the chance that four more jobs arrive at once
    crowding: float = 0.0  # the share of the service rate that a full queue loses

    observation_space: ClassVar = Discrete(16)
    action_space: ClassVar = Discrete(3)

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Self:
        rates = rng.uniform(0.7, 1.2), rng.uniform(0.45, 0.65)
        return cls(_sometimes(0.3, 0.7, rng), *rates, _sometimes(0.02, 0.06, rng), _sometimes(0.2, 0.5, rng))

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.integers(0, 4, n)

    def move(self, at: Array, action: Array, rate: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        served = rng.binomial(np.minimum(action + 1, at), self.service * (1 - self.crowding * at / 15))
        arrived = rng.poisson(self.arrivals * rate) + 4 * (rng.random(len(at)) < self.batches)
        waiting = np.minimum(at - served + arrived, 15)
        return waiting, -0.3 * waiting - 1.0 * action, np.zeros(len(at), bool)

    def control(self, at: Array, aim: float) -> Array:
        return np.minimum(at // max(round(1 + 4.5 * aim), 1), 2)


@dataclass(frozen=True)
class Maintenance(Chain):
    """A machine wears as it runs, gently or hard, until it is serviced. At the last level it breaks."""

    wear: float = 0.3
    ageing: float = 0.0  # how much faster a worn machine wears
    botched: float = 0.0  # the chance that a service does nothing
    shocks: float = 0.005  # the chance of three levels at once

    observation_space: ClassVar = Discrete(12)
    action_space: ClassVar = Discrete(3)  # run gently, run hard, service

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> Self:
        others = _sometimes(0.4, 1.2, rng), _sometimes(0.1, 0.35, rng), 0.005 + _sometimes(0.02, 0.06, rng)
        return cls(_sometimes(0.3, 0.7, rng), rng.uniform(0.22, 0.48), *others)

    def start(self, n: int, rng: np.random.Generator) -> Array:
        return rng.integers(0, 3, n)

    def move(self, at: Array, action: Array, rate: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        chance = self.wear * rate * (1 + self.ageing * at / 11) * np.where(action == 1, 1.0, 0.5)
        worn = at + rng.binomial(2, np.minimum(chance, 1)) + 3 * (rng.random(len(at)) < self.shocks)
        serviced = np.where(rng.random(len(at)) < self.botched, at, 0)
        level = np.minimum(np.where(action == 2, serviced, worn), 11)
        return level, np.array([1.0, 1.6, -3.0])[action] * (1 - 0.03 * at), level == 11

    def control(self, at: Array, aim: float) -> Array:
        limit = round(3 + 5.5 * aim)
        return np.where(at >= limit, 2, 1 * (at < limit - 1))


@dataclass(frozen=True)
class Rule:
    """A chain's own rule, with some random actions."""

    chain: Chain
    aim: float
    wander: float

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        any_action = rng.integers(self.chain.action_space.n, size=len(obs))
        return np.where(rng.random(len(obs)) < self.wander, any_action, self.chain.control(obs, self.aim))


def draw_rule(chain: Chain, aim: float, rng: np.random.Generator, *, logging: bool) -> Rule:
    return Rule(chain, aim, float(rng.uniform(0.05, 0.3) if logging else rng.choice([0, 0.05])))
