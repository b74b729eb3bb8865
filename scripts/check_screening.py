"""Count the false alarms that the screening raises on clean logs, and time it.

python scripts/check_screening.py [--seeds 6] [--only generated] [--crazyflie FOLDER] [--so101 FOLDER MODEL]
    [--double-pendulum FOLDER]
"""

import argparse
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import offenv
from offenv.bench.generated.families import DEVELOPMENT, REPORTED, draw
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.suites import TASKS
from offenv.bench.summary import markdown
from offenv.bench.walking.tasks import walking_tasks
from offenv.checks.inspection import faults_in
from offenv.checks.screening import screen
from offenv.core.episodes import Logs
from offenv.simulators.open import open_simulator

FIRST_SEED = 500  # the thresholds were set on lower ones
EXAMPLES = Path(__file__).parents[1] / "examples"
Runs = Iterator[tuple[str, Any, Any]]  # a name, a simulator and logs


def small(seeds: range) -> Runs:
    for name, make in TASKS.items():
        task = make()
        yield from ((name, task.simulator, task.logs((10, 20, 50)[seed % 3], seed)) for seed in seeds)


def generated(seeds: range) -> Runs:
    for family in (each for each in (*DEVELOPMENT, *REPORTED) if each != "hopper"):
        for seed in range(seeds.start, seeds.start + 2 * len(seeds)):
            drawn = draw(family, seed)
            yield family, drawn.tasks["a"].simulator, drawn.tasks["a"].logs(drawn.episodes, seed)


def walkers(seeds: range) -> Runs:
    for name in ("hopper", "walker2d", "ant"):
        for seed in seeds:
            task = next(iter(walking_tasks(name, seed).values()))
            yield name, task.simulator, task.logs(10, seed)


def paper(seeds: range) -> Runs:
    for name in ("taxi", "cartpole", "reacher", "halfcheetah", "kinova"):
        experiment = EXPERIMENTS[name]
        task = next(iter(experiment.tasks(experiment.gap, experiment.delta).values()))
        yield from ((name, task.simulator, experiment.logs(task, 10, seed)) for seed in seeds)


def real(seeds: range, arguments: argparse.Namespace) -> Runs:
    """Yield each data set whole, and then random thirds of it, in their order."""

    def example(folder: str, module: str) -> Any:
        sys.path.insert(0, str(EXAMPLES / folder))
        return import_module(module)

    sets = {}
    if arguments.crazyflie:
        flights = example("crazyflie", "flights").load(arguments.crazyflie)[1]
        sets["crazyflie"] = example("crazyflie", "drone").Drone(), flights
    if arguments.so101:
        arm = example("so101", "arm")
        sets["so101"] = arm.simulator(arguments.so101[1]), arm.load(arguments.so101[0])
    if folder := arguments.double_pendulum:
        swing_up = example("double_pendulum", "swing_up")
        runs = swing_up.load(folder / "acrobot") + swing_up.load(folder / "pendubot")
        sets["double pendulum"] = swing_up.DoublePendulum(), runs
    for name, (sim, episodes) in sets.items():
        yield name, sim, episodes
        for seed in seeds:
            chosen = np.random.default_rng(seed).choice(len(episodes), len(episodes) // 3, replace=False)
            yield name, sim, [episodes[at] for at in np.sort(chosen)]


def measure(group: str, runs: Runs) -> dict[str, Any]:
    """Every second run loses its controllers' names, which help to tell controllers from robots."""
    alarms, warned, alone, seconds = [], [], [], []
    for at, (name, sim, episodes) in enumerate(runs):
        logs, opened = offenv.read_logs(episodes), open_simulator(sim)
        if at % 2:
            logs = Logs([replace(each, policy=None) for each in logs], logs.observation_names)
        began = time.process_time()
        found = screen(logs, opened).diagnostics
        seconds.append(time.process_time() - began)
        inspected = faults_in(logs)
        alarms.append(bool(found))
        warned.append(any(each.severity != "note" for each in found))
        alone.append(bool(inspected))
        for each in found or inspected:
            print(f"{name}{'' if found else ' (inspect)'}: {each.message}", file=sys.stderr)
    return {
        "logs": group,
        "runs": len(alarms),
        "any_finding": sum(alarms),
        "a_warning": sum(warned),
        "in_inspect": sum(alone),
        "core-seconds": fmean(seconds),
    }


def main() -> None:
    groups = {each.__name__: each for each in (small, generated, walkers, paper)}
    parser = argparse.ArgumentParser(description="Count the screening's false alarms on clean logs.")
    parser.add_argument("--seeds", type=int, default=6, help="for each system")
    parser.add_argument("--only", nargs="*", choices=groups, default=list(groups))
    parser.add_argument("--crazyflie", type=Path, metavar="FOLDER")
    parser.add_argument("--so101", type=Path, nargs=2, metavar=("FOLDER", "MODEL"))
    parser.add_argument("--double-pendulum", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", offenv.InputWarning)
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    rows = [measure(name, groups[name](seeds)) for name in arguments.only]
    if arguments.crazyflie or arguments.so101 or arguments.double_pendulum:
        rows.append(measure("real", real(seeds, arguments)))
    print(markdown(rows))


if __name__ == "__main__":
    main()
