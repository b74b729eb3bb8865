"""Numbers for the pairs of a state and an action (cells), and for what follows them (outcomes)."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec, indices
from offenv.storage.archive import stored

_ACTION_BINS = 8


@stored("cells", "first_state", "states", "actions", "centres")
@dataclass(frozen=True, eq=False)
class Cells:
    """Numbers the entries of a transition table.

    A cell is a state and an action. An outcome is a next state, and whether it terminates. A key is a cell
    and an outcome, and so names one entry.
    """

    first_state: int
    states: int
    actions: int
    centres: Array | None  # Box actions are put in bins, which only the correction sees

    @classmethod
    def of(cls, spec: EnvSpec, logged_actions: Array) -> "Cells":
        states, actions = spec.observation_space, spec.action_space
        assert isinstance(states, Discrete)
        if isinstance(actions, Discrete):
            return cls(int(states.start), int(states.n), int(actions.n), None)
        bins = [np.unique(logged_actions, axis=0)]
        while len(bins) < _ACTION_BINS and len(bins[0]) > 1:  # halve the fullest bin along its widest side
            fullest = bins.pop(0)
            bins += np.array_split(fullest[np.argsort(fullest[:, fullest.std(axis=0).argmax()])], 2)
        return cls(int(states.start), int(states.n), len(bins), np.array([b.mean(axis=0) for b in bins]))

    @property
    def shape(self) -> tuple[int, int]:
        return self.states * self.actions, 2 * self.states

    def kind(self, spec: EnvSpec, action: Array) -> Array:
        """Return each action's number, or that of its bin."""
        if isinstance(spec.action_space, Discrete):
            return indices(spec.action_space, action)
        assert self.centres is not None
        return np.argmin(np.sum(self.centres**2, axis=1) - 2 * action @ self.centres.T, axis=1)

    def cell(self, spec: EnvSpec, observation: Array, action: Array) -> Array:
        return (observation - self.first_state) * self.actions + self.kind(spec, action)

    def outcome(self, observation: Array, terminated: Array) -> Array:
        return 2 * (observation - self.first_state) + terminated

    def key(self, cell: Array, outcome: Array) -> Array:
        """Join a cell and an outcome into one number, which sorts by cell."""
        return cell * (2 * self.states) + outcome

    def split(self, key: Array) -> tuple[Array, Array]:
        """Return a key's cell and outcome."""
        return np.divmod(key, 2 * self.states)

    def meaning(self, outcome: Array) -> tuple[Array, Array]:
        """Return an outcome's observation, and whether it terminates."""
        return outcome // 2 + self.first_state, outcome % 2 == 1


def find(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """Return where each wanted key is in the sorted `keys`, and whether it is there at all."""
    place = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return place, keys[place] == wanted


def ranges(first: Array, end: Array) -> tuple[Array, Array]:
    """Return all the positions in the ranges first..end, and the range that each belongs to."""
    owner = np.repeat(np.arange(len(first)), end - first)
    return first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner), owner
