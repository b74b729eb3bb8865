"""A simulator, a simulated stand-in for the real system, and policies: a problem whose answer is known."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode, Logs
from offenv.core.metrics import TERMINATION
from offenv.core.objective import Objective
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.core.seeds import stream
from offenv.policies.open import open_policy


@dataclass(frozen=True, eq=False)
class Task:
    simulator: Any  # anything that `evaluate` takes
    real: Any  # the stand-in; estimators never see it
    policy: Any
    controllers: Mapping[str, Any]  # these take turns to log episodes
    horizon: float  # may be math.inf
    gamma: float = 1.0
    episode_length: int | None = None  # of the logs, if not the horizon
    exact_value: float | None = None

    def logs(self, episodes: int, seed: int) -> Logs:
        real, rng = self._open_real(), stream(seed, "logging")
        length = self.episode_length or int(self.horizon)
        shares = np.array_split(np.arange(episodes), len(self.controllers))
        logged: list[Episode] = []
        for (name, controller), share in zip(self.controllers.items(), shares, strict=True):
            policy = open_policy(controller, real.spec)
            for n in _batch_sizes(len(share), real):
                logged += _log(policy, real, n, length, name, rng)
        return Logs(logged)

    def truth(self, episodes: int = 100_000) -> tuple[float, float]:
        """The real value and its standard error: exact if known, or else by plain Monte Carlo."""
        if self.exact_value is not None:
            return self.exact_value, 0.0
        real, rng = self._open_real(), stream(0, "truth")
        policy = open_policy(self.policy, real.spec)
        steps = Objective(self.gamma, None if math.isinf(self.horizon) else int(self.horizon)).steps
        returns = np.concatenate(
            [episode_returns(policy, real, n, steps, self.gamma, rng) for n in _batch_sizes(episodes, real)]
        )
        return float(np.mean(returns)), float(np.std(returns) / math.sqrt(episodes))

    def true_means(self, functions: Mapping[str, Callable[..., Array]], episodes: int) -> dict[str, float]:
        """Each function's real mean over an episode, and the chance of termination, by Monte Carlo."""
        real, rng, found = self._open_real(), stream(0, "truth"), []
        policy = open_policy(self.policy, real.spec)
        for n in _batch_sizes(episodes, real):
            totals, steps, ended = np.zeros((len(functions), n)), np.zeros(n), np.zeros(n, bool)
            for alive, seen, action, _, terminated, reached in _play(policy, real, n, int(self.horizon), rng):
                totals += np.where(alive, [each(seen, action, reached) for each in functions.values()], 0)
                steps, ended = steps + alive, ended | (alive & terminated)
            found.append(np.vstack([totals / steps, ended]))
        return dict(zip([*functions, TERMINATION], np.hstack(found).mean(axis=1).tolist(), strict=True))

    def _open_real(self) -> BatchedSimulator:
        # The peers in benchmarks/peers import tasks beside a Gymnasium that is too old for the adapters.
        from offenv.simulators.open import open_simulator

        return open_simulator(self.real)


def _batch_sizes(total: int, sim: BatchedSimulator) -> list[int]:
    return np.diff([*range(0, total, sim.max_batch), total]).tolist()


def _play(
    policy: Policy, real: BatchedSimulator, n: int, length: int, rng: np.random.Generator
) -> Iterator[tuple[Array, ...]]:
    """Yield each step: who is running, the observation, action, reward, termination and next observation."""
    state, observation = real.reset(n, rng)
    memory, alive = policy.reset(n), np.ones(n, bool)
    for _ in range(length):
        memory, action = policy.act(memory, observation, rng)
        state, reached, reward, terminated = real.step(state, action, rng, alive)
        yield alive, observation, action, reward, terminated, reached
        if not (alive := alive & ~terminated).any():
            return
        observation = reached


def episode_returns(
    policy: Policy, real: BatchedSimulator, n: int, length: int, gamma: float, rng: np.random.Generator
) -> Array:
    returns = np.zeros(n)
    for time, (alive, _, _, reward, _, _) in enumerate(_play(policy, real, n, length, rng)):
        returns[alive] += gamma**time * reward[alive]
    return returns


def _log(
    policy: Policy, real: BatchedSimulator, n: int, length: int, name: str, rng: np.random.Generator
) -> list[Episode]:
    alive, seen, actions, rewards, terminations, reached = (
        np.stack(column, axis=1) for column in zip(*_play(policy, real, n, length, rng), strict=True)
    )
    observations, lengths = np.concatenate([seen[:, :1], reached], axis=1), alive.sum(axis=1)
    return [
        Episode(observations[i, : t + 1], actions[i, :t], rewards[i, :t], terminations[i, :t], policy=name)
        for i, t in enumerate(lengths)
    ]
