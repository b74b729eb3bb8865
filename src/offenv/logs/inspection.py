"""What some logs hold, what is wrong with them, and how their columns might be mapped."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Logs
from offenv.core.errors import InputError, InputWarning
from offenv.core.results import FORMAT_VERSION
from offenv.logs.cells import Cells, NumberReader
from offenv.logs.columns import LIKE_EPISODE, ColumnMap
from offenv.logs.files import find_logs, opened
from offenv.logs.names import plain
from offenv.logs.prepare import warn_of_uneven_cut_offs
from offenv.logs.read import read_logs
from offenv.logs.table import Table

# Tried in this order, on the whole of a column's name.
_LIKE = {
    "time": r"%?_?time(stamp)?(_?[\[(]?s(ec(onds)?)?[\])]?)?|t|stamp",
    "episode": LIKE_EPISODE,
    "reward": r"(next\.)?rew(ards?)?",
    "terminated": r"termina(ted|ls?|tions?)|crash(ed)?|f[ae]ll(en)?",
    "truncated": r"truncat(ed|ions?)|timeouts?",
    "success": r"(is_|next\.)?success(ful)?",
    "policy": r"policy|controller",
    "unused": r"next[_.].*|.*(index|seq|step|effort\d*)|.*header.*|dones?|(infos?|metadata)/.*",
    "action": r".*(action|cmd|command|ctrl|control|torque|tau|thrust|pwm|setpoint|_req).*|u_?\d*",
}
_CELLS_SURVEYED = 2_000_000
_VECTORS = ("observation", "action")


def inspect_logs(path: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Ready for JSON. Where the options name no observation or action, a guess at the mapping is tried."""
    columns = ColumnMap({role: options.get(role) for role in _VECTORS})
    with warnings.catch_warnings(action="ignore"), opened(find_logs([path], columns)[0], columns) as table:
        available = _survey(table)
    suggested = {}
    if columns.with_defaults(table.defaults).roles_named(table.names) < 2:
        suggested = {role: names for role, names in _guess(available).items() if role not in options}
        if "reward" in suggested | options or "success" in options:
            suggested.pop("reward" if "success" in options else "success", None)
    rates = {each["name"]: each["rate"] for each in available if each["rate"]}
    if (
        rates
        and "period" not in options
        and (table.streams or max(rates.values()) > 1.2 * min(rates.values()))
    ):
        commands = [rates[name] for name in suggested.get("action", ()) if name in rates]
        suggested["period"] = float(f"{1 / (commands or [min(rates.values())])[0]:.2g}")

    mapped = ColumnMap({role: (suggested | options).get(role) for role in _VECTORS})
    logs, problems = None, []
    if incomplete := mapped.with_defaults(table.defaults).roles_named(table.names) < 2 and not columns.given:
        problems.append(
            "No columns look like both an observation and an action. Name them, with --observation and "
            "--action."
        )
    elif "period" in suggested and len(suggested) == 1 and (logs := _read(path, options, problems)):
        suggested = {}
    else:
        logs = _read(path, {**options, **suggested}, problems := [])
    return {
        "format_version": FORMAT_VERSION,
        "path": str(path),
        "available": available,
        "suggested": suggested,
        "problems": problems,
        "refused": logs is None and not incomplete,
        **(_summary(logs) if logs else {"episodes": 0}),
    }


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


def _role(name: str) -> str:
    return next((role for role, like in _LIKE.items() if re.fullmatch(like, plain(name))), "observation")


def _guess(available: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Any other column that holds numbers is taken for a part of the observation."""
    guess: dict[str, list[str]] = {}
    for each in available:
        if (role := _role(each["name"])) != "unused" and (each["numbers"] or role not in _VECTORS):
            guess.setdefault(role, []).append(each["name"])
    return {role: names if role in _VECTORS else names[:1] for role, names in guess.items()}


def _survey(table: Table) -> list[dict[str, Any]]:
    """Each column's range and rate, over the first rows."""
    usable = [at for at, name in enumerate(table.names) if name and name not in table.images]
    clock = next((at for at in usable if _role(table.names[at]) == "time"), None)
    values: dict[int, list[Array]] = {at: [] for at in usable}
    stamps: dict[int, list[Array]] = {at: [] for at in usable}
    read, reader = 0, NumberReader(point_may_group=False)
    with suppress(InputError):  # reading the logs will say what is wrong
        for batch, rows in table.batches(usable):
            cells = {at: Cells(batch[at], table.path, table.names[at], rows) for at in usable}
            seconds = np.zeros(len(rows)) if clock is None else reader.seconds(cells[clock])
            read += len(rows) * len(usable)
            for at in usable if len(rows) else ():
                with suppress(InputError):  # text
                    numbers = NumberReader(point_may_group=False).numbers(cells[at]).reshape(len(rows), -1)
                    values[at].append(numbers[np.isfinite(numbers)])
                    stamps[at].append(seconds[np.isfinite(numbers).any(axis=1)])
            if read > _CELLS_SURVEYED:
                break
    found = []
    for at, name in enumerate(table.names):
        own, steps = (np.concatenate([[], *each.get(at, [])]) for each in (values, stamps))
        steps = np.diff(steps)
        found.append(
            {
                "name": name,
                "numbers": bool(len(own)) or (not read and at in usable),
                "least": float(own.min()) if len(own) else None,
                "most": float(own.max()) if len(own) else None,
                "rate": 1 / float(np.median(steps[steps > 0])) if (steps > 0).any() and at != clock else None,
            }
        )
    return found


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
