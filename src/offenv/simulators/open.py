"""From whatever the user passed as a simulator to a checked `Plant`."""

from typing import Any

from offenv.core.protocols import Plant
from offenv.simulators.checked import CheckedSimulator


def open_simulator(source: Any) -> Plant:
    """`source` is a Gymnasium id, a function that makes an environment, or a batched simulator."""
    return CheckedSimulator(source)
