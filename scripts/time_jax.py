"""Time the jobs that use JAX, on the device that it finds. Run it once on each device, and compare.

python scripts/time_jax.py [JOB ...]
JAX_PLATFORMS=cpu python scripts/time_jax.py [JOB ...]
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import jax
import mujoco
import numpy as np

import offenv
from offenv.bench.gaps import GAP_TASKS
from offenv.bench.speed import _thrash
from offenv.bench.task import Task
from offenv.learning.compiled import device_name

sys.path.append(str(Path(__file__).parents[1] / "examples" / "training_simulators"))
import pendulum
from pendulum_mjx import mjx_pendulum

SEED = 5000
COPIES, STEPS = 4096, 3  # of the job that only steps
Job = Callable[[], float]


def evaluation(task: Task, episodes: int, **options: Any) -> Job:
    options |= {"horizon": task.horizon, "seed": SEED}
    logs = task.logs(episodes, SEED)
    return lambda: offenv.evaluate(task.policy, task.simulator, logs, **options).value


def cheetah() -> offenv.MjxSimulator:
    """Return Gymnasium's HalfCheetah in MJX."""
    model = mujoco.MjModel.from_xml_path(str(files("gymnasium.envs.mujoco") / "assets" / "half_cheetah.xml"))
    return offenv.MjxSimulator(
        model,
        substeps=5,
        reset=lambda data, key: data.replace(qvel=0.1 * jax.random.normal(key, (model.nv,))),
        reward=lambda obs, action, next_obs: next_obs[:, model.nq],
    )


def stepping(sim: offenv.JaxSimulator) -> Job:
    def mean_reward() -> float:
        rng = np.random.default_rng(SEED)
        (state, obs), total = sim.reset(COPIES, rng), 0.0
        for _ in range(STEPS):
            action = _thrash(obs[:, 1:], rng, 0.3)  # Gymnasium's observation has no x
            state, obs, reward, _ = sim.step(state, action, rng)
            total += float(np.mean(reward))
        return total / STEPS

    return mean_reward


JOBS: dict[str, Callable[[], Job]] = {
    **{
        method: partial(evaluation, GAP_TASKS["dry-friction"](), 300, method=method, gamma=0.99)
        for method in ("auto", "fqe", "gradientdice")
    },
    "mjx-pendulum": lambda: evaluation(replace(pendulum.task(), simulator=mjx_pendulum()), 30),
    "mjx-cheetah": lambda: stepping(cheetah()),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the jobs that use JAX, on the device that it finds.")
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"any of {', '.join(JOBS)}")
    names = parser.parse_args().jobs
    if unknown := [name for name in names if name not in JOBS]:
        parser.error(f"there is no job {unknown[0]!r}; choose among {', '.join(JOBS)}")
    jax.config.update("jax_enable_compilation_cache", False)
    print(f"JAX {jax.__version__} on {device_name()}")
    for name in names:
        job = JOBS[name]()
        for turn in ("with compiling", "again"):
            began = time.perf_counter()
            value = job()
            print(f"{name}, {turn}: {time.perf_counter() - began:.3g} s, value {value:.6g}", flush=True)


if __name__ == "__main__":
    main()
