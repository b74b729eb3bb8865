"""The outcomes of real episodes, checked, from a mapping or a table."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.arrays import Array, from_device
from offenv.core.comparison import Comparison
from offenv.core.errors import InputError, warn
from offenv.core.standings import Batch, Outcome
from offenv.core.words import counted, suggestion
from offenv.decisions.tidy_table import read_tidy
from offenv.logs.names import plain, quoted

MOST_EPISODES = 10_000
LARGEST_RETURN = 1e30
_TELLING = 3  # so many different returns do not all come again by chance
_EXAMPLE = '{"a": [12.5, 20.0]}'


class NoOutcomes(InputError):
    """Nothing has been run yet."""


def read_outcomes(outcomes: Any, terminated: Any, names: Sequence[str]) -> Batch:
    if isinstance(outcomes, Mapping):
        batch = Batch(tuple(_from_mapping(outcomes, {} if terminated is None else terminated, names)))
    elif not isinstance(outcomes, str | PathLike) and not hasattr(outcomes, "columns"):
        raise InputError(
            f"outcomes is of type {type(outcomes).__name__}. Give returns by policy, as in {_EXAMPLE}, or a "
            "table with the columns policy and return."
        )
    elif terminated is not None:
        raise InputError(
            "terminated= goes with a mapping of returns. Give a table a column called terminated."
        )
    else:
        path = Path(outcomes) if isinstance(outcomes, str | PathLike) else None
        if (rows := path and read_tidy(path)) is None:
            from offenv.decisions.outcome_table import read_table  # slow to load

            rows = read_table(outcomes, MOST_EPISODES)
        batch = Batch(
            tuple(
                Outcome(known_name(name, names, where), _checked_return(value, where), ended)
                for where, (name, value, ended) in rows
            ),
            path and path.name,
        )
    if not batch.outcomes:
        where = f" in {outcomes}" if batch.file else ""
        raise NoOutcomes(f"There are no outcomes{where}. Give the return of at least one real episode.")
    return batch


def known_name(given: object, names: Sequence[str], where: str) -> str:
    """Return the comparison's name for a policy. Case and spacing count only if they tell two apart."""
    if (text := str(given)) in names:
        return text
    if len(alike := [name for name in names if plain(name) == plain(text)]) == 1:
        return alike[0]
    raise InputError(f"{where}: the comparison has no policy {quoted(text)}. {suggestion(text[:200], names)}")


def check_within(batches: Sequence[Batch], limits: tuple[float | None, float | None]) -> None:
    outcomes = [each for batch in batches for each in batch.outcomes]
    if len(outcomes) > MOST_EPISODES:
        raise too_many("The outcomes")
    low, high = -math.inf if limits[0] is None else limits[0], math.inf if limits[1] is None else limits[1]
    for policy, value, _ in outcomes:
        if not (low <= value <= high or math.isclose(value, low) or math.isclose(value, high)):
            raise InputError(
                f"A return of {policy!r} is {value:.10g}, outside return_range, {low:g} to {high:g}. Correct "
                "the one that is wrong."
            )


def check_new(batch: Batch, earlier: Sequence[Batch], comparison: Comparison) -> None:
    """Refuse a table that was plainly folded in before, and warn of outcomes that may have been."""
    rows = [each[:2] for each in batch.outcomes]
    counts, doubtful = Counter(rows), False
    for other in earlier:
        old = [each[:2] for each in other.outcomes]
        if not Counter(old) <= counts:
            continue
        returns = {value for _, value in old}
        grown = other.file == batch.file and rows[: len(old)] == old
        if batch.file and (grown or len(returns) >= _TELLING):
            raise InputError(
                f"{batch.file} repeats {counted(len(old), 'outcome')} that these trials already hold. If the "
                "table has every outcome so far, update the comparison with it, not the trials. Otherwise "
                "put only the new rows in a table with a new name."
            )
        same = len(old) == len(rows) and (batch.file or _are_distinctive(returns))
        doubtful = doubtful or same or len(returns) >= _TELLING
    if doubtful:
        warn(
            "These outcomes repeat those of an earlier update, and are counted again. Unless they are new "
            "episodes, leave them out: counting one twice makes the intervals too narrow."
        )
    for name, each in comparison.items():
        logged = Counter((name, value) for value in each.own_returns)
        if logged <= counts and _are_distinctive(set(each.own_returns)):
            warn(
                f"The outcomes of {name!r} repeat its episodes in the logs, which the comparison has already "
                "counted. Unless they are new episodes, leave them out."
            )


def too_many(where: object) -> InputError:
    return InputError(f"{where}: over the limit of {MOST_EPISODES:,} episodes. So many need only their mean.")


def _are_distinctive(returns: set[float]) -> bool:
    """A score of 0 or 1, or a capped time, comes again and again."""
    return len(returns) >= _TELLING or any(round(value, 6) % 1 for value in returns)


def _from_mapping(returns: Mapping[Any, Any], terminated: Any, names: Sequence[str]) -> list[Outcome]:
    if not isinstance(terminated, Mapping):
        raise InputError('terminated must give flags by policy, as in {"a": [True, False]}.')
    if stray := [name for name in terminated if name not in returns]:
        raise InputError(f"terminated has {stray[0]!r}, which has no returns. Give both for each episode.")
    found = []
    for given, own in returns.items():
        name, where = known_name(given, names, "outcomes"), f"outcomes[{given!r}]"
        values = _flat(own, where)
        if values.dtype.kind not in "biuf":
            raise InputError(f"{where} is {quoted(own)}. Give numbers: one return for each episode.")
        flags = _flat(terminated.get(given, [None] * len(values)), f"terminated[{given!r}]").tolist()
        if len(flags) != len(values) or any(flag not in (None, True, False) for flag in flags):
            raise InputError(f"terminated[{given!r}] should hold True or False for each of its returns.")
        found += [
            Outcome(name, _checked_return(value, f"{where}[{at}]"), None if flag is None else bool(flag))
            for at, (value, flag) in enumerate(zip(values.tolist(), flags, strict=True))
        ]
    return found


def _flat(values: Any, where: str) -> Array:
    try:
        array = np.atleast_1d(np.asarray(from_device(values)))
    except ValueError:
        array = None
    if array is None or array.ndim > 1:
        raise InputError(
            f"{where} should be a flat list, with one entry for each episode, not for each step."
        )
    if len(array) > MOST_EPISODES:
        raise too_many(where)
    return array


def _checked_return(value: float, where: str) -> float:
    if not abs(value) < LARGEST_RETURN:
        raise InputError(
            f"{where}: the return is {'missing' if math.isnan(value) else value}. Give what the episode "
            "earned until it ended, even if it failed: leaving failures out flatters a policy."
        )
    return float(value)
