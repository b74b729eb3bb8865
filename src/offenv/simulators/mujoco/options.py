"""Checks the numbers among `MujocoSimulator`'s options."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError


def one_each(option: str, given: Any, count: int) -> Array:
    """`count` numbers, from that many or from one for all."""
    try:
        values = np.array(np.broadcast_to(np.asarray(given, np.float64), (count,)))
    except (TypeError, ValueError):
        values = None
    if values is None or not np.isfinite(values).all():
        raise InputError(f"{option} is {given!r}. Give one finite number, or a list of {count}.")
    return values
