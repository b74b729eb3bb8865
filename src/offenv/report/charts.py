"""Where things go on a chart, in percent of its width and height."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

_MARGIN = 0.06


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float], margin: float = _MARGIN) -> "Axis":
        ordered = sorted(map(float, values)) or [0.0]
        low, high = ordered[0], ordered[-1]
        room = margin * (high - low) if high - low > 1e-9 * abs(high) else abs(high) / 10 or 1.0
        return cls(low - room, high + room)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """A few round numbers, and their places."""
        rough = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        stride = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
        counts = range(math.ceil(self.low / stride), math.floor(self.high / stride) + 1)
        return [(self.at(count * stride), f"{count * stride:.10g}") for count in counts]


@dataclass(frozen=True)
class Band:
    kind: str
    median: str  # these two are SVG points
    outline: str


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    bands: list[Band]


def panel(
    title: str, bands: Mapping[str, Sequence[Sequence[float]]], y: Axis | None = None, first_step: int = 0
) -> Panel:
    """Each band's rows are a time, and a low, a middle and a high value."""
    tables = {kind: np.array(rows, float).reshape(-1, 4) for kind, rows in bands.items()}
    across = Axis.around([first_step, *(time for table in tables.values() for time in table[:, 0])], margin=0)
    up = y or Axis.around(value for table in tables.values() for value in table[:, 1:].flat)

    def points(table: np.ndarray, column: int) -> str:
        return " ".join(f"{across.at(row[0])},{100 - up.at(row[column]):.2f}" for row in table)

    drawn = [
        Band(kind, points(table, 2), f"{points(table, 1)} {points(table[::-1], 3)}")
        for kind, table in tables.items()
    ]
    return Panel(title, across, up, drawn)


def traces(title: str, values: Mapping[str, Sequence[float]], first_step: int) -> Panel:
    """Lines by step. A replay that diverges leaves the chart, so that the logged line keeps its shape."""
    real, every = np.array(values["logged"]), np.concatenate([*values.values()])
    room = np.ptp(real) or np.inf
    up = Axis.around(np.clip(every, real.min() - room, real.max() + room))
    lines = {
        kind: [(step, x, x, x) for step, x in enumerate(own, first_step)] for kind, own in values.items()
    }
    return panel(title, lines, up, first_step)


def outliers(
    title: str,
    usual: Sequence[Sequence[float]],
    times: Iterable[Sequence[int]],
    values: Iterable[Sequence[float]],
) -> Panel:
    """Single episodes as lines, over the band of the usual ones."""
    lines = {
        f"worst episode-{number}": [(time, x, x, x) for time, x in zip(*own, strict=True)]
        for number, own in enumerate(zip(times, values, strict=True))
    }
    return panel(title, {"grounded": usual, **lines})
