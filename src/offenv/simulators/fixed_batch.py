"""A simulator that always runs the same number of copies, as Isaac Lab does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offenv.core.arrays import Array, padded
from offenv.core.errors import InputError
from offenv.core.protocols import Step
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.members import read_count


def checked_batch(simulator: Any, *, takes_active: bool = False) -> CheckedSimulator:
    """Puts a batched simulator behind checks, and pads its batches if it declares `fixed_batch`."""
    size = read_count(simulator, "fixed_batch")
    if size is None:
        return CheckedSimulator(simulator, takes_active=takes_active)
    return FixedBatchSimulator(simulator, size)


class FixedBatchSimulator(CheckedSimulator):
    """Pads each batch to the simulator's size, and masks what the spare copies return.

    The spare copies repeat the inputs of the others, so the simulator is given only valid values.
    """

    def __init__(self, simulator: Any, size: int) -> None:
        super().__init__(simulator)
        self._size, self.max_batch = size, min(self.max_batch, size)

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[Any, Array]:
        if n > self._size:
            raise InputError(f"The simulator's `fixed_batch` is {self._size}, so it cannot run {n} copies.")
        values = {name: padded(np.full(n, each), self._size) for name, each in (parameters or {}).items()}
        state, observation = super().reset(self._size, rng, values)
        return state, observation[:n]

    def step(self, state: Any, action: Array, rng: np.random.Generator, active: Array) -> Step:
        n = len(action)
        step = super().step(state, padded(action, self._size), rng, np.pad(active, (0, self._size - n)))
        return Step(step.state, step.observation[:n], step.reward[:n], step.terminated[:n])

    def sync(self, state: Any, observation: Array) -> Any:
        return super().sync(state, padded(observation, self._size))
