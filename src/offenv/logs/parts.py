"""Tables that go on in the next file, as the parts of a Parquet dataset do."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from offenv.core.arrays import Array
from offenv.logs.clock import UNEVEN
from offenv.logs.rows import Rows

_PART = r"(?i)(.*[-_.])?(part|chunk|shard)[-_.]?\d+([-_.].*)?"


def continues(earlier: Sequence[Rows], rows: Rows) -> bool:
    """Whether `rows` belong to one table with the `earlier` ones. Files that each count from 0 do not."""
    last = earlier[-1]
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
        return follows or _interleave(last.values["time"][before], rows.values["time"][after])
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


def _interleave(first: Array, second: Array) -> bool:
    """Whether two sets of stamps are from one run of a clock. Two runs would tie, or nearly."""
    steps = np.diff(np.sort(np.append(first, second)))
    return bool(steps.min() > np.median(steps) / UNEVEN)


def joined(parts: list[Rows]) -> Rows:
    """One table of them all. The parts are emptied as it is built, so that nothing is held twice for long."""
    if len(parts) == 1:
        return parts[0]
    labels = {"file": [str(part.path) for part in parts]}
    values = {"file": np.repeat(np.arange(len(parts), dtype=np.int32), [*map(len, parts)])}
    for role in list(parts[0].values):
        pieces = [part.values.pop(role) for part in parts]
        if role in parts[0].labels:
            codes: dict[str, int] = {}
            for at, part in enumerate(parts):
                own = [codes.setdefault(label, len(codes)) for label in part.labels[role]]
                pieces[at] = np.array([*own, -1], np.int32)[pieces[at]]
            labels[role] = list(codes)
        values[role] = np.concatenate(pieces)
    numbers = np.concatenate([part.numbers for part in parts])
    return replace(parts[0], numbers=numbers, values=values, labels=labels)
