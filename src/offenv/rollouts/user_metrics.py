"""From the metrics that a user passed to checked ones."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code
from offenv.core.metrics import Metric
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec
from offenv.rollouts.metrics import STANDARD_METRICS, Metrics, SimulatorState, StepBatch, StepMetric
from offenv.simulators.checked import innermost

_MOST_METRICS = 100


def open_metrics(given: Mapping[str, Any] | None, sim: BatchedSimulator) -> Metrics:
    """Return the return, termination and the user's metrics, without calling any."""
    if len(given or ()) > _MOST_METRICS:
        raise InputError(f"There are {len(given or ())} metrics. Give at most {_MOST_METRICS}.")
    metrics = dict(STANDARD_METRICS)
    for name, each in (given or {}).items():
        if name in STANDARD_METRICS or not name.strip():
            raise InputError(
                f"A metric is called {name!r}. Give it another name: offenv always reports 'return' and "
                "'termination' itself."
            )
        if not (isinstance(each, Metric) or callable(each)):
            raise InputError(
                f"The metric {name!r} is {each!r}. Give a function(obs, action, next_obs) of a batch of "
                "steps, or offenv.Metric(function, 'max')."
            )
        metrics[name] = _opened(name, each if isinstance(each, Metric) else Metric(each), sim)
    return metrics


def _opened(name: str, metric: Metric, sim: BatchedSimulator) -> StepMetric:
    spec, function = sim.spec, metric.function

    def of_step(step: StepBatch) -> Array:
        return _finite(name, _call(name, function, spec, step))

    if not _names_state(function):
        return StepMetric(of_step, metric.reduce, metric.higher_is_better)
    show = getattr(sim, "show_state", None)
    if show is None:
        raise InputError(
            f"The metric {name!r} takes `state`, which this simulator does not show. A batched simulator "
            "does, and so do MujocoSimulator and Gymnasium's own MuJoCo tasks. Compute it from observations."
        )

    def of_state(step: StepBatch, now: SimulatorState) -> Array:
        state, total = innermost(now.state)
        # The state cannot be sliced, so the steps are repeated to match its rows.
        rows = np.minimum(np.arange(total) // now.copies, len(now.alive) - 1)
        matched = StepBatch(*(column[rows] for column in step))
        values = _call(name, function, spec, matched, state=show(state))[:: now.copies][: len(now.alive)]
        # A copy that diverges terminates, and its state then means nothing.
        return _finite(name, np.where(np.isfinite(values) | (now.alive & ~step.terminated), values, 0))

    return StepMetric(of_state, metric.reduce, metric.higher_is_better, reads_state=True)


def _call(name: str, function: Callable[..., Any], spec: EnvSpec, step: StepBatch, **state: Any) -> Array:
    n, seen, reached = len(step.action), spec.as_given(step.observation), spec.as_given(step.next_observation)
    advice = (
        f"It is called as function(obs, action, next_obs{', state=...' if state else ''}), with a row for "
        "each step of a batch, and returns a number for each."
    )
    with np.errstate(all="ignore"), users_code(f"The metric {name!r}", advice):
        values = np.asarray(function(seen, step.action.copy(), reached, **state), np.float64)
    if values.shape not in ((n,), (n, 1)):
        raise InputError(
            f"The metric {name!r} returned shape {values.shape} for {n} steps. Return one number for each, "
            "such as (action**2).sum(axis=1)."
        )
    return values.reshape(n)


def _finite(name: str, values: Array) -> Array:
    if not np.isfinite(values).all():
        raise InputError(
            f"The metric {name!r} returned NaN, infinity or None. Return a finite number for every step."
        )
    return values


def _names_state(function: Callable[..., Any]) -> bool:
    try:
        return "state" in list(inspect.signature(function).parameters)[3:]
    except (TypeError, ValueError):  # some compiled functions have no signature
        return False
