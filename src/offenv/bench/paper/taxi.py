"""Taxi. On the real side an action is sometimes replaced by a random one."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
from gymnasium.envs.toy_text.taxi import TaxiEnv
from gymnasium.spaces import Discrete

from offenv.bench.paper.base_policies import SometimesRandom, trained
from offenv.bench.paper.experiment import Experiment
from offenv.bench.task import Task
from offenv.core.arrays import Array

STATES, ACTIONS = 500, 6
GAMMA, HORIZON = 0.9, 150


@cache
def rules() -> tuple[Array, Array, Array, Array]:
    """Gymnasium's next state, reward and termination, each `(states, actions)`, and its starts."""
    env: Any = TaxiEnv()
    table = np.array([[env.P[state][action][0][1:] for action in range(ACTIONS)] for state in range(STATES)])
    starts = np.flatnonzero(env.initial_state_distrib)
    return table[..., 0].astype(int), table[..., 1].astype(float), table[..., 2].astype(bool), starts


@dataclass(frozen=True)
class Taxi:
    slip: float = 0.0

    observation_space: ClassVar = Discrete(STATES)
    action_space: ClassVar = Discrete(ACTIONS)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        state = rng.choice(rules()[3], n)
        return state, state

    def step(self, state: Array, action: Array, rng: np.random.Generator) -> tuple[Array, ...]:
        random = rng.integers(ACTIONS, size=len(state))
        taken = state, np.where(rng.random(len(state)) < self.slip, random, action)
        following, reward, terminated, _ = rules()
        return following[taken], following[taken], reward[taken], terminated[taken]

    def sync(self, state: Array, obs: Array) -> Array:
        return obs

    def value(self, best: Array, noise: float) -> float:
        """By dynamic programming, for a policy that takes `best[state]` unless it acts at random."""
        following, reward, terminated, starts = rules()
        random = 1 - (1 - noise) * (1 - self.slip)
        chance = random / ACTIONS + (1 - random) * np.eye(ACTIONS)[best]
        values = np.zeros(STATES)
        for _ in range(HORIZON):
            values = np.sum(chance * (reward + GAMMA * ~terminated * values[following]), axis=1)
        return float(values[starts].mean())


def _tasks(slip: float, delta: float) -> dict[str, Task]:
    best, real = trained("taxi"), Taxi(slip)
    driver = {"behaviour": SometimesRandom(best.take, ACTIONS, delta)}
    return {
        str(alpha): Task(
            Taxi(),
            real,
            SometimesRandom(best.take, ACTIONS, alpha),
            driver,
            HORIZON,
            GAMMA,
            exact_value=real.value(best, alpha),
        )
        for alpha in (0.01, 0.1, 0.2)
    }


EXPERIMENT = Experiment(
    "Taxi",
    _tasks,
    gap=0.1,
    delta=0.3,
    swept_target="0.1",
    deltas=(0.2, 0.3, 0.4),
    gaps=(0.1, 0.2, 0.3, 0.7),
    gap_percent=lambda slip: 100 * slip,
    gap_label="Slips, % of steps",
    counts_steps=True,
)
