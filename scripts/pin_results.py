"""Check that a refactoring changes no number.

Run `record FOLDER` before the change and `compare FOLDER` after it, on one machine: rollouts magnify
rounding, so another processor gives other digits. It compares estimates, and how saved groundings step.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import offenv
from offenv.bench.coverage import COVERAGE_TASKS
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS, slider_task, swing_task
from offenv.bench.machines import Slider, Swing
from offenv.bench.task import Task

TASKS = GAP_TASKS | NO_GAP_TASKS | EXACT_TASKS | COVERAGE_TASKS
TASKS |= {
    "strong-motor": lambda: slider_task(Slider(), Slider(mass=0.6), (8.0, 2.0)),
    "late-swing": lambda: swing_task(Swing(gravity=12.5, drag=0.3, late=True, jitter=0.5)),
}
_FULL = (
    *("actuator-lag", "dry-friction", "sensor-noise", "calmer-gusts", "falling-pole", "strong-motor"),
    *("late-swing", "exact-gusts", "slippery-grid", "tabular-rewards", "no-sync"),
)
CASES = {name: (name, {}) for name in _FULL} | {
    "quick-delay": ("actuator-delay", {"quick": True}),
    "quick-pole": ("falling-pole", {"quick": True}),
    "quick-grid": ("slippery-grid", {"quick": True}),
    "quick-no-sync": ("no-sync", {"quick": True}),
    "beta-dice-grid": ("slippery-grid", {"method": "beta-dice"}),
}


def measure(name: str, folder: Path, recording: bool) -> dict[str, object]:
    system, options = CASES[name]
    task = TASKS[system]()
    task = replace(task, horizon=min(task.horizon, 60))
    logs, found, file = task.logs(12, 0), {}, folder / f"{name}.npz"
    common = {"gamma": task.gamma, "horizon": task.horizon, **options}
    if not options and system != "no-sync":
        grounded = offenv.ground(task.simulator, logs)
        if recording:
            grounded.save(file)
        found["fresh"] = mean_return(grounded, task)
        found["stored"] = mean_return(offenv.GroundedSimulator.load(file, task.simulator), task)
        found["corrections"] = list(grounded.corrections)
        common["grounded"] = grounded
    estimate = offenv.evaluate(task.policy, task.simulator, logs, **common)
    return found | {key: estimate.to_dict()[key] for key in ("value", "interval", "sim_value", "verdict")}


def mean_return(simulator: offenv.GroundedSimulator, task: Task) -> float:
    rng, total, alive = np.random.default_rng(0), np.zeros(64), np.ones(64, bool)
    state, observation = simulator.reset(64, rng)
    for _ in range(int(task.horizon)):
        state, observation, reward, terminated = simulator.step(state, task.policy(observation, rng), rng)
        total, alive = total + alive * reward, alive & ~terminated
    return float(total.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    changed = []
    for name in arguments.cases:
        file = arguments.folder / f"{name}.json"
        found = measure(name, arguments.folder, arguments.action == "record")
        if arguments.action == "record":
            file.write_text(json.dumps(found))
        elif found != (pinned := json.loads(file.read_text())):
            changed.append(name)
            print(f"{name} changed:\n  was {pinned}\n  now {found}", flush=True)
    raise SystemExit(f"Changed: {', '.join(changed)}" if changed else 0)


if __name__ == "__main__":
    main()
