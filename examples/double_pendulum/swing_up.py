"""Predict each of two real swing-up controllers from the other's runs, then with five of its own.

python examples/double_pendulum/swing_up.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
from controller import LIMITS, Controller
from pendulum import MEASURED, DoublePendulum

import offenv

HORIZON, OWN_RUNS = 329, 5


def load(folder: Path) -> list[dict]:
    logs = offenv.read_logs(folder, observation=MEASURED, action="tau_con?", exclude="policy.npz")
    return [
        {
            "observations": run.observations[: HORIZON + 1],
            "actions": run.actions[:HORIZON],
            "terminations": run.terminations[:HORIZON],
            "policy": folder.name,
        }
        for run in logs
    ]


def seconds_up(runs: list[dict]) -> float:
    tips = [run["observations"][1:] for run in runs]
    return float(np.mean([DoublePendulum().score(each, each, each)[0].sum() for each in tips]))


def predict(folder: Path, name: str, other: str) -> None:
    own, others, policy = load(folder / name), load(folder / other), Controller(folder / name)
    unseen = seconds_up(own[OWN_RUNS:])
    print(f"{name}: really {seconds_up(own):.2f} s up ({unseen:.2f} s in the runs that are never used below)")
    for label, logs, method in (
        (f"a plain residual, from the {other}'s runs", others, "residual"),
        (f"offenv, from the {other}'s runs", others, "auto"),
        (f"offenv, with {OWN_RUNS} of its own added", others + own[:OWN_RUNS], "auto"),
    ):
        found = offenv.evaluate(policy, DoublePendulum(), logs, horizon=HORIZON, method=method, name=name)
        low, high = found.interval
        print(f"  {label:<44}{found.value:5.2f} ({low:.2f} to {high:.2f}), {found.verdict}")
    print(f"  {'the simulator alone':<44}{found.sim_value:5.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Predict real double-pendulum swing-ups.")
    parser.add_argument("folder", type=Path, help="the folder that holds acrobot/ and pendubot/")
    folder = parser.parse_args().folder
    try:
        for name, other in zip(LIMITS, reversed(LIMITS), strict=True):
            predict(folder, name, other)
    except offenv.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
