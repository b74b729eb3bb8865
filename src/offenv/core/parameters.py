"""A physical quantity of a simulator that the logs may be used to fit."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real

from offenv.core.errors import InputError


@dataclass(frozen=True)
class Parameter:
    """A free parameter: its value in the unfitted simulator, and the range in which the real one lies.

    Args:
        nominal: The value that the simulator has unless it is given another.
        low: The least plausible value. If it is above zero, the fit works on logarithms.
        high: The greatest plausible value.
        unit: For tables, such as `"kg"`.
        group: Parameters of one group are like quantities, such as the damping of each joint. They are
            fitted together until the logs tell them apart.
    """

    nominal: float
    low: float
    high: float
    unit: str = ""
    _: KW_ONLY
    group: str | None = None

    def __post_init__(self) -> None:
        given = (self.nominal, self.low, self.high)
        if not all(isinstance(x, Real) and not isinstance(x, bool) and math.isfinite(x) for x in given):
            raise InputError(f"A parameter's (nominal, low, high) is {given!r}. Give three finite numbers.")
        if not (self.low <= self.nominal <= self.high and self.low < self.high):
            raise InputError(
                f"A parameter's (nominal, low, high) is {given!r}. Give them in that order, with low below "
                "high and the nominal value from one to the other."
            )
        if not (isinstance(self.unit, str) and isinstance(self.group, str | None)):
            raise InputError(f"A parameter's unit is {self.unit!r} and its group {self.group!r}. Give text.")
        for field, value in zip(("nominal", "low", "high"), given, strict=True):
            object.__setattr__(self, field, float(value))


@dataclass(frozen=True, kw_only=True)
class FittedParameter:
    """What the logs say of one parameter, or of the mean of a group of like ones.

    Attributes:
        value: The best fit. It is the nominal value if the logs gave no reason to change the simulator.
        interval: Where the value lies, if the simulator can express all that differs on the real system.
        nominal: Its value in the simulator as it was given.
        identified: Whether the logs pin it down. If not, the value and the interval owe much to its range.
        unit: Such as `"kg"`, or empty.
        group: The entry that sums up this parameter and its like, if there is one.
        shared: Whether it was fitted together with the rest of its group.
        trades_off_with: For one that is not identified, others whose change the logs cannot tell from its.
    """

    value: float
    interval: tuple[float, float]
    nominal: float
    identified: bool
    unit: str = ""
    group: str | None = None
    shared: bool = False
    trades_off_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contribution:
    """A part of the gap between a policy's real return and its return in the simulator.

    Attributes:
        parameters: The groups or parameters whose fitted values cause it. With none, it is what they leave.
        value: The change in return, once those of the earlier parts have been set.
        half_width: Of an interval for the rollout noise in that value.
    """

    parameters: tuple[str, ...]
    value: float
    half_width: float
