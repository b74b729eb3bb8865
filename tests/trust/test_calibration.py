"""Quick versions of `offenv bench coverage`, on discrete systems, whose fits take a second."""

from dataclasses import replace

import numpy as np
import pytest

import offenv
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS


@pytest.mark.parametrize(
    "task",
    [replace(GAP_TASKS["slippery-grid"](), horizon=30), EXACT_TASKS["tabular-rewards"]()],
    ids=["a gap with one cause", "a gap that ten episodes barely show"],
)
def test_intervals_hold_the_truth_without_being_wide(task):
    truth, options = task.truth(20_000)[0], {"gamma": task.gamma, "horizon": task.horizon}
    found = [
        offenv.evaluate(task.policy, task.simulator, task.logs(10, s), seed=s, **options) for s in range(8)
    ]
    errors = np.abs([each.value - truth for each in found])
    half_widths = np.array([np.ptp(each.interval) / 2 for each in found])
    assert np.all(errors < 2 * half_widths)
    assert 0.8 < np.median(half_widths) / np.sqrt(np.mean(errors**2)) < 3.5
