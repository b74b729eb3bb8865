"""A stock environment's equations as a batched simulator."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Protocol

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.random_actions import as_sample

State = tuple[Any, Array]  # the equations' own, and the last observation


class Equations(Protocol):
    """Made from a live environment's attributes. A state is one row of numbers."""

    step_cost: float

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """States and observations. For one copy it draws what the environment draws, in the same order."""
        ...

    def step(self, states: Array, action: Array) -> tuple[Array, Array, Array, Array]: ...
    def placed(self, states: Array, observation: Array) -> Array: ...


class StockBatch:
    _reset_cost = 4.0

    def __init__(self, equations: Any, members: dict[str, Any], unlimited: bool) -> None:
        """`equations` are `Equations`, or what a subclass steps in their place."""
        self.equations, self._actions, self._unlimited = equations, members["action_space"], unlimited
        self.step_cost = equations.step_cost
        self.free_parameters = getattr(equations, "free_parameters", None)
        vars(self).update(members)

    def reset(self, n: int, rng: np.random.Generator, **parameters: Any) -> tuple[State, Array]:
        states, observation = self.equations.reset(n, rng, **parameters)
        observation = observation.astype(np.float64)
        return (states, observation), observation

    def step(
        self, state: State, action: Array, rng: np.random.Generator, active: Array
    ) -> tuple[State, Array, Array, Array]:
        (states, observation), rows = state, _rows(active)
        reward, terminated = np.zeros(len(active)), np.zeros(len(active), bool)
        if active.any():
            states[rows], observation[rows], reward[rows], terminated[rows] = self.equations.step(
                states[rows], np.asarray(as_sample(self._actions, action[rows]))
            )
        return state, observation, reward, terminated

    def sync(self, state: State, observation: Array) -> State:
        """Unchanged rows are left alone, since an observation may be a rounded state."""
        states, last = state
        changed = _rows((observation != last).any(axis=1))
        states[changed] = self.equations.placed(states[changed], observation[changed])
        return states, observation


class TaskBatch(StockBatch):
    """For a MuJoCo task, whose state is live copies of the model and so cannot be sliced."""

    def step(
        self, state: State, action: Array, rng: np.random.Generator, active: Array
    ) -> tuple[State, Array, Array, Array]:
        copies, observation = state
        seen, reward, terminated = self.equations.step(copies, as_sample(self._actions, action), active)
        observation[active] = seen[active]
        return state, observation, reward, terminated

    def sync(self, state: State, observation: Array) -> State:
        copies, last = state
        changed = np.flatnonzero((observation != last).any(axis=1))
        self.equations.place(copies, changed, observation[changed])
        return copies, observation

    def _show_state(self, state: State) -> Any:
        return state[0].coordinates()

    def _export_model(self, values: Mapping[str, float], path: str | PathLike[str]) -> list[str]:
        return self.equations.export(values, path)


def _rows(mask: Array) -> Array | slice:
    return slice(None) if mask.all() else mask  # which copies nothing


def nearest_angles(cos: Array, sin: Array, current: Array) -> Array:
    """The angles in those directions which keep the unobserved number of whole turns."""
    angle = np.arctan2(sin, cos)
    return angle + 2 * np.pi * np.nan_to_num(np.round((current - angle) / (2 * np.pi)), posinf=0, neginf=0)
