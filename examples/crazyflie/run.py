"""Predict each policy's real flight time from the flights of other policies only.

python examples/crazyflie/run.py FOLDER [--picture flights.png] [--report flights.html] [--seed 0]
    [--no-parameters]
"""

import argparse
from pathlib import Path

from drone import Drone
from flights import HORIZON, load
from picture import draw

import offenv

FOLDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Predict real Crazyflie flight times from other policies' flights."
    )
    parser.add_argument("folder", type=Path, help="the folder that holds logs/PWM and models/PWM")
    parser.add_argument("--picture", type=Path, default=Path("crazyflie.png"))
    parser.add_argument("--report", type=Path, help="also write an HTML report to this file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-parameters", action="store_true", help="fit no physical parameters")
    arguments = parser.parse_args()
    for path in filter(None, (arguments.picture, arguments.report)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent} for {path.name}")
    options = {"seed": arguments.seed} | ({"parameters": {}} if arguments.no_parameters else {})
    try:
        pilots, flights = load(arguments.folder)
        found = offenv.backtest(pilots, Drone(), flights, folds=FOLDS, horizon=HORIZON, **options)
    except offenv.InputError as error:
        parser.error(str(error))
    print(f"Flight time in seconds\n\n{found}")
    draw(found, arguments.picture)
    if arguments.report:
        offenv.write_report(found, arguments.report)
    print(f"\nThe picture is in {arguments.picture}")


if __name__ == "__main__":
    main()
