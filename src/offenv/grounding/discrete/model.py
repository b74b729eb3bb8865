"""A simulator with Discrete observations, corrected: the model, and how it steps."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator, Step
from offenv.grounding.corrected import CorrectedSimulator, Parameters, deal_members
from offenv.grounding.discrete.cells import Cells, find
from offenv.storage.archive import stored


@stored("tabular_model", "cells", "keys", "simulated", "real", "reward", "reward_shift", "delay", "late")
@dataclass(frozen=True, eq=False)
class DiscreteModel:
    """Tables of the real transition probabilities and rewards, with an entry for each of `keys`."""

    cells: Cells
    keys: Array
    simulated: Array  # (entries,) probabilities
    real: Array | None  # (members, entries), or None to leave the simulator's moves alone
    reward: Array  # (entries,) what the simulator would pay
    reward_shift: Array | None  # (members, entries)
    delay: int  # the command of this many steps ago...
    late: float  # ...is applied with this probability

    @property
    def corrects(self) -> bool:
        return self.late > 0 or self.real is not None or self.reward_shift is not None

    def describe(self) -> list[str]:
        """Name the corrections that held-out logs approved."""
        phrases = [
            (self.late > 0, f"a {self.delay}-step delay on {self.late:.0%} of steps"),
            (self.real is not None, "other transition probabilities"),
            (self.reward_shift is not None, "a term in the reward"),
        ]
        return [phrase for present, phrase in phrases if present]

    def wrap(self, base: BatchedSimulator) -> "DiscreteSimulator":
        return DiscreteSimulator(base, self)


class EntrySampler:
    """Draws an entry of a given cell, in proportion to each member's weights."""

    def __init__(self, cells: Cells, keys: Array, weights: Array) -> None:
        self._cell = cells.split(keys)[0]
        self._cumulative = np.append(0, np.cumsum(weights))

    def draw(self, members: Array, cell: Array, rng: np.random.Generator) -> Array:
        first, end = (
            members * len(self._cell) + np.searchsorted(self._cell, cell, side) for side in ("left", "right")
        )
        ticket = rng.uniform(self._cumulative[first], self._cumulative[end])
        drawn = np.clip(np.searchsorted(self._cumulative, ticket, "right") - 1, first, end - 1)
        return drawn % len(self._cell)


@dataclass(eq=False)
class _State:
    base: Any
    members: Array
    observation: Array
    ended: Array  # by the base simulator's own account
    new: Array  # restarted, so that their queued commands are another episode's
    commands: list[Array] = field(default_factory=list)
    unsynced: bool = False


class DiscreteSimulator(CorrectedSimulator):
    """Keeps the simulator's own outcome as often as the real probabilities allow, and redraws the rest.

    This is a maximal coupling. Hidden state runs on, and an error in the measured table nearly cancels.
    """

    copies = 1  # of the base's, for each episode

    def __init__(self, base: BatchedSimulator, model: DiscreteModel) -> None:
        super().__init__(base, own_cost=0.5)
        self._model = model
        self._known = np.unique(model.cells.split(model.keys)[0])
        if model.real is not None:
            self._kept = np.minimum(model.real / np.maximum(model.simulated, 1e-300), 1)
            self._excess = EntrySampler(model.cells, model.keys, np.maximum(model.real - model.simulated, 0))
            self._afresh = EntrySampler(model.cells, model.keys, model.real)

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Parameters = None, members: Array | None = None
    ) -> tuple[_State, Array]:
        base, observation = self.base.reset(n, rng)
        members = deal_members(n, rng) if members is None else members
        return _State(base, members, observation, np.zeros(n, bool), np.zeros(n, bool)), observation.copy()

    def parameters_of(self, members: Array) -> dict[str, Array]:
        return {}

    def restart(self, state: _State, rows: Array, members: Array, observation: Array) -> None:
        """Begin new episodes in some rows, in which the base simulator has just begun them."""
        state.members[rows], state.observation[rows] = members, observation
        state.ended[rows], state.new[rows] = False, True

    def sync(self, state: _State, observation: Array) -> _State:
        state.unsynced |= not np.array_equal(observation, state.observation)
        state.observation = observation.copy()
        return state

    def step(self, state: _State, action: Array, rng: np.random.Generator, active: Array) -> Step:
        model, cells, start = self._model, self._model.cells, state.observation
        applied = self._applied(state, action, rng)
        if state.unsynced:
            state.base = self.base.sync(state.base, start)
        state.base, reached, reward, terminated = self.base.step(state.base, applied, rng, active)
        cell = cells.cell(self.spec, start, applied)
        entry, listed = find(model.keys, cells.key(cell, cells.outcome(reached, terminated)))
        redrawn = np.zeros(len(cell), bool)
        ended, state.ended = state.ended, state.ended | terminated
        if model.real is not None:
            # A copy that has terminated once need not work any more, so the table stands in for it.
            afresh = active & ended & find(self._known, cell)[1]
            possible = listed & (model.simulated[entry] > 0)
            rejected = (
                active & possible & ~afresh & (rng.random(len(cell)) >= self._kept[state.members, entry])
            )
            for rows, sampler in ((afresh, self._afresh), (rejected, self._excess)):
                entry[rows] = sampler.draw(state.members[rows], cell[rows], rng)
            redrawn = afresh | rejected
            reached[redrawn], terminated[redrawn] = cells.meaning(cells.split(model.keys[entry[redrawn]])[1])
            reward[redrawn] = model.reward[entry[redrawn]]
        reward = np.nan_to_num(reward)
        if self.can_score and active.any():
            reward[active], terminated[active] = self.score(start[active], action[active], reached[active])
        elif model.reward_shift is not None:
            reward += (listed | redrawn) * model.reward_shift[state.members, entry]
            reward = np.clip(reward, *self.spec.reward_range)
        state.observation, state.unsynced = reached, bool(redrawn.any())
        return Step(state, reached.copy(), reward, terminated)

    def _applied(self, state: _State, action: Array, rng: np.random.Generator) -> Array:
        if not self._model.late:
            return action
        if state.new.any():
            new = state.new.reshape(-1, *[1] * (action.ndim - 1))
            state.commands = [np.where(new, action, each) for each in state.commands]
            state.new[:] = False
        state.commands = [*(state.commands or [action] * self._model.delay), action][-self._model.delay - 1 :]
        return np.where(rng.random(len(action)) < self._model.late, state.commands[0], action)
