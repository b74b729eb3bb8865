"""How the user asked for tables to be read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap
from offenv.logs.time_units import unit_named


@dataclass(frozen=True)
class Reading:
    columns: ColumnMap
    period: float | None = None
    episode_length: int | None = None
    time_unit: str | None = None
    policy_from: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        period, length = self.period, self.episode_length
        if period is not None and not (isinstance(period, Real) and 0 < period < math.inf):
            raise InputError(f"period is {period!r}. Give the seconds of one control step, such as 0.02.")
        if length is not None and not (isinstance(length, Integral) and length >= 1):
            raise InputError(f"episode_length is {length!r}. Give a whole number of steps, 1 or more.")
        if period is not None and length is not None:
            raise InputError("period= and episode_length= cannot go together. Mark the episodes in a column.")
        if self.time_unit and unit_named(str(self.time_unit)) is None:
            raise InputError(f"time_unit should be 's', 'ms', 'us' or 'ns', not {self.time_unit!r}.")
        if self.policy_from and self.policy_from not in ("file", "folder", "parent"):
            raise InputError(f"policy_from should be 'file', 'folder' or 'parent', not {self.policy_from!r}.")
        if self.policy_from and self.columns.given.get("policy"):
            raise InputError("policy= and policy_from= both name the controllers. Leave one out.")

    @property
    def given(self) -> list[str]:
        return [
            *(role for role, patterns in self.columns.given.items() if patterns),
            *(name for name in ("period", "episode_length", "time_unit") if getattr(self, name)),
        ]

    @property
    def given_for_paths(self) -> list[str]:
        return [name for name in ("policy_from", "include", "exclude") if getattr(self, name)]
