"""Streams at different rates into one row for each control step. No value comes from after its row's time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.clock import UNEVEN
from offenv.logs.grouping import end_marks
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.notes import Notes, is_few
from offenv.logs.rows import Rows
from offenv.logs.time_units import unit_advice

_SAME_RATE = 0.1
_SLOWEST = 30  # periods between the samples of the fastest column
_FLAGS = ("terminated", "success")


class _Stream(NamedTuple):
    """The rows in which one column has a value."""

    rows: Array
    times: Array
    usual: float  # between two samples; infinite for a value that is given once

    def latest(self, ticks: Array) -> Array:
        return np.searchsorted(self.times, ticks, "right") - 1

    def spans(self, period: float) -> Array:
        """`(spans, 2)`: from when to when it was being logged."""
        if np.isinf(self.usual):
            return np.array([[self.times[0], np.inf]])
        gaps = np.flatnonzero(np.diff(self.times) > UNEVEN * max(self.usual, period))
        ends = self.times[np.append(gaps, -1)] + 0.99 * self.usual
        return np.column_stack([self.times[np.append(0, gaps + 1)], ends])


def align(rows: Rows, period: float, notes: Notes) -> Rows:
    """Each column holds its latest value. A gap in any of them ends the episode."""
    untimed = ~np.isfinite(rows.values["time"]) if "time" in rows.values else np.ones(len(rows), bool)
    if untimed.any():
        if not is_few(int(untimed.sum()), len(rows)):
            raise InputError(f"{rows.path}: period= needs a time on every row. Name that column with time=.")
        notes.add(
            rows.place(np.argmax(untimed), "time"), "is empty, so the row is left out.", int(untimed.sum())
        )
        rows = rows.take(np.flatnonzero(~untimed))
    for role in ("observation", "action"):
        _refuse_standing_clocks(rows, role)
    pieces = [piece for run in _runs(rows) for piece in _pieces(rows, run, period)]
    if not pieces:
        raise InputError(
            f"{rows.path}: the observation and the action are never all logged together for two steps of "
            f"{period:g} s. {_when_logged(rows)} Check the columns, that they share a clock, and that the "
            "period and the times are in seconds."
        )
    values = {role: np.concatenate([piece[role] for piece in pieces]) for role in pieces[0]}
    values["episode"] = np.repeat(np.arange(len(pieces)), [len(piece["time"]) for piece in pieces])
    labels = rows.labels | {
        "episode": [f"from {piece['time'][0]:.3f} s, part {n}" for n, piece in enumerate(pieces)]
    }
    names = rows.names | {"episode": ["time"]}
    return replace(rows, numbers=values.pop("numbers"), values=values, labels=labels, names=names)


def join_by_stamp(rows: Rows) -> Rows:
    """One row for each stamp, for topics that were written in step with each other and so need no period."""
    times = rows.values["time"]
    keys = np.column_stack([rows.values.get("episode", np.zeros(len(rows))), times])
    _, first, step = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    values = {}
    for role, stored in rows.values.items():
        if stored.dtype.kind != "f":  # a flag or a label, which the other topics leave false or empty
            values[role] = np.full(len(first), stored.min())
            np.maximum.at(values[role], step, stored)
            continue
        merged = np.full((len(first), *stored.shape[1:]), np.nan)
        given = np.nonzero(~np.isnan(stored))
        merged[(step[given[0]], *given[1:])] = stored[given]
        if role in ("observation", "action"):
            _refuse_standing_clocks(rows, role)
            gaps = int(np.isnan(merged).any(axis=1).sum())
            overwritten = (merged[(step[given[0]], *given[1:])] != stored[given]).any()
            if overwritten or (gaps and not is_few(gaps, len(merged))):
                raise InputError(
                    f"{rows.path} holds streams of messages, each with its own stamps. Give the seconds of "
                    "one control step, to align them to: period=0.02, say."
                )
        values[role] = merged
    return replace(rows, numbers=rows.numbers[first], values=values)


def _refuse_standing_clocks(rows: Rows, role: str) -> None:
    """Of many samples at one instant only the last would be used, and it would hold for ever."""
    for column, values in enumerate(rows.values[role].T):
        own = np.flatnonzero(~np.isnan(values))
        times = rows.values["time"][own]
        if len(own) > 1 and (times == times[0]).all() and (times[0] == 0 or np.ptp(values[own]) > 0):
            raise InputError(
                f"{rows.place(own[0], role, column)}: all its {len(own):,} rows have the time "
                f"{times[0]:g}, so nobody knows when each was sent. A live `rostopic echo -p` prints the "
                "header's stamp, even if the publisher never set it. Set the stamps, or record a bag."
            )


def _when_logged(rows: Rows) -> str:
    spans = []
    for role in ("observation", "action"):
        times = rows.values["time"][~np.isnan(rows.values[role]).all(axis=1)]
        if len(times):
            spans.append(f"The {role} runs from {times.min():.12g} to {times.max():.12g}.")
    return " ".join(spans)


def _runs(rows: Rows) -> Iterator[Array]:
    """The rows of each named or marked episode, in time order."""
    times, marks = rows.values["time"], end_marks(rows)
    codes = rows.values.get("episode", np.zeros(len(rows), int))
    if (codes < 0).any():
        raise InputError(
            f"{rows.place(np.argmin(codes), 'episode')} is empty. Name the episode on every row."
        )
    # Sorting would shuffle together two runs whose clocks both start at zero.
    for column, values in enumerate(rows.values["observation"].T):
        own = np.flatnonzero(~np.isnan(values))
        own = own[np.argsort(codes[own], kind="stable")]
        steps, same = np.diff(times[own]), np.diff(codes[own]) == 0
        if same.any() and (back := same & (steps < -UNEVEN * np.median(np.abs(steps[same])))).any():
            raise InputError(
                f"{rows.place(own[np.argmax(back) + 1], 'observation', column)}: the time goes back. Sort "
                "the rows, or give each run its own name in an episode column."
            )
    order = np.lexsort((times, codes))
    yield from np.split(order, np.flatnonzero((np.diff(codes[order]) != 0) | marks[order][:-1]) + 1)


def _pieces(rows: Rows, run: Array, period: float) -> Iterator[dict[str, Array]]:
    times = rows.values["time"][run]
    streams = {
        role: [_stream(rows, run, role, c) for c in range(rows.values[role].shape[1])]
        for role in ("observation", "action")
    }
    every = [*streams["observation"], *streams["action"]]
    if any(not len(stream.rows) for stream in every):
        if len(run) == len(rows):
            empty = [len(stream.rows) for stream in every].index(0)
            name = [*rows.names["observation"], *rows.names["action"]][empty]
            raise InputError(f"{rows.path}: column {quoted(name)} is empty. Leave it out.")
        return
    if _SLOWEST * period < (fastest := min(stream.usual for stream in every)) < np.inf:
        raise InputError(
            f"{rows.path}: no column changes more often than every {fastest:.4g} s, but the period is "
            f"{period:g} s. {unit_advice(fastest, period)}"
        )
    commands, slack = streams["action"][0], 1e-3 * period  # for stamps that were rounded
    spans = _common([stream.spans(period) for stream in every], times[-1])
    check_size(
        rows.path,
        rows=int(np.sum(np.diff(spans)) / period),
        numbers=int(np.sum(np.diff(spans)) / period * len(every)),
    )
    for first, last in spans:
        if abs(commands.usual / period - 1) < _SAME_RATE:
            # The controller's own ticks. On a grid, jitter would give some steps the command before theirs.
            ticks = np.unique(
                commands.times[slice(*np.searchsorted(commands.times, [first - slack, last + slack]))]
            )
        else:
            ticks = first + period * np.arange(int((last + slack - first) / period) + 1)
        if len(ticks) < 2:
            continue
        piece = {"time": ticks, "numbers": rows.numbers[commands.rows[commands.latest(ticks + slack)]]}
        for role, own in streams.items():
            held = [rows.values[role][each.rows[each.latest(ticks + slack)], c] for c, each in enumerate(own)]
            piece[role] = np.column_stack(held)
        edges = np.searchsorted(times, np.append(ticks, ticks[-1] + period) - slack)
        yield piece | _what_followed(rows, run[edges[0] : edges[-1]], np.diff(edges))


def _stream(rows: Rows, run: Array, role: str, column: int) -> _Stream:
    own = run[~np.isnan(rows.values[role][run, column])]
    steps = np.diff(times := rows.values["time"][own])
    return _Stream(own, times, float(np.median(steps[steps > 0])) if steps.any() else np.inf)


def _common(spans: list[Array], end: float) -> Array:
    """When all of them were being logged."""
    edges = np.minimum(np.concatenate([each.ravel() for each in spans]), end)
    order = np.lexsort((np.arange(len(edges)) % 2, edges))
    full = np.flatnonzero(np.cumsum(np.resize([1, -1], len(edges))[order]) == len(spans))
    return np.column_stack([edges[order][full], edges[order][full + 1]])


def _what_followed(rows: Rows, within: Array, counts: Array) -> dict[str, Array]:
    """Rewards add up over a step, and a flag counts if it is ever raised."""
    step = np.repeat(np.arange(len(counts)), counts)

    def total(values: Array) -> Array:
        return np.bincount(step, values, len(counts))

    found = {role: total(rows.values[role][within]) > 0 for role in _FLAGS if role in rows.values}
    if "reward" in rows.values:
        rewards = rows.values["reward"][within]
        found["reward"] = total(np.where(np.isnan(rewards), 0, rewards))
    if "policy" in rows.values:
        found["policy"] = np.full(len(counts), -1)
        np.maximum.at(found["policy"], step, rows.values["policy"][within])
    return found
