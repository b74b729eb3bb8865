"""The simulator's one-step predictions of the logs, as far as the screening can afford them."""

from functools import cached_property

import numpy as np
from gymnasium.spaces import Box

from offenv.checks.faults.robust import evenly
from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.spec import indices, one_hot
from offenv.core.transitions import Transitions
from offenv.learning.sparse import least_squares
from offenv.rollouts.replay import replay

_ALLOWANCE = 1e6  # nominal microseconds for one replay: a tenth of one policy's rollouts
_MOST_ROWS = 40_000
_STRETCH, _WARM_UP = 250, 5  # long episodes are replayed in stretches, whose hidden state must first settle
_EASED = 0.8  # of each action, in the replay that measures the actions' effect


class Predictions:
    """What the simulator does from each logged row. It is replayed only when that is first asked for."""

    def __init__(self, sim: BatchedSimulator, logs: Transitions) -> None:
        self._sim, self._logs = sim, logs
        affordable = min(int(_ALLOWANCE / sim.step_cost), _MOST_ROWS)
        length = int(np.clip(affordable // 16, 4 * _WARM_UP, _STRETCH))
        firsts = np.flatnonzero(logs.time % length == 0)
        firsts = evenly(firsts, max(len(firsts) * affordable // len(logs), 1))
        lengths = np.minimum(logs.lengths[logs.episode[firsts]] - logs.time[firsts], length)
        self._rows = np.repeat(firsts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
        self._stretches = logs.select(self._rows, lengths, logs.episode[firsts])
        self._settled = (logs.time[self._rows] < length) | (self._stretches.time >= _WARM_UP)

    @property
    def observation(self) -> Array:
        return self._nominal[0]

    @property
    def reward(self) -> Array:
        return self._nominal[1]

    @property
    def valid(self) -> Array:
        """The rows that were predicted."""
        return self._nominal[2]

    @cached_property
    def move(self) -> Array:
        """The predicted change of a Box observation."""
        return self._sim.spec.difference(self.observation, self._logs.observation)

    @cached_property
    def action_effect(self) -> Array:
        """The part of `move` that is due to the actions: what a motor twice as strong would add."""
        spec, action = self._sim.spec, self._logs.action
        space = spec.action_space
        if isinstance(space, Box):
            idle = np.clip(0, space.low, space.high)
            other, _, valid = self._replay(idle + _EASED * (action - idle))
            return spec.difference(self.observation, other) * (valid & self.valid)[:, None] / (1 - _EASED)
        following = space.start + (indices(space, action) + 1) % space.n
        other, _, valid = self._replay(following)
        rows, taken = valid & self.valid, one_hot(space, action)
        if not rows.any():
            return np.zeros_like(self.move)
        change = spec.difference(self.observation, other)[rows]
        return (taken - 1 / space.n) @ least_squares((taken - one_hot(space, following))[rows], change)

    @cached_property
    def _nominal(self) -> tuple[Array, Array, Array]:
        return self._replay(self._logs.action)

    def _replay(self, action: Array) -> tuple[Array, Array, Array]:
        """Every replay draws the same random numbers, so that a random simulator's noise cancels."""
        logs, rows = self._logs, self._rows
        observation, reward, valid = logs.observation.copy(), np.zeros(len(logs)), np.zeros(len(logs), bool)
        try:
            run = replay(self._sim, self._stretches, action[None, rows], stream(0, "screening"))
        except InputError:  # it need not survive a faulty row; the later checks say if it fails on good ones
            return observation, reward, valid
        kept = run.valid[0] & self._settled
        rows = rows[kept]
        observation[rows], reward[rows], valid[rows] = run.observation[0, kept], run.reward[0, kept], True
        return observation, reward, valid
