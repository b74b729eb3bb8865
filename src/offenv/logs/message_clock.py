"""Which clock a ROS message counts by: the stamp in its header, or the time at which it was recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from offenv.core.arrays import Array
from offenv.logs.clock import UNEVEN
from offenv.logs.names import listed
from offenv.logs.notes import Notes

_LONGEST_DELAY = 0.5  # seconds; if even the quickest message seems to take longer, the clocks differ
_CLOCK_SET = 1e8  # seconds; a stamp that leaps so far has gone from 0 to the date


@dataclass(frozen=True)
class Stamps:
    """The times of one publisher's messages, in seconds."""

    topic: str
    recorded: Array
    header: Array | None


def message_times(path: Path | str, streams: Sequence[Stamps], notes: Notes, other_way: str) -> list[Array]:
    """Each stream's times on one clock. Header stamps say when a value was true, so they come first.

    Where the choice changes anything, a note says so, and that `other_way` reads the times of recording.
    """
    times = [stream.recorded for stream in streams]
    headers = {at: each.header for at, each in enumerate(streams) if each.header is not None}
    stamped = {at: header for at, header in headers.items() if _advances(header)}
    if stuck := [streams[at].topic for at in headers.keys() - stamped.keys() if np.ptp(headers[at]) > 0]:
        message = (
            "have header stamps that stand still or go back, so they count from when they were recorded."
        )
        notes.add(f"{path}: the messages of {listed(sorted(set(stuck)))}", message)
    if not stamped:
        return times

    delays = {at: streams[at].recorded - header for at, header in stamped.items()}
    clock = shift = -np.inf
    shifts, matters = {}, False
    for at in sorted(stamped, key=lambda at: delays[at].min()):
        # Topics on one clock move together, so that equal stamps stay equal.
        if (least := float(delays[at].min())) > clock + _LONGEST_DELAY:
            clock, shift = least, 0.0 if -1e-3 < least < _LONGEST_DELAY else least
        shifts[at], times[at] = shift, stamped[at] + shift
        matters |= shift != 0 or np.abs(delays[at]).max() > np.ptp(stamped[at]) / (len(stamped[at]) - 1) / 2

    busiest = max(stamped, key=lambda at: len(stamped[at]))
    if _drifts(streams[busiest].recorded, delays[busiest]):  # as a simulator's clock does
        for at in range(len(streams)):
            if at not in stamped:
                lag = np.interp(times[at], streams[busiest].recorded, delays[busiest])
                times[at] = times[at] - lag + shifts[busiest]
    if matters:
        notes.add(
            f"{path}: the messages of {listed(sorted({streams[at].topic for at in stamped}))}",
            "were recorded late or on another clock, so they count from their header stamps. Any others "
            f"count from when they were recorded. To use that clock for all, pass {other_way}.",
        )
    return times


def _advances(stamps: Array) -> bool:
    """Whether the publisher filled in its stamps, from a clock that was not reset."""
    steps = np.diff(stamps)
    if not len(steps) or not np.isfinite(steps).all() or np.mean(steps > 0) <= 0.5:
        return False
    was_set_later = steps.max() > _CLOCK_SET
    return bool(steps.min() > -UNEVEN * np.median(steps) and not was_set_later)


def _drifts(recorded: Array, delays: Array) -> bool:
    """Whether the two clocks run at different rates. Bursts do not change the least delay."""
    quarter = len(delays) // 4
    if quarter < 5:
        return False
    drift = abs(delays[-quarter:].min() - delays[:quarter].min())
    return bool(drift > max(_LONGEST_DELAY, 0.02 * np.ptp(recorded)))
