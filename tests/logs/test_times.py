from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from offenv import InputError, read_logs

# Over midnight, from a date that could be read day first or month first to one that could not.
MOMENTS = [datetime(2024, 1, 12, 23, 59, 59, 500_000, UTC) + timedelta(seconds=n / 4) for n in range(5)]


def steps(write, header, cells, **options):
    path = write(f"{header},obs,action", *(f'"{cell}",0,0' for cell in cells))
    return np.diff(read_logs(path, **options)[0].times)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y/%m/%d %H:%M:%S.%f",
        "%d.%m.%Y %H:%M:%S.%f",
        "%d/%m/%y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d-%b-%Y %H:%M:%S.%f",
        "%B %d, %Y %H:%M:%S.%f UTC",
        "%Y/%m/%d-%H:%M:%S.%f %z",
        "%H:%M:%S.%f",
    ],
)
def test_dates_and_clocks(write, form):
    assert steps(write, "time", [each.strftime(form) for each in MOMENTS]) == pytest.approx(0.25)


def test_durations_and_zones(write):
    assert steps(write, "time", ["0 days 23:59:59.75", "1 days 00:00:00"]) == pytest.approx(0.25)
    assert steps(write, "time", ["00:59.75", "01:00.0"]) == pytest.approx(0.25)
    assert steps(write, "time", ["1.5.2024 01:59:59.75+01:00", "1.5.2024 03:00:00+02:00"]) == pytest.approx(
        0.25
    )
    clock = pa.table({"time": [each.time() for each in MOMENTS], "obs": [0] * 5, "action": [0] * 5})
    assert np.diff(read_logs(clock)[0].times) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("header", "per_second", "options"),
    [
        ("time_ms", 1e3, {}),
        ("Time (µs)", 1e6, {}),
        ("timestamp [ns]", 1e9, {}),
        ("TimeUS", 1e6, {"time": "TimeUS"}),
        ("time", 1e3, {"time_unit": "ms"}),
        ("time_ms", 1e6, {"time_unit": "us"}),
    ],
)
def test_units_by_name_or_option(write, header, per_second, options):
    assert steps(write, header, np.arange(5) * per_second / 4, **options) == pytest.approx(0.25)


def test_a_unit_in_a_row_of_units(write):
    (episode,) = read_logs(write("time,obs,action", "[ms],m,N", "0,0,0", "20,0,0"))
    assert episode.times.tolist() == [0, 0.02, 0.04]


@pytest.mark.parametrize(("per_second", "start"), [(1e3, 0), (1e6, 0), (1e9, 0), (1 / 86_400, 25_569)])
def test_numbers_that_are_dates_show_their_unit(write, per_second, start):
    cells = [start + each.timestamp() * per_second for each in MOMENTS]
    assert steps(write, "time", cells) == pytest.approx(0.25, abs=1e-5)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["10:30", "10:31"], {}, "row 2.*not a time to the second"),
        (["1.5.2024 10:30:00", "Mayday 10:30:01"], {}, "row 3.*no date"),
        ([0, 20, 40], {"period": 0.02}, "time_unit='ms'"),
        ([0, 1], {"time_unit": "ticks"}, "time_unit should be"),
    ],
)
def test_doubtful_times_are_refused(write, cells, options, message):
    with pytest.raises(InputError, match=message):
        steps(write, "time", cells, **options)
