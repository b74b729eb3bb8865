"""Wall time and peak memory, each job in a fresh process so that imports and compilation count."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

import gymnasium
import numpy as np

from offenv.api import evaluate
from offenv.bench.demo import run_demo
from offenv.bench.gaps import GAP_TASKS
from offenv.bench.task import Task
from offenv.core.arrays import Array

_STEPS = 30_000


def measure_speed() -> list[dict[str, Any]]:
    tasks = {"dry-friction": GAP_TASKS["dry-friction"](), "Pendulum-v1": _pendulum()}
    if find_spec("mujoco"):
        tasks["HalfCheetah-v5"] = _cheetah()
    jobs: dict[str, Callable[[], Any]] = {"offenv demo": partial(run_demo, 0)}
    for name, task in tasks.items():
        logs = task.logs(_STEPS // int(task.horizon), 0)
        jobs[f"{name}, {_STEPS:,} steps"] = partial(
            evaluate, task.policy, task.simulator, logs, horizon=task.horizon
        )
    rows = []
    for name, job in jobs.items():
        began = time.perf_counter()
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            megabytes = pool.submit(_peak_megabytes, job).result()
        rows.append({"job": name, "seconds": time.perf_counter() - began, "peak_MB": megabytes})
    return rows


def _peak_megabytes(job: Callable[[], Any]) -> int:
    import resource  # not on Windows, where the other benchmarks should still run

    job()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        2**20 if sys.platform == "darwin" else 2**10
    )


def _swing_up(obs: Array, rng: np.random.Generator, dither: float) -> Array:
    """Pump energy until near the top, then balance."""
    angle, speed = np.arctan2(obs[:, 1], obs[:, 0]), obs[:, 2]
    pump = -speed * (speed**2 / 2 + 15 * (obs[:, 0] - 1))
    torque = np.where(obs[:, 0] > 0.9, -10 * angle - 2 * speed, pump)
    return (np.clip(torque, -2, 2) + dither * rng.standard_normal(len(obs)))[:, None]


def _pendulum() -> Task:
    controllers = {"calm": partial(_swing_up, dither=0.7), "rough": partial(_swing_up, dither=1.5)}
    real = partial(gymnasium.make, "Pendulum-v1", g=13.0)
    return Task("Pendulum-v1", real, partial(_swing_up, dither=0.2), controllers, horizon=200)


def _thrash(obs: Array, rng: np.random.Generator, dither: float) -> Array:
    """Push each joint the way that it is moving. No gait, but it makes the contacts that cost time."""
    return 0.6 * np.tanh(0.2 * obs[:, 11:] - 2 * obs[:, 2:8]) + dither * rng.standard_normal((len(obs), 6))


def _cheetah() -> Task:
    def real() -> gymnasium.Env:
        env: Any = gymnasium.make("HalfCheetah-v5")
        env.unwrapped.model.body_mass[:] *= 1.3
        return env

    controllers = {"calm": partial(_thrash, dither=0.3), "rough": partial(_thrash, dither=0.5)}
    return Task("HalfCheetah-v5", real, partial(_thrash, dither=0.2), controllers, horizon=1000)
