"""Metrics reduce the steps of an episode to one number. The return is one of them."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array


class StepBatch(NamedTuple):
    """One step of each of some episodes."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array


class Metric(NamedTuple):
    """A value for each step, and `accumulate(total, value, discount)` to add it to the episode's total."""

    of_step: Callable[[StepBatch], Array]
    accumulate: Callable[[Array, Array, float], Array] = lambda total, value, discount: (
        total + discount * value
    )


STANDARD_METRICS = {
    "return": Metric(attrgetter("reward")),
    "terminated": Metric(attrgetter("terminated"), lambda total, value, _: np.maximum(total, value)),
}


def accumulate(
    metrics: Mapping[str, Metric],
    totals: Mapping[str, Array],
    episodes: Array,
    step: StepBatch,
    discount: float,
) -> None:
    """Add a step of the `episodes` to each metric's totals, `(all episodes,)`, in place."""
    for name, metric in metrics.items():
        totals[name][episodes] = metric.accumulate(totals[name][episodes], metric.of_step(step), discount)
