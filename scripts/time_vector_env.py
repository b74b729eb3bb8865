"""Time the vector environment beside offenv's own rollouts, with the same policy and number of copies.

OFFENV_CORES=1 python scripts/time_vector_env.py [--go1 MODELS go1_policy.onnx] [--cases car go1]
"""

import argparse
import sys
import time
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from train_on_grounded import task_of

import offenv
from offenv.bench.gaps import GAP_TASKS
from offenv.bench.store import make_folder
from offenv.bench.summary import markdown
from offenv.bench.task import Task
from offenv.core.budget import Budget
from offenv.core.cores import serial_algebra
from offenv.core.objective import Objective
from offenv.policies.open import open_policy
from offenv.rollouts.metrics import STANDARD_METRICS, Metric
from offenv.rollouts.run import roll_out

REPEATS = 3  # the fastest counts
GO1 = {"go1": False, "go1 flailing": True}


def generated(name: str, dither: float) -> Task:
    task = task_of(name, 1000)
    return replace(task, policy=replace(task.controllers["aim 1.0"], dither=dither))


def go1(models: Path, network: Path, *, flailing: bool) -> Task:
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / "go1"))
    import policy
    import stand_in
    import task

    gentle, bold = policy.variants("A", policy.Network(network))
    robot = stand_in.drawn_robot("A", models, 1000)
    acting = flail if flailing else next(iter(bold.values()))
    return Task(task.walking(models), robot, acting, gentle, 100)


def flail(obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Like a policy early in training, so that many robots fall."""
    return rng.normal(0, 1.5, (len(obs), 12))


def rates(task: Task, better: offenv.GroundedSimulator, copies: int, batches: int) -> dict[str, Any]:
    sim, horizon = copy(better._simulator), int(task.horizon)
    policy, env = open_policy(task.policy, sim.spec), better.as_vector_env(copies, horizon)
    sim.max_batch, terminated = copies, []

    def rollouts() -> float:
        metrics = {**STANDARD_METRICS, "steps": Metric(lambda step: np.ones(len(step.reward)))}
        run = (
            policy,
            sim,
            Objective(1.0, horizon),
            np.random.default_rng(0),
            Budget.of(False, copies * batches),
        )
        found = roll_out(*run, allowance=1e12, precision=0, metrics=metrics)
        terminated.append(found.terminated.mean())
        return found.metrics["steps"].sum()

    def vector() -> float:
        rng, memory, steps, (obs, _) = np.random.default_rng(0), policy.reset(copies), 0, env.reset(seed=0)
        for _ in range(batches * horizon):
            memory, action = policy.act(memory, obs.astype(float) if obs.ndim > 1 else obs, rng)
            obs, _, _, _, info = env.step(action)
            steps += info["_disagreement"].sum()  # a step that only resets a copy does not count
        return steps

    own, found = np.max([[per_second(rollouts), per_second(vector)] for _ in range(REPEATS)], axis=0)
    return {
        "copies": str(copies),
        "terminate": f"{np.mean(terminated):.0%}",
        "rollouts": f"{own:,.0f}",
        "vector environment": f"{found:,.0f}",
        "ratio": f"{found / own:.0%}",
    }


def per_second(run: Callable[[], float]) -> float:
    began = time.process_time()
    return run() / (time.process_time() - began)


def main() -> None:
    cases = {
        "quadrotor": partial(generated, "quadrotor", 0.1),
        "car": partial(generated, "car", 0.8),
        **{name: GAP_TASKS[name] for name in ("dead-zone", "falling-pole", "slippery-grid")},
    }
    parser = argparse.ArgumentParser(description="Time the vector environment beside offenv's rollouts.")
    parser.add_argument("--go1", type=Path, nargs=2, metavar=("MODELS", "POLICY"), help="as in examples/go1")
    parser.add_argument("--cases", nargs="+", choices=[*cases, *GO1])
    parser.add_argument("--results", type=Path, default=Path("offenv-results/speed"), help="for groundings")
    arguments = parser.parse_args()
    if arguments.go1:
        cases |= {name: partial(go1, *arguments.go1, flailing=each) for name, each in GO1.items()}
    if set(names := arguments.cases or cases) - set(cases):
        parser.error("the Go1's cases need --go1")
    make_folder(arguments.results)
    rows = []
    for name in names:
        task, path = cases[name](), arguments.results / f"{name.split()[0]}.npz"
        if not path.exists():
            offenv.ground(task.simulator, task.logs(5 if name in GO1 else 20, 1000)).save(path)
        better = offenv.GroundedSimulator.load(path, task.simulator)
        print(f"{name}: {better!r}", flush=True)
        for copies, batches in [(64, 2)] if name in GO1 else [(128, 8), (1024, 3)]:
            with serial_algebra():
                rows.append({"case": name, **rates(task, better, copies, batches)})
    print(f"\nSteps in a core-second.\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
