"""What offenv knows about one kind of Gymnasium environment."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Family:
    """The functions take the unwrapped environment."""

    read: Callable[[Any], Any]  # its observation, were nothing overridden or wrapped
    write: Callable[[Any, Any], None]  # the inverse: sets what is observed, keeps what is hidden
    step_cost: float  # microseconds for a sync and a step, measured once on one core
    members: Mapping[str, Any] = field(default_factory=dict)  # as a batched simulator would declare them
    revive: Callable[[Any], None] = lambda env: None  # lets it carry on after terminating
    lift_limits: Callable[[Any], None] | None = None  # makes it obey actions beyond its action space


def nearest_angle(cos: float, sin: float, current: float) -> float:
    """The angle in that direction which keeps the unobserved number of whole turns."""
    turn = math.atan2(sin, cos) - current
    return current + math.remainder(turn, math.tau) if math.isfinite(turn) else math.atan2(sin, cos)
