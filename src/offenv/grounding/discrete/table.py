"""A discrete simulator's transition probabilities, measured by sampling it."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.progress import stage
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.grounding.discrete.cells import Cells, find, ranges
from offenv.rollouts.replay import replay

_MOST_SAMPLES, _FEWEST_SAMPLES = 50_000, 8
_MOST_CELLS = 100_000  # beyond the logged ones; the simulator is left as it is in cells that are not sampled
_REPEATS = 16


@dataclass(frozen=True, eq=False)
class TransitionTable:
    """Entries sorted by key; the probabilities of a cell's entries sum to one."""

    keys: Array
    probability: Array
    reward: Array  # the mean, given the outcome

    @classmethod
    def counted(
        cls, cells: Cells, keys: Array, reward: Array, weight: Array | None = None
    ) -> "TransitionTable":
        """Make a table from the keys and rewards of some steps."""
        weight = np.ones(len(keys)) if weight is None else weight
        keys, entry = np.unique(keys, return_inverse=True)
        counts = np.bincount(entry, weight)
        cell = np.unique(cells.split(keys)[0], return_inverse=True)[1]
        return cls(
            keys, counts / np.bincount(cell, counts)[cell], np.bincount(entry, weight * reward) / counts
        )

    def at(self, keys: Array) -> Array:
        """Return the probability of each key, which is 0 if the table lacks it."""
        place, present = find(self.keys, keys)
        return self.probability[place] * present

    def entries_of(self, cells: Cells, cell: Array) -> tuple[Array, Array]:
        """Return the entries of some cells, and for each the position of its cell among those given."""
        return ranges(
            *(np.searchsorted(self.keys, cells.key(edge, np.zeros(1, int))) for edge in (cell, cell + 1))
        )


def measure(
    sim: BatchedSimulator, logs: Transitions, cells: Cells, budget: Budget, rng: np.random.Generator
) -> tuple[TransitionTable, bool]:
    """Measure the simulator's table, and say whether a cell is too little to tell what it does next.

    If so (hidden state, or Box actions), logged cells are measured by replaying the logs, for their context.
    """
    steps = budget.transition_table / budget.step_cost(sim)
    table = _explore(sim, logs, cells, steps, rng)
    cell = cells.cell(sim.spec, logs.observation, logs.action)

    def predictions(repeats: int) -> tuple[Array, Array]:
        found = replay(sim, logs, np.stack([logs.action] * repeats), rng)
        keys = cells.key(cell, cells.outcome(found.observation, found.terminated))
        return keys[found.valid], found.reward[found.valid]

    if cells.centres is None and _consistent(table, cells, predictions(1)[0]):
        return table, False
    in_context = TransitionTable.counted(cells, *predictions(int(np.clip(steps / len(logs), 2, _REPEATS))))
    elsewhere = ~np.isin(cells.split(table.keys)[0], cells.split(in_context.keys)[0])
    rest = TransitionTable(table.keys[elsewhere], table.probability[elsewhere], table.reward[elsewhere])
    return _merged(cells, [in_context, rest]), True


def _consistent(table: TransitionTable, cells: Cells, keys: Array) -> bool:
    """Whether the table gives these entries as much probability as it would give its own draws."""
    names, cell = np.unique(cells.split(table.keys)[0], return_inverse=True)
    expected = np.bincount(cell, table.probability**2)[find(names, cells.split(keys)[0])[0]]
    shortfall = expected - table.at(keys)
    return bool(
        shortfall.mean()
        <= 0.01 + 1 / _FEWEST_SAMPLES * (1 - expected.mean()) + 4 * shortfall.std() / np.sqrt(len(keys))
    )


def _explore(
    sim: BatchedSimulator, logs: Transitions, cells: Cells, steps: float, rng: np.random.Generator
) -> TransitionTable:
    """Sample every action in the logged states and the starts, then in the states that those lead to."""
    starts = sim.reset(min(sim.max_batch, 256), rng)[1]
    frontier = np.unique(np.concatenate([logs.observation, logs.next_observation[~logs.terminated], starts]))
    affordable = steps / 2
    samples = int(np.clip(affordable / min(cells.shape[0], _MOST_CELLS), _FEWEST_SAMPLES, _MOST_SAMPLES))
    room = max(int(min(_MOST_CELLS, affordable / samples)) // cells.actions, len(frontier))
    seen, parts = frontier, []
    with stage("Measuring the simulator", room) as advance:
        while len(frontier):
            part = _sample(sim, logs, cells, frontier, min(samples, 40), rng)
            if samples > 40 and (part.probability < 1).any():
                part = _sample(sim, logs, cells, frontier, samples, rng)
            parts.append(part)
            advance(len(frontier))
            reached, terminated = cells.meaning(cells.split(part.keys)[1])
            frontier = np.setdiff1d(reached[~terminated], seen)[: room - len(seen)]
            seen = np.concatenate([seen, frontier])
    return _merged(cells, parts)


def _sample(
    sim: BatchedSimulator,
    logs: Transitions,
    cells: Cells,
    states: Array,
    samples: int,
    rng: np.random.Generator,
) -> TransitionTable:
    spec, total = sim.spec, len(states) * cells.actions * samples
    keys, rewards = np.empty(total, int), np.empty(total)
    for first in range(0, total, sim.max_batch):
        draw = np.arange(first, min(first + sim.max_batch, total))
        state, kind = np.divmod(draw % (total // samples), cells.actions)
        observation, action = states[state], _some_action(sim, logs, cells, kind, rng)
        copies = sim.sync(sim.reset(len(draw), rng)[0], observation)
        _, reached, rewards[draw], terminated = sim.step(copies, action, rng, np.ones(len(draw), bool))
        del copies, _
        keys[draw] = cells.key(cells.cell(spec, observation, action), cells.outcome(reached, terminated))
    return TransitionTable.counted(cells, keys, rewards)


def _some_action(
    sim: BatchedSimulator, logs: Transitions, cells: Cells, kind: Array, rng: np.random.Generator
) -> Array:
    space = sim.spec.action_space
    if isinstance(space, Discrete):
        return kind + int(space.start)
    assert cells.centres is not None
    # A logged action where one falls in the wanted bin, so that the bin's whole width is tried.
    logged = logs.action[rng.integers(len(logs), size=(len(kind), 2 * cells.actions))]
    fits = cells.kind(sim.spec, logged.reshape(-1, logged.shape[-1])).reshape(len(kind), -1) == kind[:, None]
    chosen = logged[np.arange(len(kind)), fits.argmax(axis=1)]
    return np.where(fits.any(axis=1)[:, None], chosen, cells.centres[kind])


def _merged(cells: Cells, parts: list[TransitionTable]) -> TransitionTable:
    keys, reward = np.concatenate([p.keys for p in parts]), np.concatenate([p.reward for p in parts])
    return TransitionTable.counted(cells, keys, reward, np.concatenate([p.probability for p in parts]))
