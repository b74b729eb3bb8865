"""A simulated stand-in for a real Go1: the same model, with faults drawn at random. No real robot is here."""

import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Box
from policy import HOME, Walk
from scipy.spatial.transform import Rotation
from task import COMMANDS, DT, HORIZON, MODEL, tracking

import offenv
from offenv.bench.task import Task
from offenv.bench.walking.faults import Faults, draw_faults
from offenv.bench.walking.robot import Copies, StandIn


class Go1(StandIn):
    """Job A's robot, which logs its base's velocity."""

    observation_space = Box(-np.inf, np.inf, (33,), np.float64)

    def __init__(self, folder: Path, faults: Faults) -> None:
        super().__init__(_spec(folder), faults, substeps=5)
        self.action_space = Box(*(self.model.actuator_ctrlrange.T - HOME) / 0.5, dtype=np.float64)

    def controls(self, action: np.ndarray) -> np.ndarray:
        return HOME + 0.5 * action

    def starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        qvel = np.zeros((n, self.model.nv))
        qvel[:, :6] = rng.uniform(-0.2, 0.2, (n, 6))
        return np.tile(self.model.key("home").qpos, (n, 1)), qvel

    def observe(
        self, qpos: np.ndarray, qvel: np.ndarray, previous: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        return _signals(qpos, qvel)

    def outcome(self, before: np.ndarray, action: np.ndarray, state: Copies) -> tuple[np.ndarray, np.ndarray]:
        seen = state.observation
        return DT * seen[:, 0], seen[:, 8] > -0.5


class BlindGo1(Go1):
    """Job B's robot: no base velocity, differenced joint speeds, and one random command an episode."""

    def observe(
        self, qpos: np.ndarray, qvel: np.ndarray, previous: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        sensed = _signals(qpos, qvel)[:, 3:21]
        if previous is None:
            commands = rng.uniform(*np.transpose(COMMANDS), (len(qpos), 3))
            return np.hstack([sensed, np.zeros((len(qpos), 12)), commands])
        return np.hstack([sensed, (sensed[:, 6:] - previous[:, 6:18]) / DT, previous[:, 30:]])

    def outcome(self, before: np.ndarray, action: np.ndarray, state: Copies) -> tuple[np.ndarray, np.ndarray]:
        return tracking(state.observation), state.observation[:, 5] > -0.5


def drawn_robot(job: str, folder: Path, seed: int, *, parameters_only: bool = False) -> Go1:
    """Draw the robot of a seed, which has the same `faults` in both jobs."""
    faults = draw_faults(_spec(folder).compile(), DT, seed, parameters_only=parameters_only)
    return (Go1 if job == "A" else BlindGo1)(folder, faults)


def logs(robot: Go1, controllers: dict[str, Walk], episodes: int, seed: int) -> str:
    """Let the controllers take turns on the robot, and give their episodes as JSON Lines."""
    lines = []
    for episode in Task(None, robot, None, controllers, HORIZON).logs(episodes, seed):
        columns = ("observations", "actions", "rewards", "terminations")
        arrays = {name: getattr(episode, name).tolist() for name in columns}
        lines.append(json.dumps({"policy": episode.policy, **arrays}) + "\n")
    return "".join(lines)


def truth(
    robot: Go1, policy: Walk, episodes: int, metrics: Mapping[str, offenv.Metric] | None = None
) -> dict[str, Any]:
    """Measure a policy's mean return on the robot, its standard error, its falls, and each metric's mean."""
    rng, metrics = np.random.default_rng(0), metrics or {}
    state, obs = robot.reset(episodes, rng)
    memory, returns, steps = policy.reset(episodes), np.zeros(episodes), np.zeros(episodes)
    totals = {name: np.zeros(episodes) for name in metrics}
    for _ in range(HORIZON):
        standing, before = state.running.copy(), obs
        memory, action = policy.act(memory, obs, rng)
        action = np.clip(action, robot.action_space.low, robot.action_space.high)
        state, obs, reward, _ = robot.step(state, action, rng)
        returns, steps = returns + standing * reward, steps + standing
        for name, metric in metrics.items():
            hidden = [state.physics] if "state" in inspect.signature(metric.function).parameters else []
            totals[name] += standing * metric.function(before, action, obs, *hidden)
    error, falls = returns.std(ddof=1) / np.sqrt(episodes), 1 - state.running.mean()
    means = {name: np.mean(total / steps) for name, total in totals.items()} | {"termination": falls}
    return {"value": returns.mean(), "error": error, "fall_rate": falls, "metrics": means}


def _signals(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """A free joint's linear velocity is in the world's frame, and its angular velocity in the body's."""
    to_base = Rotation.from_quat(qpos[:, 3:7], scalar_first=True).inv()
    gravity = to_base.apply([0.0, 0.0, -1.0])
    return np.hstack([to_base.apply(qvel[:, :3]), qvel[:, 3:6], gravity, qpos[:, 7:], qvel[:, 6:]])


def _spec(folder: Path) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_file(str(folder / MODEL))
    for shown in [geom for geom in spec.geoms if geom.meshname] + list(spec.meshes):
        spec.delete(shown)
    spec.option.iterations = 4
    return spec
