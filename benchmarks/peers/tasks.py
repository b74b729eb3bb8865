"""The three tasks, and their logs. Every contestant imports this, whatever environment it runs in."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from offenv.bench.paper import halfcheetah, reacher
from offenv.bench.pendulum import pendulum_task
from offenv.bench.task import Task

# The peers can only estimate an infinite discounted sum, with a deterministic policy at their best.
GAMMA = 0.95
LOGGED_STEPS, STARTS = 30_000, 10_000
NAMES = ("Pendulum", "Reacher", "HalfCheetah")


def task_named(name: str) -> Task:
    task = pendulum_task()
    if name != "Pendulum":
        experiment = {"Reacher": reacher, "HalfCheetah": halfcheetah}[name].EXPERIMENT
        task = experiment.tasks(experiment.gap, experiment.delta)["0.0"]
    return replace(
        task, policy=task.policy.base, gamma=GAMMA, horizon=math.inf, episode_length=int(task.horizon)
    )


def record(task: Task, seed: int) -> dict[str, np.ndarray]:
    """Episodes of the stand-in from a plain Gymnasium loop, and many starts to read a peer's Q at."""
    env, rng, controllers = task.real(), np.random.default_rng(seed), list(task.controllers.values())
    env.reset(seed=seed)
    episodes = []
    for index in range(LOGGED_STEPS // task.episode_length):
        observations, actions, rewards = [env.reset()[0]], [], []
        for _ in range(task.episode_length):
            action = controllers[index % len(controllers)](observations[-1][None], rng)[0]
            actions.append(action.clip(env.action_space.low, env.action_space.high).astype(np.float32))
            observation, reward, *_ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        episodes.append((observations, actions, rewards))
    columns = zip(("observations", "actions", "rewards"), zip(*episodes, strict=True), strict=True)
    starts = np.array([env.reset()[0] for _ in range(STARTS)])
    return {name: np.array(column) for name, column in columns} | {"starts": starts}


class Standardised:
    """The logs and the policy in units that suit a network, as a careful user of a peer would give them."""

    def __init__(self, name: str, path: Path) -> None:
        logs, self._policy = np.load(path), task_named(name).policy
        self._mean, self._spread = (
            logs["observations"].mean(axis=(0, 1)),
            logs["observations"].std(axis=(0, 1)),
        )
        self._action_size = np.abs(logs["actions"]).max()
        self.reward_size = float(np.sqrt(np.mean(logs["rewards"] ** 2)))
        self.observations, self.starts = (
            ((logs[key] - self._mean) / self._spread).astype(np.float32) for key in ("observations", "starts")
        )
        self.actions = logs["actions"] / self._action_size
        self.rewards = (logs["rewards"] / self.reward_size).astype(np.float32)

    def policy(self, observations: np.ndarray) -> np.ndarray:
        return (self._policy(observations * self._spread + self._mean) / self._action_size).astype(np.float32)
