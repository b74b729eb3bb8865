"""Predict each policy's real flight time from the flights of other policies only.

python examples/crazyflie/run.py FOLDER [--picture flights.png] [--report flights.html] [--seed 0]
    [--no-parameters] [--workers 2]
"""

import argparse
import math
from pathlib import Path
from statistics import median

from drone import Drone
from flights import HORIZON, load
from picture import draw

import offenv
from offenv.bench.summary import markdown
from offenv.parallel.cluster import connected
from offenv.trust.backtest import cross_calibrated

FOLDS = 3


def interval_row(label: str, result: offenv.Backtest) -> dict[str, object]:
    """Count the intervals that hold a policy's real mean, allowing for the noise of its three flights."""
    held, estimates = {}, result.estimates
    for name, each in estimates.items():
        real = result.real[name]
        reach = abs(each.interval[real.value > each.value] - each.value)
        held[name] = abs(real.value - each.value) <= math.hypot(reach, real.half_width) + 1e-9
    supported = [name for name, each in estimates.items() if each.verdict == "supported"]
    return {
        "intervals": label,
        "held": f"{sum(held.values())} of {len(held)}",
        "median_half-width": median((each.interval[1] - each.interval[0]) / 2 for each in estimates.values()),
        "supported": len(supported),
        "of_them_missed": sum(not held[name] for name in supported),
        "unsupported": sum(each.verdict == "unsupported" for each in estimates.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Predict real Crazyflie flight times from other policies' flights."
    )
    parser.add_argument("folder", type=Path, help="the folder that holds logs/PWM and models/PWM")
    parser.add_argument("--picture", type=Path, default=Path("crazyflie.png"))
    parser.add_argument("--report", type=Path, help="also write an HTML report to this file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-parameters", action="store_true", help="fit no physical parameters")
    parser.add_argument("--workers", type=int, help="processes to share the work, with the dask extra")
    arguments = parser.parse_args()
    for path in filter(None, (arguments.picture, arguments.report)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent} for {path.name}")
    options = {"seed": arguments.seed} | ({"parameters": {}} if arguments.no_parameters else {})
    try:
        pilots, flights = load(arguments.folder)
        with connected(arguments.workers, None) as client:
            found = offenv.backtest(
                pilots, Drone(), flights, folds=FOLDS, horizon=HORIZON, client=client, **options
            )
    except offenv.InputError as error:
        parser.error(str(error))
    print(f"Flight time in seconds\n\n{found}\n")
    # What `calibration=` would give each policy, had the backtest been of the others.
    calibrated = cross_calibrated(found, (0, HORIZON * Drone.dt))
    print(f"Each calibrated on the others\n\n{calibrated}\n")
    print(markdown([interval_row("As they are", found), interval_row("Calibrated", calibrated)]))
    draw(found, arguments.picture)
    if arguments.report:
        offenv.write_report(found, arguments.report)
    print(f"\nThe picture is in {arguments.picture}")


if __name__ == "__main__":
    main()
