"""Metrics reduce the steps of an episode to one number. The return is one of them."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.core.metrics import RETURN, TERMINATION, Reduction
from offenv.core.objective import Objective
from offenv.core.transitions import Transitions


class StepBatch(NamedTuple):
    """One step of each of some episodes."""

    observation: Array
    action: Array
    reward: Array
    next_observation: Array
    terminated: Array


class SimulatorState(NamedTuple):
    """A simulator's state after a step. A corrected one runs several of its base's `copies` for each."""

    state: Any
    copies: int
    alive: Array


class StepMetric(NamedTuple):
    """A metric as rollouts use it. `of_step` takes a `StepBatch`, and with `reads_state` that state too."""

    of_step: Callable[..., Array]
    reduce: Reduction = "sum"
    higher_is_better: bool = False
    reads_state: bool = False


Metrics = Mapping[str, StepMetric]
RETURN_ALONE = {RETURN: StepMetric(attrgetter("reward"), higher_is_better=True)}
STANDARD_METRICS = RETURN_ALONE | {TERMINATION: StepMetric(attrgetter("terminated"), "ever")}

# From the total so far, the step's value and the number of steps before it.
_UPDATES: dict[str, Callable[[Array, Array, int], Array]] = {
    "mean": lambda total, value, time: total + (value - total) / (time + 1),
    "max": lambda total, value, time: np.maximum(total, value) if time else value,
    "min": lambda total, value, time: np.minimum(total, value) if time else value,
    "last": lambda total, value, time: value,
    "ever": lambda total, value, time: np.maximum(total, value != 0),
}


class Tally:
    """Each metric's value so far, `(episodes,)`, for a batch of episodes that run side by side."""

    def __init__(self, metrics: Metrics, episodes: int, gamma: float, sim: object = None) -> None:
        self._metrics, self._gamma, self._copies = metrics, gamma, getattr(sim, "base_copies", 1)
        self.totals = {name: np.zeros(episodes) for name in metrics}

    def add(self, time: int, alive: Array, step: StepBatch, state: Any = None) -> None:
        """Count a step of the episodes that are `alive`. The other rows of `step` are ignored."""
        rows, living = slice(None), step
        if not alive.all():
            rows, living = alive, StepBatch(*(column[alive] for column in step))
        for name, metric in self._metrics.items():
            if metric.reads_state:
                value = metric.of_step(step, SimulatorState(state, self._copies, alive))[rows]
            else:
                value = metric.of_step(living)
            total = self.totals[name]
            if metric.reduce == "sum":
                total[rows] += self._gamma**time * value
            else:
                total[rows] = _UPDATES[metric.reduce](total[rows], value, time)


def observable(metrics: Metrics) -> Metrics:
    """Return the metrics that logs are enough to compute."""
    return {name: each for name, each in metrics.items() if not each.reads_state}


def logged_steps(logs: Transitions, objective: Objective) -> Iterator[tuple[int, Array, StepBatch]]:
    """Yield each step's number, which episodes last that long, and every episode's row."""
    for time in range(min(objective.steps, logs.lengths.max())):
        rows = np.minimum(logs.first_rows + time, logs.last_rows)
        yield time, logs.lengths > time, StepBatch(*(getattr(logs, name)[rows] for name in StepBatch._fields))


def logged_metrics(metrics: Metrics, logs: Transitions, objective: Objective) -> dict[str, Array]:
    """Return the observable metrics of each logged episode, as far as it goes."""
    tally = Tally(observable(metrics), logs.episodes, objective.gamma)
    for time, alive, step in logged_steps(logs, objective):
        tally.add(time, alive, step)
    return tally.totals


def metric_scale(metric: StepMetric, *samples: Array) -> float:
    """Return the yardstick for an error in a metric: its mean absolute value, or 1 for a probability."""
    return 1.0 if metric.reduce == "ever" else max(float(np.abs(each).mean()) for each in samples)
