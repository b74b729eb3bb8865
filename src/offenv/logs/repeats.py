"""Rows that were written twice."""

import numpy as np

from offenv.logs.notes import Notes
from offenv.logs.rows import Rows


def without_repeats(rows: Rows, notes: Notes) -> Rows:
    """Drops each row that has the stamp and the values of the one before it in its episode."""
    clock = rows.values.get("time", rows.values.get("step"))
    if clock is None:
        return rows
    keys = [rows.values[role] for role in ("episode", "environment") if role in rows.values]
    order = np.arange(len(rows), dtype=np.int32)
    if "episode" in rows.values:
        codes = rows.values["episode"]
        if ((codes[1:] < codes[:-1]) | ((codes[1:] == codes[:-1]) & (clock[1:] < clock[:-1]))).any():
            order = np.lexsort((clock, *keys))
    elif keys:
        order = np.argsort(keys[0], kind="stable")
    tied = np.ones(len(rows) - 1, bool)
    for key in (clock, *keys):
        in_order = key[order]
        tied &= in_order[1:] == in_order[:-1]
    firsts, seconds = order[:-1][tied], order[1:][tied]
    same = np.ones(len(firsts), bool)
    for role in rows.values.keys() - {"file"}:
        first, second = rows.values[role][firsts], rows.values[role][seconds]
        equal = (first == second) | (np.isnan(first) & np.isnan(second))
        same &= equal.all(axis=1) if equal.ndim == 2 else equal
    # Other ties show a coarse clock, under which a system at rest truly gives the same row twice.
    if not same.any() or np.sum(~same) > max(1, np.sum(same) / 4) or np.nanmin(clock) == np.nanmax(clock):
        return rows
    repeats = seconds[same]
    message = "repeats an earlier row, stamp and all, and is left out."
    notes.add(rows.place(repeats.min()), message, len(repeats))
    return rows.take(np.delete(np.arange(len(rows)), repeats))
