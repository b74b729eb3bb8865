"""Which rows of a table make up each episode, and in what order."""

from dataclasses import replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.clock import time_order
from offenv.logs.columns import LIKE_ENVIRONMENT, like
from offenv.logs.names import natural, quoted
from offenv.logs.rows import Rows


def group_rows(rows: Rows, closing: Array) -> list[Array]:
    """The indices of each episode's rows. `closing` marks the rows with no action."""
    if "episode" in rows.values:
        return _by_name(rows, closing)
    return _by_end_marks(rows, closing)


def by_environment(rows: Rows) -> Rows:
    """Keeps apart the copies of a vector environment, whose rows take turns."""
    if "episode" in rows.values and like(LIKE_ENVIRONMENT, rows.names["episode"]):
        values = dict(rows.values)
        values["environment"] = values.pop("episode")  # it names a copy, which runs many episodes
        rows = replace(rows, values=values, labels=rows.labels | {"environment": rows.labels["episode"]})
    copies = rows.values.get("environment")
    if copies is None or copies.min() == copies.max() or copies.min() < 0:
        return rows
    if "episode" not in rows.values:
        rows = rows.take(np.argsort(copies, kind="stable"))
        starts = np.diff(rows.values["environment"], prepend=-1) != 0
        return replace(rows, values=rows.values | {"started": rows.values.get("started", False) | starts})
    codes, count = rows.values["episode"].astype(np.int64), int(copies.max()) + 1
    pairs, combined = np.unique(codes * count + copies, return_inverse=True)
    if codes.min() < 0 or len(pairs) == len(rows.labels["episode"]):
        return rows
    names = [
        f"{rows.labels['episode'][pair // count]} of environment {rows.labels['environment'][pair % count]}"
        for pair in pairs
    ]
    return rows.with_labels("episode", combined, names)


def with_length(rows: Rows, closing: Array, length: int) -> Rows:
    """Marks as cut off each episode that has not ended after so many steps."""
    if "episode" in rows.values:
        raise InputError(f"{rows.path} names its episodes. Leave episode_length out, or pass episode=[].")
    index = np.arange(len(rows))
    first = np.maximum.accumulate(np.where(np.append(True, (end_marks(rows) | closing)[:-1]), index, 0))
    cut = ((index - first) % length == length - 1) & ~closing
    values = rows.values | {"truncated": rows.values.get("truncated", False) | cut}
    return replace(rows, values=values, names={"truncated": ["episode_length"]} | rows.names)


def end_marks(rows: Rows) -> Array:
    unmarked = np.zeros(len(rows), bool)
    marks = rows.values.get("terminated", unmarked) | rows.values.get("truncated", unmarked)
    if "started" in rows.values and "episode" not in rows.values:
        marks[:-1] |= rows.values["started"][1:]
    return marks


def _by_name(rows: Rows, closing: Array) -> list[Array]:
    codes = rows.values["episode"]
    if (codes < 0).any():
        raise InputError(
            f"{rows.place(np.argmin(codes), 'episode')} is empty. Name the episode on every row."
        )
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    if "time" not in rows.values:
        for group in groups:
            if "next_observation" not in rows.values and not closing[group].any():
                _refuse_reused_name(rows, group)
        return groups
    ordered = [_in_time_order(rows, group) for group in groups]
    if all(map(np.array_equal, groups, ordered)):
        return ordered
    # The order in which shuffled episodes first appear means nothing.
    names = rows.labels["episode"]
    return [ordered[code] for code in sorted(range(len(names)), key=lambda code: natural(names[code]))]


def _refuse_reused_name(rows: Rows, group: Array) -> None:
    """Episodes may take turns row by row. A name that returns after a block may be another episode."""
    strides = np.diff(group)
    returns = np.flatnonzero((strides[1:] > 1) & (strides[:-1] == 1))
    if len(returns):
        row = group[returns[0] + 2]
        raise InputError(
            f"{rows.place(row)}: episode {quoted(rows.labels['episode'][rows.values['episode'][row]])} "
            "comes back after other episodes. Give each episode its own name, or add a time column."
        )


def _by_end_marks(rows: Rows, closing: Array) -> list[Array]:
    def split(order: Array) -> list[Array]:
        ends = closing[order][:-1] | (end_marks(rows)[order][:-1] & ~closing[order][1:])
        return np.split(order, np.flatnonzero(ends) + 1)

    everything = np.arange(len(rows))
    groups = split(everything)
    if "time" not in rows.values:
        return groups
    if all((np.diff(_stamps(rows, group)) >= 0).all() for group in groups):
        return groups
    order = time_order(_stamps(rows, everything))
    if order is not None:
        return split(order)
    return [_in_time_order(rows, group) for group in groups]


def _stamps(rows: Rows, group: Array) -> Array:
    """A row with no time, such as a closing row, stays behind the row above it."""
    times = rows.values["time"][group]
    known = np.isfinite(times)
    return np.nan_to_num(
        times[np.maximum.accumulate(np.where(known, np.arange(len(times)), np.argmax(known)))]
    )


def _in_time_order(rows: Rows, group: Array) -> Array:
    times = _stamps(rows, group)
    order = time_order(times)
    if order is None:
        back = int(np.argmax(np.diff(times) < 0)) + 1
        raise InputError(
            f"{rows.place(group[back], 'time')}: the time goes back from {times[back - 1]:.12g} to "
            f"{times[back]:.12g}, and the rows do not sort into one steady clock. If an episode starts here, "
            "give it its own name in an episode column. If the rows are in order as they are, pass time=[]."
        )
    return group[order]
