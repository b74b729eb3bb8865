"""Checks on the options of `evaluate` and `compare`."""

import math
from numbers import Real
from typing import Any

from offenv.core.errors import InputError
from offenv.core.objective import Objective

MOST_STEPS = 100_000


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def check_seed(seed: Any) -> int:
    if not (_is_number(seed) and seed >= 0 and seed % 1 == 0):
        raise InputError(f"seed is {seed!r}. Give a whole number, 0 or more.")
    return int(seed)


def check_folds(folds: Any) -> int:
    if not (_is_number(folds) and folds >= 2 and folds % 1 == 0):
        raise InputError(f"folds is {folds!r}. Give a whole number, 2 or more.")
    return int(folds)


def check_options(gamma: Any, horizon: Any, confidence: Any, starts: Any, quick: Any) -> None:
    if quick not in (True, False):
        raise InputError(f"quick is {quick!r}. Give True or False.")
    if not (_is_number(gamma) and 0 <= gamma <= 1):
        raise InputError(f"gamma is {gamma!r}. Give a discount between 0 and 1.")
    if not (
        horizon is None
        or (_is_number(horizon) and horizon >= 1 and (math.isinf(horizon) or horizon % 1 == 0))
    ):
        raise InputError(f"horizon is {horizon!r}. Give a whole number of steps, 1 or more, or infinity.")
    if not (_is_number(confidence) and 0 < confidence < 1):
        raise InputError(
            f"confidence is {confidence!r}. Give a probability strictly between 0 and 1, such as 0.9."
        )
    if starts not in ("reset", "logs"):
        raise InputError(
            f"starts is {starts!r}. Give 'reset' for the simulator's starts, or 'logs' for the logs'."
        )


def objective_for(gamma: float, horizon: float | None, step_limit: int | None) -> Objective:
    steps = step_limit if horizon is None else None if math.isinf(horizon) else int(horizon)
    if steps is None and gamma == 1:
        why = "the simulator has no step limit" if horizon is None else "the horizon is infinite"
        raise InputError(
            f"gamma is 1 and {why}, so the return may have no end. Give a horizon in steps, or gamma below 1."
        )
    objective = Objective(float(gamma), steps)
    if objective.steps > MOST_STEPS:
        raise InputError(
            f"With this gamma and horizon an episode needs {objective.steps:,} steps, and the limit is "
            f"{MOST_STEPS:,}. Give a shorter horizon or a smaller gamma."
        )
    return objective
