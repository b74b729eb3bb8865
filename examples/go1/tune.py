"""Tune a gait for a simulated stand-in for a Go1, and score that against tuning on the truth.

python examples/go1/tune.py MODELS go1_policy.onnx [--seeds 1000 1001]
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path
from typing import Any

import stand_in
import task
from policy import Network, Walk, variants
from run import kept

import offenv
from offenv.bench.generated.tuning import best_settings, scored, tuning_row
from offenv.bench.store import make_folder
from offenv.bench.summary import markdown
from offenv.bench.walking.faults import Faults
from offenv.parallel.fingerprint import fingerprint

RANGES = {"pace": (1.5, 0.5, 3.5), "smoothing": (0.2, 0.0, 0.8), "strength": (1.0, 0.7, 1.6)}
LOGGED_EPISODES, TRUTH_EPISODES = 24, 100
GENERATIONS, SEARCH_EPISODES = 12, 6  # for tuning on a robot that can be run at will


def measure(arguments: argparse.Namespace, seed: int) -> dict[str, Any]:
    """Start from the best settings for the nominal model, as a team that tuned in simulation would."""
    network, folder = Network(arguments.policy), arguments.results
    robot = stand_in.drawn_robot("A", arguments.models, seed)

    def metres(system: stand_in.Go1, episodes: int, settings: dict[str, float]) -> float:
        return float(stand_in.truth(system, Walk(network, **settings), episodes)["value"])

    def best_for(system: stand_in.Go1, name: str) -> dict[str, float]:
        search = partial(best_settings, partial(metres, system, SEARCH_EPISODES), RANGES, GENERATIONS, 0)
        return json.loads(kept(folder / f"best-{name}.json", lambda: json.dumps(search())).read_bytes())

    start, best = best_for(stand_in.Go1(arguments.models, Faults()), "nominal"), best_for(robot, str(seed))
    logging = variants("A", network)[0] | {"start": Walk(network, **start)}
    logs = kept(folder / f"logs-{seed}.jsonl", lambda: stand_in.logs(robot, logging, LOGGED_EPISODES, seed))

    def tune() -> str:
        settings = {name: (start[name], low, high) for name, (_, low, high) in RANGES.items()}
        sim, began = task.walking(arguments.models), time.process_time()
        tuned = offenv.tune(partial(Walk, network), settings, sim, logs, horizon=task.HORIZON, seed=seed)
        seconds, scores = (
            time.process_time() - began,
            scored(tuned, best, partial(metres, robot, TRUTH_EPISODES)),
        )
        return json.dumps({"tuning": tuned.to_dict(), "scores": scores | {"cpu_seconds": seconds}})

    result = json.loads(kept(folder / f"tuned-{seed}-{fingerprint()}.json", tune).read_bytes())
    print(
        f"Stand-in {seed}\n\n{offenv.Tuning.from_dict(result['tuning'])}\n\nThe best settings are {best}\n",
        flush=True,
    )
    return {"robot": str(seed), **result["scores"]}


def main() -> None:
    parser = argparse.ArgumentParser(description="Tune a gait for simulated stand-ins for a Go1.")
    parser.add_argument("models", type=Path, help=f"the folder that holds {task.MODEL}")
    parser.add_argument("policy", type=Path, help="go1_policy.onnx")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001], help="one for each robot")
    parser.add_argument("--results", type=Path, default=Path("offenv-results/go1-tuning"), help="to resume")
    arguments = parser.parse_args()
    for path in (arguments.models / task.MODEL, arguments.policy):
        if not path.is_file():
            parser.error(f"there is no file {path}")
    try:
        make_folder(arguments.results)
        robots = [measure(arguments, seed) for seed in arguments.seeds]
    except offenv.InputError as error:
        parser.error(str(error))
    print(f"{markdown(robots)}\n\n{markdown([tuning_row('Go1', robots)])}")


if __name__ == "__main__":
    main()
