"""Wall time and peak memory, each job in a fresh process so that imports and compilation count."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from offenv.api import evaluate
from offenv.bench.demo import run_demo
from offenv.bench.gaps import GAP_TASKS
from offenv.bench.pendulum import pendulum_task
from offenv.bench.task import Task
from offenv.core.arrays import Array

_STEPS, _SIZES = 30_000, (100_000, 1_000_000)


def measure_speed() -> list[dict[str, Any]]:
    rows = [{"job": "offenv demo", **_cost(partial(run_demo, 0))}]
    for name, task in ({"dry-friction": GAP_TASKS["dry-friction"]()} | _gymnasium_tasks()).items():
        job = _evaluation(task, _STEPS)
        rows += [{"job": name, **_cost(job)}, {"job": f"{name}, quick", **_cost(partial(job, quick=True))}]
    return rows


def measure_scale() -> list[dict[str, Any]]:
    rows = []
    for name, task in _gymnasium_tasks().items():
        small, large = (_cost(_evaluation(task, steps)) for steps in _SIZES)
        for key in small:
            sizes = {
                f"{steps:,}_steps": each[key] for steps, each in zip(_SIZES, (small, large), strict=True)
            }
            rows.append({"system": name, "measure": key, **sizes, "ratio": large[key] / small[key]})
    return rows


def _gymnasium_tasks() -> dict[str, Task]:
    return {"Pendulum-v1": pendulum_task()} | ({"HalfCheetah-v5": _cheetah()} if find_spec("mujoco") else {})


def _evaluation(task: Task, steps: int) -> Callable[..., Any]:
    logs = task.logs(steps // int(task.horizon), 0)
    return partial(evaluate, task.policy, task.simulator, logs, horizon=task.horizon)


def _cost(job: Callable[[], Any]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as empty:
        began = time.perf_counter()
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            megabytes = pool.submit(_peak_megabytes, job, empty).result()
        return {"seconds": time.perf_counter() - began, "peak_MB": megabytes}


def _peak_megabytes(job: Callable[[], Any], cache: str) -> int:
    import resource  # not on Windows, where the other benchmarks should still run

    os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
    job()
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's size
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**20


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
