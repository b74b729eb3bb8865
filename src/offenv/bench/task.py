"""A simulator, a simulated stand-in for the real system, and policies: a problem whose answer is known."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.episodes import Episode, Logs
from offenv.core.objective import Objective
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.core.seeds import stream
from offenv.policies.open import open_policy
from offenv.simulators.open import open_simulator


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
        real, rng = open_simulator(self.real), stream(seed, "logging")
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
        real, rng = open_simulator(self.real), stream(0, "truth")
        policy = open_policy(self.policy, real.spec)
        steps = Objective(self.gamma, None if math.isinf(self.horizon) else int(self.horizon)).steps
        returns = [
            np.asarray(episode.rewards) @ self.gamma ** np.arange(len(episode))
            for n in _batch_sizes(episodes, real)
            for episode in _log(policy, real, n, steps, None, rng)
        ]
        return float(np.mean(returns)), float(np.std(returns) / math.sqrt(episodes))


def _batch_sizes(total: int, sim: BatchedSimulator) -> list[int]:
    return np.diff([*range(0, total, sim.max_batch), total]).tolist()


def _log(
    policy: Policy, real: BatchedSimulator, n: int, length: int, name: str | None, rng: np.random.Generator
) -> list[Episode]:
    state, observation = real.reset(n, rng)
    memory, alive, lengths = policy.reset(n), np.ones(n, bool), np.zeros(n, int)
    seen, steps = [observation], []
    while alive.any() and len(steps) < length:
        memory, action = policy.act(memory, observation, rng)
        state, observation, reward, terminated = real.step(state, action, rng, alive)
        seen.append(observation)
        steps.append((action, reward, terminated))
        lengths += alive
        alive = alive & ~terminated
    observations = np.stack(seen, axis=1)
    actions, rewards, terminations = (np.stack(column, axis=1) for column in zip(*steps, strict=True))
    return [
        Episode(observations[i, : t + 1], actions[i, :t], rewards[i, :t], terminations[i, :t], policy=name)
        for i, t in enumerate(lengths)
    ]
