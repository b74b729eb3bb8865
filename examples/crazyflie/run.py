"""Predict each policy's real flight time from the flights of other policies only.

python examples/crazyflie/run.py FOLDER [--picture flights.png] [--seed 0]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from drone import Drone
from flights import HORIZON, flight_time, load
from picture import draw
from scipy.stats import spearmanr

import offenv

FOLDS = 3


def backtest(folder: Path, seed: int) -> tuple[dict[str, float], dict[str, offenv.Estimate]]:
    """Each policy's real mean flight time, and its estimate from logs that do not hold its flights."""
    pilots, flights = load(folder)
    if len(pilots) < FOLDS:
        raise offenv.InputError(
            f"{folder} holds {len(pilots)} policies with flights. At least {FOLDS} are needed."
        )
    names, estimates = list(pilots), {}
    for fold in range(FOLDS):
        held_out = {name: pilots[name] for name in names[fold::FOLDS]}
        logs = [flight for name in names if name not in held_out for flight in flights[name]]
        print(
            f"Fold {fold + 1} of {FOLDS}: {len(held_out)} policies from {len(logs)} flights", file=sys.stderr
        )
        estimates |= offenv.compare(held_out, Drone(), logs, horizon=HORIZON, seed=seed)
    real = {name: float(np.mean([flight_time(flight) for flight in flights[name]])) for name in names}
    return real, estimates


def report(real: dict[str, float], estimates: dict[str, offenv.Estimate]) -> None:
    print(f"{'Flight time (s)':<16}{'real':>6}{'simulator':>11}{'offenv':>8}   90% interval   verdict")
    for name in sorted(real, key=real.__getitem__):
        each, (low, high) = estimates[name], estimates[name].interval
        numbers = f"{real[name]:6.1f}{each.sim_value:11.1f}{each.value:8.1f}   {low:4.1f} to {high:4.1f}"
        print(f"{name:<16}{numbers}   {each.verdict}")
    truth = np.array(list(real.values()))
    print(f"\n{'':<10}{'mean absolute error':>20}{'Spearman':>10}")
    for label, field in (("simulator", "sim_value"), ("offenv", "value")):
        predicted = np.array([getattr(estimates[name], field) for name in real])
        print(f"{label:<10}{np.abs(predicted - truth).mean():18.2f} s{spearmanr(predicted, truth)[0]:10.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Predict real Crazyflie flight times from other policies' flights."
    )
    parser.add_argument("folder", type=Path, help="the folder that holds logs/PWM and models/PWM")
    parser.add_argument("--picture", type=Path, default=Path("crazyflie.png"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not arguments.picture.parent.is_dir():
        parser.error(f"there is no folder {arguments.picture.parent} for the picture")
    try:
        real, estimates = backtest(arguments.folder, arguments.seed)
    except offenv.InputError as error:
        parser.error(str(error))
    report(real, estimates)
    draw(real, estimates, arguments.picture)
    print(f"\nThe picture is in {arguments.picture}")


if __name__ == "__main__":
    main()
