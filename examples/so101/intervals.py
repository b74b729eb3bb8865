"""Predict each test motion's summed tracking error, and count the intervals that hold.

python examples/so101/intervals.py FOLDER so101_new_calib.xml [--split 0]
"""

from dataclasses import dataclass
from statistics import median

import arm
import numpy as np

import offenv
from offenv.bench.summary import markdown

ROLLOUTS = 96  # a motion is the same each time, so few are needed


@dataclass(frozen=True)
class Playback:
    """A policy that gives a motion's targets in turn. Its memory is the step number."""

    targets: np.ndarray

    def reset(self, n: int) -> int:
        return 0

    def act(self, step: int, obs: np.ndarray, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        return step + 1, np.tile(self.targets[min(step, len(self.targets) - 1)], (len(obs), 1))


def main() -> None:
    parser = arm.command_line("Count how often offenv's intervals hold on an SO-101's test motions.")
    arguments = parser.parse_args()
    try:
        fit, test = arm.split(arm.load(arguments.folder), arguments.split)
        policies = {motion.policy: Playback(motion.actions) for motion in test}
        options = {"horizon": arm.STEPS, "starts": "logs", "max_rollouts": ROLLOUTS}
        found = offenv.compare(policies, arm.simulator(arguments.model), fit, **options)
    except offenv.InputError as error:
        parser.error(str(error))
    rows = []
    for motion in test:
        real = -float(arm.tracking_error(motion.actions, motion.observations[1:]).sum())
        estimate = found[motion.policy]
        low, high = estimate.interval
        rows.append(
            {
                "motion": motion.policy,
                "real": real,
                "simulator": estimate.sim_value,
                "predicted": estimate.value,
                "half-width_/_real": (high - low) / 2 / abs(real),
                "held": low <= real <= high,
                "verdict": estimate.verdict,
            }
        )
    widths = [row["half-width_/_real"] for row in rows]
    print(f"{markdown(rows)}\n\n{sum(row['held'] for row in rows)} of {len(rows)} intervals held.")
    print(f"The median half-width is {median(widths):.0%} of the return; the widest is {max(widths):.0%}.")


if __name__ == "__main__":
    main()
