"""Ground an SO-101's model on nine real motions, and score its replays of the others.

python examples/so101/run.py FOLDER so101_new_calib.xml [--split 0] [--seed 0]
"""

import time
from typing import Any

import arm
import numpy as np

import offenv
from offenv.bench.summary import markdown

COPIES = 16  # of each motion, since a grounded simulator's episodes differ


def guess_miss(fit: list[arm.Motion], test: list[arm.Motion]) -> float:
    """Score the guess, with no simulator, that each motion has the fitted motions' mean tracking error."""
    logged, real = (
        np.array([arm.tracking_error(each.actions, each.observations[1:]).mean() for each in motions])
        for motions in (fit, test)
    )
    return float(np.abs(logged.mean() / real - 1).mean())


def parameter_rows(grounded: offenv.GroundedSimulator) -> list[dict[str, Any]]:
    return [
        {
            "parameter": name,
            "nominal": fitted.nominal,
            "fitted": fitted.value,
            "interval": "{:.3g} to {:.3g}".format(*fitted.interval),
            "identified": "yes" if fitted.identified else "no",
        }
        for name, fitted in grounded.parameters.items()
    ]


def main() -> None:
    parser = arm.command_line("Ground an SO-101's model on nine real motions, and test it on the others.")
    parser.add_argument("--seed", type=int, default=0, help="of the grounding")
    arguments = parser.parse_args()
    try:
        sim = arm.simulator(arguments.model)
        fit, test = arm.split(arm.load(arguments.folder), arguments.split)
        print(f"Fitting {', '.join(motion.policy for motion in fit)}\n", flush=True)
        rows = [arm.row("The makers' model", arm.score(sim, test)) | {"core-seconds": 0}]
        for label, options in (("offenv, parameters={}", {"parameters": {}}), ("offenv", {})):
            began = time.process_time()
            grounded = offenv.ground(sim, fit, seed=arguments.seed, **options)
            cost = {"core-seconds": round(time.process_time() - began)}
            rows.append(arm.row(label, arm.score(grounded, test, COPIES)) | cost)
    except offenv.InputError as error:
        parser.error(str(error))
    print(f"On {len(test)} other motions\n\n{markdown(rows)}\n")
    print(f"Guessing the fitted motions' mean tracking error misses by {guess_miss(fit, test):.1%}\n")
    if fitted := parameter_rows(grounded):
        print(f"{markdown(fitted)}\n")
    print(f"Corrected: {'; '.join(grounded.corrections) or 'nothing'}")


if __name__ == "__main__":
    main()
