"""Real trials: `plan` says which policies to run, and `update` takes in how they did."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np

from offenv.core.comparison import Comparison
from offenv.core.errors import InputError
from offenv.core.trials import Plan, Trials
from offenv.decisions.allocation import allocate
from offenv.decisions.outcomes import MOST_EPISODES, check_new, check_within, known_name, read_outcomes
from offenv.decisions.standings import GivenRange, assess
from offenv.decisions.trial_source import Source, open_source


def plan(
    comparison: Source,
    budget: int,
    *,
    exclude: Collection[str] = (),
    return_range: GivenRange | None = None,
    seed: int = 0,
) -> Plan:
    """Say which policies to run on the real system, and how often, to find the best one.

    Small budgets, with an `update` after each, find it in the fewest episodes. docs/trials.md has the method.

    Args:
        comparison: What `compare` or `update` returned, or the path of its JSON.
        budget: How many real episodes to run next.
        exclude: Policies that you will neither run nor choose.
        return_range: As for `update`.
    """
    if isinstance(budget, bool) or not isinstance(budget, Integral) or not 1 <= budget <= MOST_EPISODES:
        raise InputError(
            f"budget is {budget!r}. Give a whole number of episodes, from 1 to {MOST_EPISODES:,}."
        )
    found, batches, kept = open_source(comparison)
    if not isinstance(exclude, Collection):
        raise InputError(f"exclude is {exclude!r}. Give a list of the policies' names.")
    names, unwanted = list(found), [exclude] if isinstance(exclude, str) else exclude
    excluded = tuple(dict.fromkeys(known_name(name, names, "exclude") for name in unwanted))
    if not (allowed := [at for at, name in enumerate(names) if name not in excluded]):
        raise InputError("Every policy is excluded. Leave at least one to run.")
    given = _checked_range(return_range, kept, found)
    check_within(batches, given)
    trials, posterior = assess(found, batches, given, _checked_seed(seed))
    episodes = allocate(posterior.draws[:, allowed], posterior.noise[allowed], int(budget))
    return Plan({names[allowed[at]]: count for at, count in episodes.items()}, excluded, trials)


def update(
    comparison: Source,
    outcomes: Mapping[str, Any] | str | PathLike[str],
    *,
    terminated: Mapping[str, Any] | None = None,
    return_range: GivenRange | None = None,
    seed: int = 0,
) -> Trials:
    """Fold the returns of real episodes into a comparison. Nothing is refitted.

    A trial of one policy informs the others through the errors that they share. You may stop whenever you
    like: docs/trials.md says what each interval rests on.

    Args:
        comparison: What `compare` or an earlier `update` returned, or the path of its JSON.
        outcomes: New returns by policy, as in {"a": [12.5, 20.0]}, with the comparison's gamma and horizon.
            Or a table with the columns policy, return and optionally terminated.
        terminated: For a mapping of returns, whether each of those episodes terminated, as by a fall.
        return_range: The lowest and highest return that an episode can have. None stands for no known limit.
            It is kept for later calls.
    """
    found, batches, kept = open_source(comparison)
    given = _checked_range(return_range, kept, found)
    batch = read_outcomes(outcomes, terminated, list(found))
    check_within((*batches, batch), given)
    check_new(batch, batches, found)
    return assess(found, (*batches, batch), given, _checked_seed(seed))[0]


def _checked_range(given: Any, kept: GivenRange, comparison: Comparison) -> GivenRange:
    ends = kept if given is None else given
    advice = f"return_range is {ends!r}. Give the lowest and the highest return of an episode, as in (0, 20)."
    if not (isinstance(ends, tuple | list | np.ndarray) and np.shape(np.array(ends, object)) == (2,)):
        raise InputError(advice)
    if not all(end is None or isinstance(end, Real) for end in ends):
        raise InputError(advice)
    low, high = (
        sign * math.inf if end is None else float(end) for sign, end in zip((-1, 1), ends, strict=True)
    )
    if not low < high:
        raise InputError(advice)
    for name, each in comparison.items():
        if each.verdict != "unsupported" and (each.interval[1] < low or each.interval[0] > high):
            raise InputError(
                f"return_range is {low:g} to {high:g}, but the comparison predicts {each.value:.4g} for "
                f"{name!r}. Give the range of a whole episode's return, in the comparison's units."
            )
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


def _checked_seed(seed: Any) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}. Give a whole number, 0 or more.")
    return int(seed)
