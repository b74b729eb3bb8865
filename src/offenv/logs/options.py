"""How the user asked for tables to be read."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap


@dataclass(frozen=True)
class Reading:
    columns: ColumnMap
    period: float | None = None
    episode_length: int | None = None

    def __post_init__(self) -> None:
        period, length = self.period, self.episode_length
        if period is not None and not (isinstance(period, Real) and 0 < period < math.inf):
            raise InputError(f"period is {period!r}. Give the seconds of one control step, such as 0.02.")
        if length is not None and not (isinstance(length, Integral) and length >= 1):
            raise InputError(f"episode_length is {length!r}. Give a whole number of steps, 1 or more.")
        if period is not None and length is not None:
            raise InputError("period= and episode_length= cannot go together. Mark the episodes in a column.")

    @property
    def given(self) -> list[str]:
        return [
            *(role for role, patterns in self.columns.given.items() if patterns),
            *(name for name in ("period", "episode_length") if getattr(self, name)),
        ]
