"""Cells into seconds: numbers in some unit, dates and clock times."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.logs.cells import Cells, NumberReader, decoded, floats, is_text, mask, pc, without_missing
from offenv.logs.time_units import PER_SECOND, unit_of_dates

_DAY = 86_400
_STAMP = (
    r"(?i)^(?:(?P<date>.*?\w),?[ T_/-]+)??(?:(?P<hours>\d{1,3}):)?(?P<minutes>\d\d?):"
    r"(?P<seconds>\d\d)(?:[.,:](?P<fraction>\d+))? ?(?P<half>[ap]m)? ?"
    r"(?:z|utc|gmt)?(?P<zone>[+-]\d\d:?\d\d)?$"
)
_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y%m%d")
_DATE_FORMATS += ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%a %d %b %Y", "%a %b %d %Y")


class TimeReader:
    """Reads one column of times, a batch at a time. `unit` is that of plain numbers, if it is known."""

    def __init__(self, numbers: NumberReader, unit: str | None) -> None:
        self._numbers, self._unit = numbers, unit
        self._first_date: dict[str, int] = {}  # its day, by each format that reads it
        self._last_clock: float | None = None

    def seconds(self, cells: Cells) -> Array:
        values = decoded(cells.values)
        if is_text(values.type) and mask(pc.match_substring(values, ":")).any():
            text = without_missing(values)
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    return _ticks(pc.cast(text, pa.timestamp("ns", zone)))
            return self._spelt_out(cells, text)
        if pa.types.is_time(values.type):
            return self._past_midnight(_ticks(pc.cast(values, pa.time64("ns"))))
        if pa.types.is_timestamp(values.type) or pa.types.is_duration(values.type):
            return _ticks(values)
        numbers = self._numbers.scalars(cells)
        if self._unit is None and np.isfinite(numbers).any():
            self._unit = unit_of_dates(numbers) or "s"
        return numbers / PER_SECOND[self._unit or "s"]

    def _spelt_out(self, cells: Cells, text: Any) -> Array:
        parts = pc.extract_regex(text, _STAMP)
        given, part = mask(pc.is_valid(text)), lambda name: pc.struct_field(parts, name)
        hours, half = _numbers(part("hours")), pc.utf8_lower(part("half"))
        # With two parts and no fraction, 10:30 could be hours and minutes, or minutes and seconds.
        clear = mask(pc.not_equal(part("hours"), "")) | mask(pc.not_equal(part("fraction"), ""))
        if (unclear := given & ~clear).any():
            raise InputError(
                f"{cells.cite(int(np.argmax(unclear)))} is not a time to the second. Write seconds, or a "
                "time such as 2024-05-31 14:30:05.25, or pass time=[] to read the rows in the file's order."
            )
        hours = np.where(mask(pc.not_equal(half, "")), hours % 12 + 12 * mask(pc.equal(half, "pm")), hours)
        zone = _numbers(pc.replace_substring(part("zone"), ":", ""))
        minutes = _numbers(part("minutes")) - np.trunc(zone / 100) * 60 - np.fmod(zone, 100)
        fraction = _numbers(part("fraction")) / 10 ** floats(pc.utf8_length(part("fraction")))
        clock = 3600 * hours + 60 * minutes + _numbers(part("seconds")) + fraction
        dates = pc.dictionary_encode(pc.fill_null(part("date"), ""))
        codes, spellings = dates.indices.to_numpy(), dates.dictionary.to_pylist()
        if not any(spellings):
            return self._past_midnight(clock)
        days = np.array([self._day(spelling) for spelling in spellings])[codes]
        if (unread := given & np.isnan(days)).any():
            raise InputError(
                f"{cells.cite(int(np.argmax(unread)))} has no date that can be read like the others. Write "
                "it as 2024-05-31."
            )
        return days * _DAY + clock

    def _day(self, spelling: str) -> float:
        """Only differences matter, so of 01/02 and 02/01 the reading nearer to the first date is taken."""
        if duration := re.fullmatch(r"(\d+) days?", spelling):
            return int(duration[1])
        readings = {}
        for form in _DATE_FORMATS:
            with suppress(ValueError):
                date = datetime.strptime(" ".join(re.findall(r"[^\W_]+", spelling)), form)
                readings[form] = (date - datetime(1970, 1, 1)).days
        first = self._first_date = self._first_date or readings
        offsets = [day - first[form] for form, day in readings.items() if form in first]
        return next(iter(first.values())) + min(offsets, key=abs) if offsets else np.nan

    def _past_midnight(self, clock: Array) -> Array:
        known = np.flatnonzero(np.isfinite(clock))
        if len(known):
            before = clock[known[0]] if self._last_clock is None else self._last_clock
            clock[known] = np.unwrap(np.append(before, clock[known]), period=_DAY)[1:]
            self._last_clock = float(clock[known[-1]])
        return clock


def _ticks(values: Any) -> Array:
    return floats(pc.cast(values, pa.int64())) / PER_SECOND[values.type.unit]


def _numbers(digits: Any) -> Array:
    """A part that is left out is zero."""
    return floats(pc.if_else(pc.equal(digits, ""), "0", digits))
