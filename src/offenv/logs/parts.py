"""Tables that go on in the next file, as the parts of a Parquet dataset do."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from offenv.core.arrays import Array
from offenv.logs.clock import UNEVEN
from offenv.logs.rows import Rows

_PART = r"(?i)(.*[-_.])?(part|chunk|shard)[-_.]?\d+([-_.].*)?"


def continues(last: Rows, rows: Rows) -> bool:
    """Whether `rows` belong to one table with the `last` ones. Files that each count from 0 do not."""
    shapes = [{role: values.shape[1:] for role, values in each.values.items()} for each in (last, rows)]
    if shapes[0] != shapes[1]:
        return False
    paths = [Path(each.path) for each in (last, rows)]
    are_parts = paths[0].parent == paths[1].parent and all(re.fullmatch(_PART, each.name) for each in paths)
    if "episode" not in rows.values:
        follows = _follows(last, np.arange(len(last)), rows, np.arange(len(rows)))
        marks_ends = bool(rows.values.keys() & {"terminated", "truncated", "started"})
        return are_parts and (marks_ends if follows is None else follows)
    shared = set(last.labels["episode"]) & set(rows.labels["episode"])
    if not shared:
        return are_parts
    # One episode shows whether the names mean the same in both files.
    name = next(name for name in rows.labels["episode"] if name in shared)
    before, after = (
        np.flatnonzero(r.values["episode"] == r.labels["episode"].index(name)) for r in (last, rows)
    )
    follows = _follows(last, before, rows, after)
    if are_parts and "time" in rows.values:  # the rows may be dealt out in any order
        return follows or _interleave(last, before, rows, after)
    if follows is not None:
        return follows
    at_the_seam = len(shared) == 1 and before[-1] == len(last) - 1 and after[0] == 0
    return bool(at_the_seam and (are_parts or len(last.labels["episode"]) > 1))


def _follows(last: Rows, before: Array, rows: Rows, after: Array) -> bool | None:
    """Whether the rows `after` take up an episode where those `before` stop. None if nothing tells."""
    end, start = before[-1], after[0]
    marked = any(last.values[role][end] for role in ("terminated", "truncated") if role in last.values)
    closes = np.isnan(rows.values["action"][start]).all()  # only the last observation is left
    if np.isnan(last.values["action"][end]).all() or (marked and not closes):
        return False
    if "policy" in rows.values:
        names = [
            [*r.labels["policy"], None][r.values["policy"][at]] for r, at in ((last, end), (rows, start))
        ]
        if None not in names and names[0] != names[1]:
            return False
    if "next_observation" in rows.values:
        stated, seen = last.values["next_observation"][end], rows.values["observation"][start]
        return stated.shape == seen.shape and np.allclose(stated, seen, rtol=1e-5, atol=1e-8)
    for role in ("time", "step"):
        if role in rows.values:
            steps = np.append(np.diff(last.values[role][before]), np.diff(rows.values[role][after]))
            gap = rows.values[role][start] - last.values[role][end]
            return bool(gap > 0 and (not len(steps) or gap <= UNEVEN * np.median(steps)))
    return True if closes else None


def _interleave(last: Rows, before: Array, rows: Rows, after: Array) -> bool:
    """Whether they are rows of one run: merged by time, the observation moves less than in each part."""
    parts = [(last, before), (rows, after)]
    times = [each.values["time"][own] for each, own in parts]
    seen = [np.nan_to_num(each.values["observation"][own]) for each, own in parts]

    def moves(times: Array, seen: Array) -> Array:
        return np.abs(np.diff(seen[np.argsort(times)], axis=0)).sum(axis=1)

    apart = np.concatenate([*map(moves, times, seen)])
    if np.isin(times[0], times[1]).any() or not len(apart):
        return False
    return bool(moves(np.concatenate(times), np.concatenate(seen)).mean() < 0.8 * apart.mean())


def joined(parts: list[Rows]) -> Rows:
    """One table of them all. The parts are emptied as it is built, so that nothing is held twice for long."""
    if len(parts) == 1:
        return parts[0]
    labels = {"file": [str(part.path) for part in parts]}
    values = {"file": np.repeat(np.arange(len(parts), dtype=np.int32), [*map(len, parts)])}
    for role in list(parts[0].values):
        pieces = [part.values.pop(role) for part in parts]
        if role in parts[0].labels:
            known: dict[str, int] = {}
            for at, part in enumerate(parts):
                own = [known.setdefault(label, len(known)) for label in part.labels[role]]
                pieces[at] = np.array([*own, -1], np.int32)[pieces[at]]
            labels[role] = list(known)
        values[role] = np.concatenate(pieces)
    numbers = np.concatenate([part.numbers for part in parts])
    rows = replace(parts[0], numbers=numbers, values=values, labels=labels)
    if "episode" in values and "time" in values:
        codes, times = values["episode"], values["time"]
        order = np.argsort(codes, kind="stable")
        at_seam = (np.diff(codes[order]) == 0) & (np.diff(values["file"][order]) != 0)
        if (times[order[1:][at_seam]] < times[order[:-1][at_seam]]).any():  # the rows were dealt out
            return rows.take(np.lexsort((times, codes)))
    return rows
