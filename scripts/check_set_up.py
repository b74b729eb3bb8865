"""Count the set-up check's false alarms on clean logs, and how many planted mistakes it undoes.

python scripts/check_set_up.py [--go1 MODELS go1_policy.onnx] [--crazyflie FOLDER] [--so101 FOLDER MODEL]
                               [--double-pendulum FOLDER] [--seeds 100 101 102] [--only clean|mistakes]
"""

import argparse
import ast
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import offenv
from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS
from offenv.bench.generated.families import DEVELOPMENT, REPORTED, draw
from offenv.bench.paper.plan import EXPERIMENTS, FIVE
from offenv.bench.summary import markdown
from offenv.bench.task import Task
from offenv.bench.walking.walkers import WALKERS
from offenv.checks.mistakes import find_mistakes
from offenv.checks.screening import screen
from offenv.core.budget import FULL
from offenv.core.episodes import Logs
from offenv.simulators.open import open_simulator

EPISODES, DEGREES = 10, 180 / np.pi
Change = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class System:
    family: str
    name: str
    draw: Callable[[int], tuple[Any, Any]]  # a seed's simulator and logs


def fixed(family: str, name: str, simulator: Any, logs: Callable[[int], Any]) -> System:
    return System(family, name, lambda seed: (simulator, logs(seed)))


def example(folder: str, module: str) -> Any:
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples" / folder))
    return import_module(module)


def of_task(family: str, name: str, task: Task) -> System:
    return fixed(family, name, task.simulator, partial(task.logs, EPISODES))


def of_real(family: str, name: str, simulator: Any, episodes: list[Any]) -> System:
    """Each seed draws other episodes."""

    def some(seed: int) -> list[Any]:
        return [episodes[at] for at in np.random.default_rng(seed).permutation(len(episodes))[:EPISODES]]

    return fixed(family, name, simulator, some)


def simulated() -> Iterator[System]:
    for name, make in (GAP_TASKS | NO_GAP_TASKS).items():
        yield of_task("Small systems", name, make())
    for name in FIVE:
        each = EXPERIMENTS[name]
        yield of_task("The paper's five", name, next(iter(each.tasks(each.gap, each.delta).values())))

    def drawn(name: str, seed: int) -> tuple[Any, Logs]:
        task = next(iter(draw(name, seed).tasks.values()))
        return task.simulator, task.logs(EPISODES, seed)

    for name in dict.fromkeys((*DEVELOPMENT, *REPORTED, *WALKERS)):
        yield System("Walkers" if name in WALKERS else "Generated systems", name, partial(drawn, name))


def go1(models: Path, network: Path) -> Iterator[System]:
    policy, task, stand_in = (example("go1", module) for module in ("policy", "task", "stand_in"))

    def walks(job: str, seed: int) -> Logs:
        gentle = policy.variants(job, policy.Network(network))[0]
        return Task(None, stand_in.drawn_robot(job, models, seed), None, gentle, 100).logs(EPISODES, seed)

    def with_targets(seed: int) -> list[Any]:
        return [replace(each, actions=policy.HOME + 0.5 * each.actions) for each in walks("A", seed)]

    yield fixed("Go1", "go1-a", task.walking(models), partial(walks, "A"))
    yield fixed("Go1", "go1-b", task.following(models), partial(walks, "B"))
    takes_targets = offenv.MujocoSimulator(
        models / task.MODEL,
        observe=["base_linear_velocity", *task.SENSED],
        reward=lambda obs, action, next_obs: task.DT * next_obs[:, 0],
        substeps=5,
        options={"iterations": 4},
    )
    yield fixed("Go1", "go1-targets", takes_targets, with_targets)


def systems(arguments: argparse.Namespace) -> Iterator[System]:
    yield from simulated()
    if arguments.go1:
        yield from go1(*arguments.go1)
    if arguments.crazyflie:
        flights = example("crazyflie", "flights").load(arguments.crazyflie)[1]
        yield of_real("Real Crazyflie", "crazyflie", example("crazyflie", "drone").Drone(), flights)
    if arguments.so101:
        arm = example("so101", "arm")
        yield of_real("Real SO-101", "so101", arm.simulator(arguments.so101[1]), arm.load(arguments.so101[0]))
    for name in ("acrobot", "pendubot") if arguments.double_pendulum else ():
        model = example("double_pendulum", "pendulum")
        columns = {"observation": model.MEASURED, "action": "tau_con?", "exclude": "policy.npz"}
        runs = offenv.read_logs(arguments.double_pendulum / name, **columns)
        yield of_real("Real double pendulum", name, model.DoublePendulum(), list(runs))


def taking(columns: Any, sources: Any) -> Change:
    def change(values: np.ndarray) -> np.ndarray:
        changed = values.copy()
        changed[:, columns] = values[:, sources]
        return changed

    return change


def times(columns: Any, factor: float) -> Change:
    return lambda values: values * np.where(np.isin(np.arange(values.shape[1]), columns), factor, 1)


def planted() -> dict[str, dict[str, tuple[Change | None, Change | None]]]:
    """List each system's mistakes, as changes to its observations and to its actions."""
    home, every = np.array([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2), np.arange(12)
    by_type, left_first = (every.reshape(4, 3)[legs].T.ravel() for legs in ([0, 1, 2, 3], [1, 0, 3, 2]))
    shuffled = np.random.default_rng(0).permutation(12)

    def joints(order: np.ndarray, first: int = 9) -> Change:
        return taking(np.arange(first, first + 24), np.r_[first + order, first + 12 + order])

    def in_body(obs: np.ndarray, turn: Rotation, first: int) -> np.ndarray:
        return np.hstack([obs[:, :first], turn.inv().apply(obs[:, first : first + 3]), obs[:, first + 3 :]])

    return {
        "go1-a": {
            "actions by joint type": (None, taking(every, by_type)),
            "observations by joint type": (joints(by_type), None),
            "both by joint type, left legs first": (joints(left_first), taking(every, left_first)),
            "actions in a random order": (None, taking(every, shuffled)),
            "joints in a random order": (joints(shuffled), None),
            "joint targets for actions": (None, lambda actions: home + 0.5 * actions),
            "angles relative to home": (lambda obs: obs - np.r_[np.zeros(9), home, np.zeros(12)], None),
            "one joint the other way round": (times([10, 22], -1), times([1], -1)),
        },
        "go1-b": {"both by joint type": (joints(by_type, 6), taking(every, by_type))},
        "go1-targets": {
            "raw network outputs": (None, lambda targets: (targets - home) / 0.25),
            "both in degrees": (times(np.r_[3:6, 9:33], DEGREES), times(every, DEGREES)),
        },
        "ant": {
            "quaternion as xyzw": (taking([1, 2, 3, 4], [2, 3, 4, 1]), None),
            "velocity in the body's frame": (
                lambda obs: in_body(obs, Rotation.from_quat(obs[:, [2, 3, 4, 1]]), 13),
                None,
            ),
            "actions by joint type": (None, taking(np.arange(8), [0, 2, 4, 6, 1, 3, 5, 7])),
        },
        "walker2d": {"legs' actions swapped": (None, taking(np.arange(6), [3, 4, 5, 0, 1, 2]))},
        "hopper": {"angles in degrees": (times(np.r_[1:5, 7:11], DEGREES), None)},
        "crazyflie": {
            "angles in degrees": (times(np.r_[6:12], DEGREES), None),
            "position in millimetres": (times([0, 1, 2], 1000), None),
            "velocity in the body's frame": (
                lambda obs: in_body(obs, Rotation.from_euler("xyz", obs[:, 6:9]), 3),
                None,
            ),
            "motors in another order": (None, taking([0, 1, 2, 3], [1, 2, 3, 0])),
        },
        "so101": {
            "both in degrees": (times(every, DEGREES), times(every, DEGREES)),
            "two actions swapped": (None, taking([1, 2], [2, 1])),
        },
        "acrobot": {"velocities before angles": (taking([0, 1, 2, 3], [2, 3, 0, 1]), None)},
    }


def check(simulator: Any, logs: Any, seed: int) -> tuple[list[offenv.Diagnostic], float]:
    """Return what is more than a note, and the core-seconds that finding it took."""
    sim = open_simulator(simulator)
    screened, began = screen(logs, sim), time.process_time()
    found = find_mistakes(sim, screened.uncut or screened.logs, seed, FULL)
    return [each for each in found if each.severity != "note"], time.process_time() - began


def printed_options(found: list[offenv.Diagnostic]) -> dict[str, Any]:
    printed = re.search(r"read_logs\(\.\.\., .*?\)", " ".join(each.message for each in found))
    keywords = ast.parse(printed[0], mode="eval").body.keywords if printed else []
    return {each.arg: ast.literal_eval(each.value) for each in keywords}


def outcome(clean: Logs, changes: tuple[Change | None, ...], simulator: Any, seed: int) -> tuple[str, float]:
    """Plant a mistake, and see whether the printed options bring back the clean logs, to a hundredth."""
    see, act = (change or np.copy for change in changes)
    wrong = [replace(each, observations=see(each.observations), actions=act(each.actions)) for each in clean]
    found, seconds = check(simulator, wrong, seed)
    if not found:
        return "missed", seconds
    mended = offenv.read_logs(wrong, **printed_options(found))
    same = all(
        np.allclose(getattr(one, field), getattr(other, field), rtol=0.01, atol=0.01)
        for one, other in zip(mended, clean, strict=False)
        for field in ("observations", "actions")
        if len(one) == len(other)
    )
    return "undone" if same and len(mended[0]) == len(clean[0]) else "alarm only", seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the check for mistakes in the set-up.")
    parser.add_argument("--go1", type=Path, nargs=2, metavar=("MODELS", "POLICY"))
    parser.add_argument("--crazyflie", type=Path, metavar="FOLDER")
    parser.add_argument("--so101", type=Path, nargs=2, metavar=("FOLDER", "MODEL"))
    parser.add_argument("--double-pendulum", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 103))
    parser.add_argument("--only", choices=["clean", "mistakes"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", offenv.InputWarning)
    clean: dict[str, list[tuple[bool, float]]] = {}
    wrong: dict[tuple[str, str], list[tuple[str, float]]] = {}
    for system in systems(arguments):
        mistakes = {} if arguments.only == "clean" else planted().get(system.name, {})
        for seed in arguments.seeds if mistakes or arguments.only != "mistakes" else ():
            simulator, episodes = system.draw(seed)
            logs = offenv.read_logs(episodes)
            if arguments.only != "mistakes":
                found, seconds = check(simulator, logs, seed)
                clean.setdefault(system.family, []).append((bool(found), seconds))
                for each in found:
                    print(f"False alarm on {system.name}, seed {seed}: {each.message}", file=sys.stderr)
            for name, changes in mistakes.items():
                result = outcome(logs, changes, simulator, seed)
                wrong.setdefault((system.name, name), []).append(result)
    rows = [
        {"clean logs": family, "runs": len(runs), "false alarms": sum(alarm for alarm, _ in runs)}
        | cost(runs)
        for family, runs in clean.items()
    ]
    outcomes = [
        {"system": system, "mistake": name}
        | {kind: sum(each == kind for each, _ in runs) for kind in ("undone", "alarm only", "missed")}
        | cost(runs)
        for (system, name), runs in wrong.items()
    ]
    print("\n\n".join(markdown(table) for table in (rows, outcomes) if table))


def cost(runs: list[tuple[Any, float]]) -> dict[str, str]:
    return {"core-seconds": f"{np.mean([seconds for _, seconds in runs]):.2f}"}


if __name__ == "__main__":
    main()
