"""What some logs hold, what is wrong with them, and how their columns might be mapped."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.episodes import Logs
from offenv.core.errors import InputError, InputWarning
from offenv.core.results import FORMAT_VERSION
from offenv.logs.cells import Cells, NumberReader
from offenv.logs.columns import ColumnMap, as_patterns
from offenv.logs.failures import explained
from offenv.logs.files import open_logs
from offenv.logs.folders import LeftOut
from offenv.logs.guessing import VECTORS, guess_columns, guess_time_unit, role_of
from offenv.logs.options import Reading
from offenv.logs.prepare import warn_of_uneven_cut_offs
from offenv.logs.read import read_logs
from offenv.logs.table import Table
from offenv.logs.time_units import PER_SECOND, unit_named, unit_of_column
from offenv.logs.times import TimeReader

_CELLS_SURVEYED = 2_000_000
_OPTIONAL = ("terminated", "truncated", "success", "policy", "reward", "time", "episode")


def inspect_logs(
    path: Path, options: dict[str, Any], faults_in: Callable[[Logs], list[Diagnostic]] | None = None
) -> dict[str, Any]:
    """Ready for JSON. Where the options name no observation or action, a guess at the mapping is tried.

    `faults_in` screens the episodes that were read.
    """
    columns = ColumnMap({role: options.get(role) for role in (*VECTORS, "time")})
    include, exclude = (as_patterns(name, options.get(name) or []) for name in ("include", "exclude"))
    reading = Reading(columns, time_unit=options.get("time_unit"), include=include, exclude=exclude)
    with warnings.catch_warnings(action="ignore"):
        log = next(open_logs([path], reading, LeftOut()))
        table = log.table
        with explained(table.path, log.format_name):
            available = _survey(table, reading)
    suggested = _suggest(table, available, columns, options)

    mapped = ColumnMap({role: (suggested | options).get(role) for role in VECTORS})
    guessed, logs, problems = bool(suggested.keys() & {*VECTORS, *_OPTIONAL}), None, []
    if mapped.with_defaults(table.defaults).roles_named(table.names) < 2 and not options.keys() & VECTORS:
        guessed = True
        problems.append(
            "No columns look like both an observation and an action. Name them, with --observation and "
            "--action."
        )
    else:
        logs, suggested = _read_with_guess(path, options, suggested, problems)
        if guessed and not logs:
            problems[0] = f"The guessed mapping does not work, so name the columns. {problems[0]}"
    return {
        "format_version": FORMAT_VERSION,
        "path": str(path),
        "available": available,
        "suggested": suggested,
        "problems": problems,
        "diagnostics": [asdict(each) for each in faults_in(logs)] if logs and faults_in else [],
        "refused": logs is None and not guessed,
        **(_summary(logs) if logs else {"episodes": 0}),
    }


def _suggest(
    table: Table, available: Sequence[Mapping[str, Any]], columns: ColumnMap, options: Mapping[str, Any]
) -> dict[str, Any]:
    mapped, suggested = columns.with_defaults(table.defaults), {}
    if mapped.roles_named(table.names) < 2:
        taken = {table.names[at] for role in VECTORS for at in mapped.find(role, table.names)}
        for role, names in guess_columns([each for each in available if each["name"] not in taken]).items():
            if role not in options and not mapped.find(role, table.names):
                suggested[role] = names
        if mapped.find("reward", table.names) or "reward" in {*suggested, *options} or "success" in options:
            suggested.pop("reward" if "success" in options else "success", None)
        if "policy_from" in options:
            suggested.pop("policy", None)
    rates = {each["name"]: each["rate"] for each in available if each["rate"]}
    if not rates:
        return suggested
    timed = "time" in suggested or mapped.find("time", table.names)
    if timed and "time_unit" not in options and (unit := guess_time_unit(max(rates.values()))):
        suggested["time_unit"] = unit
        rates = {name: rate * PER_SECOND[unit] for name, rate in rates.items()}
    if (
        timed
        and "period" not in options
        and (table.streams or max(rates.values()) > 1.2 * min(rates.values()))
    ):
        actions = suggested.get("action") or [table.names[at] for at in mapped.find("action", table.names)]
        commands = [rates[name] for name in actions if name in rates]
        suggested["period"] = float(f"{1 / (commands or [min(rates.values())])[0]:.2g}")
    return suggested


def _read_with_guess(
    path: Path, options: Mapping[str, Any], suggested: dict[str, Any], problems: list[str]
) -> tuple[Logs | None, dict[str, Any]]:
    """The logs, and as much of the guess as they can be read with. `problems` are those of that reading."""

    def without(*keys: str) -> dict[str, Any]:
        return {key: value for key, value in suggested.items() if key not in keys}

    attempts = [{}, suggested] if suggested.keys() == {"period"} else [suggested]
    attempts += [without(role) for role in _OPTIONAL if role in suggested and role != "time"]
    if suggested.keys() & {*_OPTIONAL}:
        attempts.append(without(*_OPTIONAL, "time_unit", "period"))
    for attempt in attempts:
        logs = _read(path, {**options, **attempt}, own := [])
        if logs or attempt is suggested:
            problems[:] = own
        if logs:
            return logs, attempt
    return None, suggested


def _read(path: Path, options: Mapping[str, Any], problems: list[str]) -> Logs | None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        try:
            logs = read_logs(path, **options)
            warn_of_uneven_cut_offs(np.array([len(each) for each in logs if not each.terminations[-1]]), None)
        except InputError as error:
            problems.append(str(error))
            logs = None
    problems += [str(each.message) for each in caught if each.category is InputWarning]
    return logs


def _survey(table: Table, reading: Reading) -> list[dict[str, Any]]:
    """Each column's range and rate, over the first rows that have it."""
    unseen = [at for at, name in enumerate(table.names) if name and name not in table.images]
    clocks = reading.columns.with_defaults(table.defaults).find("time", table.names)
    clock = next(iter(clocks or [at for at in unseen if role_of(table.names[at]) == "time"]), None)
    values: dict[int, list[Array]] = {at: [] for at in unseen}
    stamps: dict[int, list[Array]] = {at: [] for at in unseen}
    unread = False
    while unseen:
        seen, finished = _sample(table, unseen, clock, reading.time_unit, values, stamps)
        unread = not seen and len(unseen) == len(values)
        # Topics may be stored one after another, so the first rows need not show them all.
        unseen = (
            [at for at in unseen if at not in seen]
            if seen - {clock} and not finished and table.streams
            else []
        )
    found = []
    for at, name in enumerate(table.names):
        own, steps = (np.concatenate([[], *each.get(at, [])]) for each in (values, stamps))
        steps = np.diff(steps)
        found.append(
            {
                "name": name,
                "numbers": bool(len(own)) or (unread and at in values),
                "least": float(own.min()) if len(own) else None,
                "most": float(own.max()) if len(own) else None,
                "rate": 1 / float(np.median(steps[steps > 0])) if (steps > 0).any() and at != clock else None,
                **(
                    {"holds": list(table.cell_names[name])}
                    if at in values and table.cell_names.get(name)
                    else {}
                ),
            }
        )
    return found


def _sample(
    table: Table,
    columns: Sequence[int],
    clock: int | None,
    time_unit: str | None,
    values: Mapping[int, list[Array]],
    stamps: Mapping[int, list[Array]],
) -> tuple[set[int], bool]:
    """Adds to `values` and `stamps`. Returns the columns that had a cell, and whether the table ended."""
    name = "" if clock is None else table.names[clock]
    unit = unit_named(time_unit) if time_unit else unit_of_column(name, table.units.get(name, ""))
    times = TimeReader(NumberReader(point_may_group=False), unit)
    read, seen = 0, set()
    with suppress(InputError):  # reading the logs will say what is wrong
        for batch, rows in table.batches(sorted({*columns, *([] if clock is None else [clock])})):
            seconds = np.zeros(len(rows))
            if clock is not None:
                with suppress(InputError):
                    seconds = times.seconds(Cells(batch[clock], table.path, name, rows))
            for at in (at for at in columns if batch[at].null_count < len(rows)):
                seen.add(at)
                read += len(rows)
                with suppress(InputError):  # text
                    cells = Cells(batch[at], table.path, table.names[at], rows)
                    numbers = NumberReader(point_may_group=False).numbers(cells).reshape(len(rows), -1)
                    values[at].append(numbers[np.isfinite(numbers)])
                    stamps[at].append(seconds[np.isfinite(numbers).any(axis=1)])
            if read > _CELLS_SURVEYED:
                return seen, False
    return seen, True


def _summary(logs: Logs) -> dict[str, Any]:
    def spread(values: Sequence[float]) -> dict[str, float] | None:
        return (
            dict(zip(("least", "median", "most"), np.quantile(values, [0, 0.5, 1]).tolist(), strict=True))
            if values
            else None
        )

    timed = [(each.times[-1] - each.times[0], len(each)) for each in logs if each.times is not None]
    seconds, steps = np.sum(timed, axis=0) if timed else (0, 0)
    columns = []
    for role, names, field in (
        ("observation", logs.observation_names, "observations"),
        ("action", logs.action_names, "actions"),
    ):
        low = np.min([getattr(each, field).min(axis=0) for each in logs], axis=0)
        high = np.max([getattr(each, field).max(axis=0) for each in logs], axis=0)
        columns += [
            {"name": name, "role": role, "least": float(least), "most": float(most)}
            for name, least, most in zip(names or (), low, high, strict=True)
        ]
    return {
        "episodes": len(logs),
        "steps": sum(map(len, logs)),
        "lengths": spread([*map(len, logs)]),
        "terminated": sum(bool(each.terminations[-1]) for each in logs),
        "rate": float(steps / seconds) if seconds else None,
        "returns": spread([float(each.rewards.sum()) for each in logs if each.rewards is not None]),
        "policies": list(dict.fromkeys(each.policy for each in logs if each.policy is not None)),
        "columns": columns,
    }
