"""A small version of `offenv bench coverage`, on systems whose fits take a second or two."""

from dataclasses import replace

import numpy as np

import offenv
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS

TASKS = {
    "a gap with one cause": replace(GAP_TASKS["slippery-grid"](), horizon=30),
    "a gap that ten episodes barely show": EXACT_TASKS["tabular-rewards"](),
    "a continuous, random system": replace(GAP_TASKS["biased-gusts"](), horizon=14),
}


def test_about_nine_intervals_in_ten_hold_the_truth_and_they_are_not_wide():
    held = []
    for name, task in TASKS.items():
        options = {"gamma": task.gamma, "horizon": task.horizon, "max_rollouts": 4000}
        found = [
            offenv.evaluate(task.policy, task.simulator, task.logs(10, s), seed=s, **options)
            for s in range(8)
        ]
        errors = np.abs(np.array([each.value for each in found]) - task.truth(20_000)[0])
        half_widths = np.array([np.ptp(each.interval) / 2 for each in found])
        assert np.all(errors < 2 * half_widths), name
        # A calibrated 90% interval has a ratio of about 1.7. Where the gap is one simple term, the rivals
        # still allow for others that so few steps cannot rule out.
        assert 0.8 < np.median(half_widths) / np.sqrt(np.mean(errors**2)) < 5, name
        held += list(errors < half_widths)
    assert sum(held) >= 19  # of 24; true 90% intervals would fall short 3% of the time
