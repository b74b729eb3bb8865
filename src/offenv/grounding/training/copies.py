"""Copies of a grounded simulator that begin and end their episodes apart."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, warn
from offenv.grounding.box.model import BoxModel
from offenv.grounding.fit import Model
from offenv.grounding.training.disagreement import Disagreement, disagreement_by_cell
from offenv.grounding.training.relay import MOST_SPARES, Relay
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.waiting import Waiting, changes_while_held, how_copies_wait

_MOST_CUT, _ENOUGH = 0.55, 8  # a share of episodes, judged after about this many for each copy


class Outcome(NamedTuple):
    """Of one step, with a row for each copy. Those that were idle have zeros, and no new observation."""

    observation: Array
    reward: Array
    terminated: Array
    truncated: Array
    cut_short: Array  # truncated before the step limit, so that the batch can be reset
    disagreement: Array


class Copies:
    """A copy is idle from the end of an episode until `begin`. `starts` are some logged observations."""

    def __init__(
        self, base: CheckedSimulator, model: Model, starts: Array, n: int, step_limit: int | None
    ) -> None:
        check_copies(n, most := model.wrap(base).max_batch)
        self.spec, self.n, self._limit, self._model = base.spec, n, step_limit, model
        if isinstance(model, BoxModel):
            stage = Disagreement.of(base, model, starts, n)
            self._disagreement, self.members_differ = stage.found, stage.possible
            model = replace(model, stages=(*model.stages, stage))
        else:
            self._disagreement = disagreement_by_cell(model)
            self.members_differ = bool(self._disagreement.any())
        self._sim: Any = model.wrap(base)
        waiting = how_copies_wait(base)
        self._relay = Relay(self._sim.base, waiting, step_limit, self._sim.copies, self._sim.parameters_of)
        self._sim.base = self._relay
        self._spares_change = waiting is Waiting.HELD and 1 < n < most and changes_while_held(base)
        self._ended, self._cut, self._warned = 0, 0, False
        self._state: Any = None

    @property
    def members(self) -> Array:
        return self._state.members.copy()

    def reset(self, rng: np.random.Generator) -> Array:
        self._state, self._observation = self._sim.reset(self.n, rng)
        self.running, self._steps = np.zeros(self.n, bool), np.zeros(self.n, int)
        return self.begin(~self.running, rng)

    def begin(self, idle: Array, rng: np.random.Generator) -> Array:
        """Begin episodes in the idle copies of this mask. Return every copy's observation."""
        if len(rows := np.flatnonzero(idle)):
            self._observation[rows], members = self._relay.begin(rows, rng)
            self._sim.restart(self._state, rows, members, self._observation[rows])
            self.running[rows], self._steps[rows] = True, 0
        return self._observation.copy()

    def step(self, action: Array, rng: np.random.Generator) -> Outcome:
        """Step the running copies. Afterwards there is room for every idle one to begin."""
        ran, before = self.running, self._observation
        if not ran.any():
            zeros = np.zeros(self.n)
            return Outcome(before.copy(), zeros, ran.copy(), ran.copy(), ran.copy(), zeros)
        self._state, self._observation, reward, terminated = self._sim.step(self._state, action, rng, ran)
        self._steps += 1
        terminated, truncated = ran & terminated, ran & (self._steps >= (self._limit or np.inf))
        self.running, cut = ran & ~terminated & ~truncated, np.zeros(self.n, bool)
        if not self.running.all():
            if self.running.any() and not self._relay.has_room_for(int(np.sum(~self.running))):
                self.running, cut = cut, self.running
            self._relay.end(~self.running, terminated & ~truncated)
            self._warn_once(ran & ~self.running, cut)
        disagreement = self._disagreement
        if not isinstance(self._model, BoxModel):
            disagreement = disagreement[self._model.cells.cell(self.spec, before, action)]
        reward, disagreement = np.where(ran, reward, 0.0), np.where(ran, disagreement, 0.0)
        return Outcome(self._observation.copy(), reward, terminated, truncated | cut, cut, disagreement)

    def close(self) -> None:
        self._state = None
        self._relay.close()

    def _warn_once(self, ended: Array, cut: Array) -> None:
        if self._spares_change and self.running.any():
            self._spares_change = False
            warn(
                "The simulator's hidden state changes while a copy is held at its start, so an episode that "
                "follows a termination begins unlike a new one. Observe that state, or pass the simulator as "
                "a Gymnasium environment, or train on one copy."
            )
        self._ended, self._cut = self._ended + int(ended.sum()), self._cut + int(cut.sum())
        if not self._warned and self._ended >= _ENOUGH * (self.n + 1) and self._cut > _MOST_CUT * self._ended:
            self._warned, few = True, max(self._relay.max_batch // (1 + MOST_SPARES), 1)
            advice = (
                f"Ask for at most {few:,} at once, or raise the simulator's max_batch"
                if few < self.n
                else "Spares terminate as they wait. Ask for fewer copies, or pass a Gymnasium environment"
            )
            warn(
                f"{self._cut / self._ended:.0%} of episodes were cut short, for want of spare copies to "
                f"replace those that terminate. A policy may seldom see the late steps. {advice}."
            )


def check_copies(n: int, most: int) -> None:
    if n > most:
        raise InputError(
            f"This simulator runs at most {most:,} at once, and {n:,} copies were asked for. Ask for fewer, "
            "or raise its max_batch."
        )
