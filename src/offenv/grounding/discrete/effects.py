"""Things that may sometimes happen instead of the simulator's step, in every state alike.

Pooling over states is what lets a few episodes correct cells that they never visited.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.discrete.cells import Cells, find
from offenv.grounding.discrete.table import TransitionTable

_MOST_ACTIONS = 16  # for effects that name an action
_MOST_STATES_FOR_ANYWHERE = 100
_MOST_ENTRIES = 1_000_000
_SUGGESTED_BY_THE_LOGS = 3
_SELECTION_PENALTY = 6.0
_AMOUNTS = (-8, -4, -2, -1, 1, 2, 4, 8)


@dataclass(frozen=True, eq=False)
class Effect:
    """A table of what happens instead. Its rewards are NaN where the simulator has no opinion."""

    table: TransitionTable
    selection_penalty: float = _SELECTION_PENALTY


def effects(simulated: TransitionTable, cells: Cells, logged_keys: Array) -> list[Effect]:
    """List the candidate effects: another action is taken, a push follows, or another state is reached."""
    builder = _Builder(simulated, cells, logged_keys)
    return [*builder.other_actions(), *builder.other_states(), *builder.other_amounts()]


class _Builder:
    def __init__(self, simulated: TransitionTable, cells: Cells, logged_keys: Array) -> None:
        self._simulated, self._cells = simulated, cells
        self._known = np.unique(cells.split(simulated.keys)[0])
        self._state, self._action = np.divmod(self._known, cells.actions)
        self._unexpected = cells.split(logged_keys[simulated.at(logged_keys) < 0.5])
        outcomes = cells.split(np.concatenate([simulated.keys, logged_keys]))[1]
        self._terminal = np.setdiff1d(outcomes[outcomes % 2 == 1] // 2, outcomes[outcomes % 2 == 0] // 2)

    def other_actions(self) -> Iterator[Effect]:
        count, action = self._cells.actions, self._action
        if count == 1 or count * len(self._simulated.keys) > _MOST_ENTRIES:
            return
        anything = [np.full_like(action, other) for other in range(count)]
        yield Effect(self._acting(anything), 0.0)
        yield Effect(self._acting([(action + 1) % count, (action - 1) % count]), 2.0)
        if count > _MOST_ACTIONS:
            return
        for other in range(count):
            yield Effect(self._acting([anything[other]]))
            yield Effect(self._acting([np.where(action == other, each, action) for each in anything]))
            yield from self._then(other)
            if other:
                yield Effect(self._acting([(action + other) % count]))
        if count == 4:  # sideways on a grid whose actions are numbered in opposite pairs
            yield Effect(self._acting([action ^ 2, action ^ 3]), 2.0)

    def other_states(self) -> Iterator[Effect]:
        state, last = self._state, self._cells.states - 1
        yield Effect(self._landing([state]), 2.0)
        if self._cells.states <= _MOST_STATES_FOR_ANYWHERE:
            yield Effect(self._landing([np.full_like(state, other) for other in range(last + 1)]), 2.0)
        cell, outcome = self._unexpected
        for destination in _commonest(outcome // 2):
            yield Effect(self._landing([np.full_like(state, destination)]))
        for shift in _commonest(outcome // 2 - cell // self._cells.actions):
            yield Effect(self._landing([np.clip(state + shift, 0, last)]))

    def other_amounts(self) -> Iterator[Effect]:
        """The step ends some states higher or lower, as where the state counts stock, jobs or wear."""
        cells, simulated = self._cells, self._simulated
        cell, outcome = cells.split(simulated.keys)
        for amount in _AMOUNTS if len(_AMOUNTS) * len(cell) <= _MOST_ENTRIES else ():
            state = np.clip(outcome // 2 + amount, 0, cells.states - 1)
            moved = np.where(outcome % 2, outcome, 2 * state + np.isin(state, self._terminal))
            unknown = np.full(len(cell), np.nan)
            yield Effect(
                TransitionTable.counted(cells, cells.key(cell, moved), unknown, simulated.probability), 2.0
            )

    def _acting(self, choices: list[Array]) -> TransitionTable:
        """One of these actions, each given by cell, is taken instead."""
        cells, simulated = self._cells, self._simulated
        source = np.concatenate([self._state * cells.actions + choice for choice in choices])
        entry, owner = simulated.entries_of(cells, source)
        keys = cells.key(self._known[owner % len(self._known)], cells.split(simulated.keys[entry])[1])
        return TransitionTable.counted(cells, keys, simulated.reward[entry], simulated.probability[entry])

    def _then(self, push: int) -> Iterator[Effect]:
        """The step is followed by a push, as from wind."""
        cells, simulated = self._cells, self._simulated
        if len(simulated.keys) ** 2 / len(self._known) > _MOST_ENTRIES / _MOST_ACTIONS:
            return
        cell, outcome = cells.split(simulated.keys)
        onward = outcome // 2 * cells.actions + push
        goes_on = (outcome % 2 == 0) & find(self._known, onward)[1]
        entry, owner = simulated.entries_of(cells, onward[goes_on])
        pushed = cells.key(cell[goes_on][owner], cells.split(simulated.keys[entry])[1])
        keys = np.concatenate([pushed, simulated.keys[~goes_on]])
        weight = simulated.probability[goes_on][owner] * simulated.probability[entry]
        weight = np.concatenate([weight, simulated.probability[~goes_on]])
        yield Effect(TransitionTable.counted(cells, keys, np.full(len(keys), np.nan), weight))

    def _landing(self, choices: list[Array]) -> TransitionTable:
        """One of these states, each given by cell, is reached instead."""
        state = np.concatenate(choices)
        keys = self._cells.key(np.tile(self._known, len(choices)), 2 * state + np.isin(state, self._terminal))
        return TransitionTable.counted(self._cells, keys, np.full(len(keys), np.nan))


def _commonest(values: Array) -> Array:
    names, counts = np.unique(values, return_counts=True)
    return names[np.argsort(-counts, kind="stable")[:_SUGGESTED_BY_THE_LOGS]]
