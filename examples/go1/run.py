"""Predict bold gaits from gentle logs, on simulated stand-ins for a Go1, and score that against their truth.

python examples/go1/run.py MODELS go1_policy.onnx [--job A] [--seeds 1000 1001] [--quick] [--method auto]
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, median
from typing import Any

import stand_in
import task
from policy import Network, variants

import offenv
from offenv.bench.generated.metrics import metric_row
from offenv.bench.store import make_folder
from offenv.bench.summary import markdown
from offenv.parallel.fingerprint import fingerprint
from offenv.storage.atomic import replacing

LOGGED_EPISODES = 10


def kept(path: Path, work: Callable[[], str]) -> Path:
    """Do the work that gives a file's text, unless an earlier run has."""
    if not path.exists():
        text = work()
        with replacing(path) as file:
            file.write(text.encode())
    return path


def measure(arguments: argparse.Namespace, seed: int) -> dict[str, Any]:
    """Find one robot's truths and offenv's estimates. A change to offenv's code renews only the estimates."""
    job, episodes = arguments.job, arguments.truth_episodes
    robot = stand_in.drawn_robot(job, arguments.models, seed, parameters_only=arguments.parameters_only)
    gentle, bold = variants(job, Network(arguments.policy))
    metrics = task.metrics(job)
    folder = arguments.results / f"{job}-{seed}{'-parameters-only' if arguments.parameters_only else ''}"
    make_folder(folder)
    logs = kept(folder / "logs.jsonl", lambda: stand_in.logs(robot, gentle, LOGGED_EPISODES, seed))
    truths = kept(
        folder / f"truths-{episodes}.json",
        lambda: json.dumps(
            {name: stand_in.truth(robot, each, episodes, metrics) for name, each in bold.items()}
        ),
    )

    def predict() -> str:
        sim = (task.walking if job == "A" else task.following)(arguments.models)
        options, began = {"method": arguments.method, "quick": arguments.quick}, time.perf_counter()
        found = offenv.compare(bold, sim, logs, horizon=task.HORIZON, seed=seed, metrics=metrics, **options)
        seconds = time.perf_counter() - began
        estimates = {name: estimate.to_dict() for name, estimate in found.items()}
        return json.dumps({"seconds": seconds, "estimates": estimates, "faults": asdict(robot.faults)})

    name = f"{arguments.method}{'-quick' if arguments.quick else ''}-{fingerprint()}.json"
    result = json.loads(kept(folder / name, predict).read_bytes())
    return {"seed": seed, "truths": json.loads(truths.read_bytes()), **result}


def policy_rows(robot: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for name, stored in robot["estimates"].items():
        estimate, truth = offenv.Estimate.from_dict(stored), robot["truths"][name]
        low, high = estimate.interval
        rows.append(
            {
                "policy": name,
                "truth": truth["value"],
                "truth_error": truth["error"],
                "simulator": estimate.sim_value,
                "offenv": estimate.value,
                "interval": f"{low:.2f} to {high:.2f}",
                "half-width": (high - low) / 2,
                "held": low <= truth["value"] <= high,
                "verdict": estimate.verdict,
                "real_falls": truth["fall_rate"],
                "predicted_falls": estimate.termination_probability,
            }
        )
    return rows


def summary(label: str, robots: list[dict[str, Any]]) -> dict[str, Any]:
    rows = [row for robot in robots for row in policy_rows(robot)]
    simulators, error = (
        fmean(abs(row[key] - row["truth"]) for row in rows) for key in ("simulator", "offenv")
    )
    return {
        "robot": label,
        "simulator_error": simulators,
        "offenv_error": error,
        "ratio": error / simulators,
        "held": f"{sum(row['held'] for row in rows)} of {len(rows)}",
        "median_half-width": median(row["half-width"] for row in rows),
        "unsupported": sum(row["verdict"] == "unsupported" for row in rows),
        "real_falls": fmean(row["real_falls"] for row in rows),
        "seconds": fmean(robot["seconds"] for robot in robots),
    }


def metric_rows(robots: list[dict[str, Any]]) -> list[dict[str, Any]]:
    pairs: dict[str, list[Any]] = {}
    for robot in robots:
        for policy, stored in robot["estimates"].items():
            for name, each in offenv.Estimate.from_dict(stored).metrics.items():
                pairs.setdefault(name, []).append((each, robot["truths"][policy]["metrics"][name]))
    return [{"metric": name, **metric_row(each)} for name, each in pairs.items()]


def show(robot: dict[str, Any]) -> None:
    faults = robot["faults"]
    print(f"Stand-in {robot['seed']}\n\n{markdown(policy_rows(robot))}\n")
    print(f"Drawn: a payload of {faults['payload']:.2f} kg, and a latency of {faults['latency']:.4f} s")
    estimate = offenv.Estimate.from_dict(next(iter(robot["estimates"].values())))
    for name, fitted in (getattr(estimate, "parameters", None) or {}).items():
        low, high = fitted.interval
        note = "" if fitted.identified else ", not identified"
        print(f"Fitted: {name} {fitted.value:.4g} ({low:.4g} to {high:.4g}{note})")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Predict bold gaits on simulated stand-ins for a Go1.")
    parser.add_argument("models", type=Path, help=f"the folder that holds {task.MODEL}")
    parser.add_argument("policy", type=Path, help="go1_policy.onnx")
    parser.add_argument("--job", choices=["A", "B"], default="A")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1000, 1005), help="one for each robot")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--quick", action="store_true", help="take offenv's quick look")
    parser.add_argument("--parameters-only", action="store_true", help="no fault that no parameter expresses")
    parser.add_argument("--truth-episodes", type=int, default=200, help="for each policy and robot")
    parser.add_argument("--results", type=Path, default=Path("offenv-results/go1"), help="to resume from")
    arguments = parser.parse_args()
    for path in (arguments.models / task.MODEL, arguments.policy):
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if min(arguments.seeds) < 0 or arguments.truth_episodes < 2:
        parser.error("a seed must be 0 or more, and --truth-episodes 2 or more")
    robots = []
    for seed in arguments.seeds:
        try:
            robots.append(measure(arguments, seed))
        except offenv.InputError as error:
            parser.error(str(error))
        show(robots[-1])
    print(markdown([*(summary(str(robot["seed"]), [robot]) for robot in robots), summary("all", robots)]))
    print(f"\n{markdown(metric_rows(robots))}")


if __name__ == "__main__":
    main()
