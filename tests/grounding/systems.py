"""Small systems that several tests share. Stored groundings were fitted to them, so they must not change."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.bench.machines import Ledge


@dataclass(frozen=True)
class Walk:
    """A noisy walk that pays 1 a step until it leaves its limits, or breaks down. Afterwards it gives NaN."""

    limit: float = 1.0
    drift: float = 0.0
    breakdown: float = 0.0
    noise: float = 0.1
    observation_space = Box(-np.inf, np.inf, (1,), np.float64)
    action_space = Discrete(3, start=-1)

    def reset(self, n, rng):
        position = rng.uniform(-0.3, 0.3, (n, 1))
        return (position, np.zeros(n, bool)), position

    def step(self, state, action, rng):
        position, over = state
        position = (
            position + 0.1 * action[:, None] + self.drift + self.noise * rng.standard_normal(position.shape)
        )
        ends = (np.abs(position[:, 0]) > self.limit) | (rng.random(len(over)) < self.breakdown)
        return (position, over | ends), np.where(over[:, None], np.nan, position), np.ones(len(over)), ends

    def sync(self, state, obs):
        return obs, state[1]


def steer(share):
    def policy(obs, rng):
        return np.where(rng.random(len(obs)) < share, -np.sign(obs[:, 0]), rng.integers(-1, 2, len(obs)))

    return policy


@dataclass(frozen=True)
class Puck:
    """Its motor's pull depends on where it is, so no term linear in the action is a stronger motor."""

    motor: float = 1.0
    sensor: float = 1.0  # the second pair of columns is its place, as a camera of this zoom sees it
    observation_space = Box(-np.inf, np.inf, (4,), np.float64)
    action_space = Box(-1, 1, (2,), np.float64)

    def reset(self, n, rng):
        place = rng.uniform(-1, 1, (n, 2))
        return place, np.hstack([place, self.sensor * place])

    def step(self, place, action, rng):
        assert np.abs(action).max() <= 1
        place = 0.95 * place + 0.1 * self.motor * action * (1.2 + np.sin(9 * place[:, ::-1]))
        seen = self.sensor * place
        return place, np.hstack([place, seen]), -np.linalg.norm(seen, axis=1), np.zeros(len(place), bool)

    def sync(self, place, obs):
        return obs[:, :2].copy()


def rough(obs, rng):
    return rng.normal(-obs[:, :2], 1.0)


@dataclass(frozen=True)
class Late(Ledge):
    """Applies each command a step late, from a hidden queue."""

    def reset(self, n, rng):
        state, obs = super().reset(n, rng)
        return (state, np.ones(n, int)), obs

    def step(self, state, action, rng):
        following, *rest = super().step(state[0], state[1], rng)
        return (following, action), *rest

    def sync(self, state, obs):
        return obs, state[1]
