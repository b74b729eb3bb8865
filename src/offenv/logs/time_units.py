"""The units that a column of times may be in."""

import re

import numpy as np

from offenv.core.arrays import Array
from offenv.logs.names import plain

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9, "days": 1 / 86_400}
_SPELLINGS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|millis|milliseconds?",
    "us": r"[uμ]s|[uμ]secs?|micros|microseconds?",  # `plain` turns the micro sign into this mu
    "ns": r"ns|nsecs?|nanos|nanoseconds?",
}
UNIT_SUFFIX = rf"(?:[_/]|_?[\[(])(?:{'|'.join(_SPELLINGS.values())})[\])]?"  # `_ms`, ` (ms)`, `/ms`
_ROSTOPIC = ("%time", "field.header.stamp")
_YEARS_2001_TO_2100 = (1e9, 4.1e9)  # in seconds from 1970
_SPREADSHEET_DAY_OF_1970 = 25_569


def unit_named(text: str) -> str | None:
    bare = plain(text).strip("[]()_")
    return next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, bare)), None)


def unit_of_column(name: str, stated: str = "") -> str | None:
    """The unit that a row of units states, or that ends the column's name, as in `time_ms` or `TimeUS`."""
    if name.endswith(_ROSTOPIC):
        return "ns"
    suffix = re.search(rf"(?:{UNIT_SUFFIX}|(?<=time)[mun]s)$", plain(name))
    return unit_named(stated) or (unit_named(suffix[0].lstrip("/")) if suffix else None)


def unit_of_dates(times: Array) -> str | None:
    """The unit in which the numbers are dates of this century, at most about a second apart."""
    known = times[:10_000][np.isfinite(times[:10_000])]
    steps = np.diff(known)
    if not (steps > 0).any():
        return None
    for unit, per_second in PER_SECOND.items():
        start = known[0] - _SPREADSHEET_DAY_OF_1970 if unit == "days" else known[0]
        is_date = _YEARS_2001_TO_2100[0] < start / per_second < _YEARS_2001_TO_2100[1]
        if is_date and np.median(steps[steps > 0]) / per_second < 1.5:
            return unit
    return None


def unit_advice(step: float, expected: float) -> str:
    """What to say of a step that lasts `step` seconds as the times were read, and should last `expected`."""
    for unit in ("ms", "us", "ns"):
        if 1 / 30 < step / PER_SECOND[unit] / expected < 30:
            return f"The times seem to be in {unit}: pass time_unit={unit!r}."
    return "Check that the times are in seconds, or give their time_unit."
