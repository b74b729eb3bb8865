"""Tabular and linear-quadratic tasks, whose real values are computed without any rollout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box, Discrete
from scipy.linalg import solve_discrete_lyapunov

from offenv.bench.task import Task
from offenv.core.arrays import Array


def _choose(probabilities: Array, rng: np.random.Generator) -> Array:
    """One draw from each row."""
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


@dataclass(frozen=True, eq=False)
class TablePolicy:
    probabilities: Array  # (states, actions)

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        return _choose(self.probabilities[obs], rng)


@dataclass(frozen=True, eq=False)
class Table:
    """A finite decision process. Arriving in a `terminal` state ends the episode."""

    moves: Array  # (states, actions, states)
    rewards: Array  # (states, actions)
    start: Array  # (states,)
    terminal: Array  # (states,)

    @property
    def observation_space(self) -> Discrete:
        return Discrete(self.moves.shape[0])

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.moves.shape[1])

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        state = _choose(np.tile(self.start, (n, 1)), rng)
        return state, state.copy()

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        following = _choose(self.moves[state, action], rng)
        return following, following.copy(), self.rewards[state, action], self.terminal[following]

    def sync(self, state: Array, obs: Array) -> Array:
        return np.array(obs)

    def value(self, policy: TablePolicy, gamma: float, horizon: float) -> float:
        """By dynamic programming."""
        reward = np.sum(policy.probabilities * self.rewards, axis=1)
        onward = gamma * np.einsum("sa,sat->st", policy.probabilities, self.moves) * ~self.terminal
        if math.isinf(horizon):
            return float(self.start @ np.linalg.solve(np.eye(len(reward)) - onward, reward))
        values = np.zeros(len(reward))
        for _ in range(int(horizon)):
            values = reward + onward @ values
        return float(self.start @ values)


@dataclass(frozen=True, eq=False)
class LinearPolicy:
    gain: Array  # (actions, observations)
    noise: float = 0.0

    def __call__(self, obs: Array, rng: np.random.Generator) -> Array:
        return obs @ self.gain.T + self.noise * rng.standard_normal((len(obs), len(self.gain)))


@dataclass(frozen=True, eq=False)
class Linear:
    """x' = A x + B u + noise, with reward -(|x|^2 + effort |u|^2) and a Gaussian start."""

    a: Array
    b: Array
    noise: float
    start_mean: Array
    start_spread: float = 0.5
    effort: float = 0.1

    @property
    def observation_space(self) -> Box:
        return Box(-np.inf, np.inf, (self.b.shape[0],), np.float64)

    @property
    def action_space(self) -> Box:
        return Box(-np.inf, np.inf, (self.b.shape[1],), np.float64)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        state = self.start_mean + self.start_spread * rng.standard_normal((n, len(self.a)))
        return state, state.copy()

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        following = state @ self.a.T + action @ self.b.T + self.noise * rng.standard_normal(state.shape)
        reward = -np.sum(state**2, axis=1) - self.effort * np.sum(action**2, axis=1)
        return following, following.copy(), reward, np.zeros(len(state), bool)

    def sync(self, state: Array, obs: Array) -> Array:
        return np.array(obs, np.float64)

    def value(self, policy: LinearPolicy, gamma: float, horizon: float) -> float:
        """From the recursion of the state's second moment."""
        identity = np.eye(len(self.a))
        loop = self.a + self.b @ policy.gain
        kick = self.noise**2 * identity + policy.noise**2 * self.b @ self.b.T
        cost = identity + self.effort * policy.gain.T @ policy.gain
        dither = self.effort * policy.noise**2 * len(policy.gain)
        moment = np.outer(self.start_mean, self.start_mean) + self.start_spread**2 * identity
        if math.isinf(horizon):
            summed = solve_discrete_lyapunov(math.sqrt(gamma) * loop, moment + gamma / (1 - gamma) * kick)
            return -float(np.trace(cost @ summed) + dither / (1 - gamma))
        total = 0.0
        for time in range(int(horizon)):
            total -= gamma**time * (np.trace(cost @ moment) + dither)
            moment = loop @ moment @ loop.T + kick
        return float(total)


_STATES = 8
_MOVES = (-1, 0, 1)


def _walk(slip: float, *, cliff: bool = False) -> Table:
    """Step left, stay or step right; the right pays more. A slip carries the walker left, or anywhere."""
    states = np.arange(_STATES)
    moves = np.full((_STATES, len(_MOVES), _STATES), 0.1 / _STATES)
    for action, move in enumerate(_MOVES):
        moves[states, action, np.clip(states + move, 0, _STATES - 1)] += 0.9 - slip
        moves[states, action, np.maximum(states - 2, 0)] += slip
    rewards = states[:, None] / (_STATES - 1) - 0.1 * np.abs(_MOVES)
    return Table(moves, rewards, np.isin(states, (2, 3, 4)) / 3, (states == 0) & cliff)


def _tabular(sim: Table, real: Table, gamma: float, horizon: float, length: int | None = None) -> Task:
    def habit(*probabilities: float) -> TablePolicy:
        return TablePolicy(np.tile(probabilities, (_STATES, 1)))

    policy = habit(0.05, 0.15, 0.8)
    policy.probabilities[-1] = (0.05, 0.8, 0.15)
    controllers = {"wanderer": habit(0.3, 0.3, 0.4), "climber": habit(0.2, 0.2, 0.6)}
    return Task(sim, real, policy, controllers, horizon, gamma, length, real.value(policy, gamma, horizon))


def tabular_terminating() -> Task:
    return _tabular(_walk(0.05, cliff=True), _walk(0.2, cliff=True), 1.0, 30)


def tabular_discounted() -> Task:
    return _tabular(_walk(0.05), _walk(0.25), 0.95, math.inf, 40)


def tabular_rewards() -> Task:
    """The simulator is wrong about the rewards as well as the moves."""
    real = _walk(0.15)
    return _tabular(_walk(0.05), replace(real, rewards=real.rewards**2 - 0.1), 0.98, 25)


def _cart(push: float, drag: float, noise: float) -> Linear:
    """A position and a velocity, with a force on the velocity."""
    return Linear(np.array([[1, 0.2], [0, 1 - drag]]), np.array([[0], [push]]), noise, np.array([1.0, 0.0]))


def _linear(noise: float, dither: float, gamma: float, horizon: float, length: int | None = None) -> Task:
    sim, real = _cart(0.4, 0.05, noise), _cart(0.18, 0.15, 1.25 * noise)
    policy = LinearPolicy(np.array([[-1.0, -1.2]]), dither)
    controllers = {
        "soft": LinearPolicy(np.array([[-0.5, -0.6]]), 0.7),
        "stiff": LinearPolicy(np.array([[-1.6, -1.0]]), 0.7),
    }
    return Task(sim, real, policy, controllers, horizon, gamma, length, real.value(policy, gamma, horizon))


def linear_noisy() -> Task:
    return _linear(noise=0.1, dither=0.2, gamma=1.0, horizon=30)


def linear_discounted() -> Task:
    return _linear(noise=0.1, dither=0.2, gamma=0.95, horizon=math.inf, length=40)


def linear_deterministic() -> Task:
    return _linear(noise=0.0, dither=0.0, gamma=1.0, horizon=30)


EXACT_TASKS: dict[str, Callable[[], Task]] = {
    "tabular-terminating": tabular_terminating,
    "tabular-discounted": tabular_discounted,
    "tabular-rewards": tabular_rewards,
    "linear-noisy": linear_noisy,
    "linear-discounted": linear_discounted,
    "linear-deterministic": linear_deterministic,
}
