"""What stands in for a simulator that lives elsewhere: its spaces, and nothing that runs."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NoReturn

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.core.arrays import Array
from offenv.core.episodes import Logs
from offenv.core.errors import InputError
from offenv.core.spec import Space
from offenv.simulators.members import read_spec


@dataclass(frozen=True, eq=False)
class RecordedSimulator:
    """Episodes of each policy in a simulator that offenv cannot run, in place of that simulator.

    Args:
        rollouts: Anything that is taken as logs; for several policies, a mapping from their names to such.
        observation_space: By default a Discrete for one column of whole numbers, or else an unbounded Box.
        action_space: Likewise. Give it if the simulator clips actions.
    """

    rollouts: Any
    _: KW_ONLY
    observation_space: Space | None = None
    action_space: Space | None = None

    def of(self, name: str | None, alone: bool) -> Any:
        if not isinstance(self.rollouts, Mapping):
            if alone:
                return self.rollouts
            raise InputError("Each policy needs its own rollouts. Give them by the policies' names.")
        if name is None and len(self.rollouts) == 1:
            return next(iter(self.rollouts.values()))
        if name not in self.rollouts:
            raise InputError(
                f"There are no rollouts of {name!r}, only of {', '.join(map(repr, self.rollouts))}."
            )
        return self.rollouts[name]


class AbsentSimulator:
    """The spaces of a simulator that cannot be run. Estimators do without further rollouts."""

    can_sync = can_score = unlimited = False
    max_batch, step_cost, reset_cost, correction_cost = 4096, 1.0, 1.0, 0.0

    def __init__(self, source: RecordedSimulator, rollouts: list[Logs], logs: Logs) -> None:
        episodes = [episode for each in (*rollouts, logs) for episode in each]
        self.observation_space = source.observation_space or _space([each.observations for each in episodes])
        self.action_space = source.action_space or _space([each.actions for each in episodes])
        self.observation_names = rollouts[0].observation_names
        self.spec, self.free_parameters = read_spec(self), {}
        self.step_limit = max(len(episode) for each in rollouts for episode in each)

    def reset(self, n: int, rng: np.random.Generator, parameters: Any = None) -> NoReturn:
        _refuse()

    def step(self, state: Any, action: Array, rng: np.random.Generator, active: Array) -> NoReturn:
        _refuse()

    def sync(self, state: Any, observation: Array) -> NoReturn:
        _refuse()

    def score(self, observation: Array, action: Array, next_observation: Array) -> NoReturn:
        _refuse()


def _refuse() -> NoReturn:
    raise InputError(
        "This needs a simulator that offenv can run. With files of rollouts, use method='beta-dice'."
    )


def _space(arrays: list[Array]) -> Space:
    width = arrays[0][0].size
    if width == 1 and all((each == np.round(each)).all() for each in arrays):
        low, high = min(each.min() for each in arrays), max(each.max() for each in arrays)
        if low >= 0:
            return Discrete(int(high) + 1)
    return Box(-np.inf, np.inf, (width,), np.float64)
