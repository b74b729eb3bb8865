"""Nominal microseconds for one row of a policy. Never timed, so that one seed gives one result."""

import math
from numbers import Real
from typing import Any

from offenv.core.errors import InputError

# For dense float32 layers, measured once on one core. A batch fetches each weight once for all its rows.
_WEIGHTS_PER_MICROSECOND = 25_000
_WEIGHTS_PER_MICROSECOND_BY_ROW = 3_000
_CALL_COST = 25.0


def network_cost(weights: int, *, by_row: bool = False) -> float:
    if by_row:
        return _CALL_COST + weights / _WEIGHTS_PER_MICROSECOND_BY_ROW
    return weights / _WEIGHTS_PER_MICROSECOND


def declared_cost(policy: Any) -> float:
    """Reads the optional `step_cost` of a user's policy."""
    cost = getattr(policy, "step_cost", 0.0)
    if isinstance(cost, bool) or not (isinstance(cost, Real) and 0 <= float(cost) < math.inf):
        raise InputError(
            f"The policy's step_cost is {cost!r}. It must be the microseconds that one row takes, 0 or more."
        )
    return float(cost)
