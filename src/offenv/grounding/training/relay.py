"""Rows whose episodes begin at different times, on a simulator that is only ever reset whole.

No copy is used twice. A row whose episode has ended takes a spare, which has waited since its batch was
reset. docs/training.md says what that means for each kind of simulator.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator, Step
from offenv.grounding.corrected import CorrectedSimulator, Parameters, deal_members
from offenv.learning.folds import MEMBERS
from offenv.simulators.waiting import Waiting, resting

MOST_SPARES = 3  # for each row; about a quarter of episodes are then cut short, if all terminate early
_MARGIN, _FEWEST_SPARES = 2.0, 4  # over the number that the last batch would have needed


@dataclass(eq=False)
class _Batch:
    """One State. Its arrays count episodes, each of which may be several of the simulator's copies."""

    state: Any
    members: Array
    start: Array  # (episodes, copies, ...)
    rest: Array  # actions, likewise
    spare: Array  # not yet used, and not terminated while it waited
    rows: Array  # those that are running in this batch...
    places: Array  # ...and where
    unsynced: bool = False
    age: int = 0


class Relay(CorrectedSimulator):
    """Stands in for the base of a corrected simulator. A row idles from its `end` to its `begin`.

    Args:
        copies: How many of the base's copies make one episode.
        parameters: From ensemble members to what the base's `reset` takes for their copies.
    """

    def __init__(
        self,
        base: BatchedSimulator,
        waiting: Waiting,
        step_limit: int | None,
        copies: int,
        parameters: Callable[[Array], Mapping[str, Array]],
    ) -> None:
        super().__init__(base, 0.0, copies)
        self._waiting, self._limit, self._copies, self._parameters = waiting, step_limit, copies, parameters
        self.close()

    def close(self) -> None:
        self._batches: list[_Batch] = []
        self._steps = self._lost = 0  # since the last batch was reset; lost copies are those that terminated
        self._terminates = False  # as far as has been seen

    def reset(self, n: int, rng: np.random.Generator, parameters: Parameters = None) -> tuple[None, Array]:
        self.close()
        self._n, shape = n // self._copies, self.spec.observation_space.shape or ()
        self._observation = np.zeros((self._n, self._copies, *shape), np.float64 if shape else np.int64)
        return None, _flat(self._observation).copy()

    def has_room_for(self, episodes: int) -> bool:
        """Whether this many can begin while the others run on."""
        if self._waiting is Waiting.ANYWHERE:
            return True
        (batch,) = self._batches
        return episodes <= batch.spare.sum() and batch.age < (self._limit or math.inf)

    def end(self, ended: Array, terminated: Array) -> None:
        """Give up the copies of the rows in a mask. `terminated` are those that no step limit ended."""
        self._lost += int(terminated.sum())
        self._terminates |= bool(terminated.any())
        for batch in self._batches:
            running = ~ended[batch.rows]
            batch.rows, batch.places = batch.rows[running], batch.places[running]
        keeps_spares = self._waiting is Waiting.ANYWHERE
        self._batches = [
            each for each in self._batches if len(each.rows) or (keeps_spares and each.spare.any())
        ]

    def begin(self, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Give these rows new copies. Return their first observations, and their members."""
        members, left = [], rows
        while len(left):
            if not (self._batches and self._batches[-1].spare.any()):
                assert self._waiting is Waiting.ANYWHERE or not self._batches
                self._batches.append(self._new_batch(rng))
            batch = self._batches[-1]
            places = np.flatnonzero(batch.spare)[: len(left)]
            taken, left = left[: len(places)], left[len(places) :]
            batch.spare[places], self._observation[taken] = False, batch.start[places]
            batch.rows, batch.places = np.append(batch.rows, taken), np.append(batch.places, places)
            members.append(batch.members[places])
        return self._observation[rows, 0], np.concatenate(members)

    def sync(self, state: None, observation: Array) -> None:
        self._observation = observation.reshape(self._observation.shape)
        for batch in self._batches:
            batch.unsynced = True

    def step(self, state: None, action: Array, rng: np.random.Generator, active: Array) -> Step:
        """Step the rows that have begun and not ended, which `active` must be."""
        shape = self._n, self._copies
        action, self._steps = action.reshape(*shape, *action.shape[1:]), self._steps + 1
        reached, reward, terminated = self._observation.copy(), np.zeros(shape), np.zeros(shape, bool)
        for batch in self._batches:
            if len(rows := batch.rows):
                reached[rows], reward[rows], terminated[rows] = self._advance(batch, action[rows], rng)
        self._observation = reached
        return Step(None, _flat(reached).copy(), reward.ravel(), terminated.ravel())

    def _advance(self, batch: _Batch, action: Array, rng: np.random.Generator) -> list[Array]:
        if batch.unsynced:
            wanted = batch.start.copy()
            wanted[batch.places] = self._observation[batch.rows]
            batch.state = self.base.sync(batch.state, _flat(wanted))
        actions, active = batch.rest.copy(), np.zeros(batch.rest.shape[:2], bool)
        actions[batch.places], active[batch.places] = action, True
        batch.state, *flat = self.base.step(batch.state, _flat(actions), rng, active.ravel())
        outcome = [each.reshape(*active.shape, *each.shape[1:]) for each in flat]
        batch.age, batch.unsynced = batch.age + 1, False
        if self._waiting is Waiting.HELD and batch.spare.any():
            lost = batch.spare & outcome[-1].any(axis=1)
            batch.spare, batch.unsynced, self._lost = batch.spare & ~lost, True, self._lost + int(lost.sum())
        return [each[batch.places] for each in outcome]

    def _new_batch(self, rng: np.random.Generator) -> _Batch:
        size = min(self._n + self._spares_wanted(), self.max_batch)
        members, copies, self._lost, self._steps = deal_members(size, rng), size * self._copies, 0, 0
        state, start = self.base.reset(copies, rng, self._parameters(members))
        start, rest = (
            each.reshape(size, self._copies, *each.shape[1:])
            for each in (start, resting(self.spec.action_space, copies))
        )
        return _Batch(state, members, start, rest, np.ones(size, bool), np.zeros(0, int), np.zeros(0, int))

    def _spares_wanted(self) -> int:
        """Enough for the next batch to reach the step limit, if episodes end as often as in the last."""
        if self._waiting is Waiting.ANYWHERE:
            return max(MEMBERS - self._n, 0)  # a simulator that is made for each member is then made once
        if self._n == 1:
            return 0
        if not self._steps:
            return self._n
        if not self._terminates:
            return 0
        needed = self._lost * self._limit / self._steps if self._limit else math.inf
        return int(min(_MARGIN * needed + _FEWEST_SPARES, MOST_SPARES * self._n))


def _flat(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:])
