"""A simulator with Box observations, corrected: the model, and how it steps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator, Step
from offenv.core.spec import EnvSpec, indices
from offenv.grounding.box.actuator import Drive
from offenv.grounding.box.chart import Chart
from offenv.grounding.box.ending import Ending
from offenv.grounding.box.features import Features, place
from offenv.grounding.box.history import History
from offenv.grounding.box.noise import Blocks, Noise, roughen
from offenv.grounding.box.residual import Residual
from offenv.grounding.box.wiring import Wiring
from offenv.grounding.corrected import CorrectedSimulator
from offenv.learning.support import Support


@dataclass(frozen=True, eq=False)
class BoxModel:
    chart: Chart
    wiring: Wiring
    features: Features
    support: Support
    dynamics: Residual | None
    noise: Noise | None
    averaged: int  # twins to a step: more than one when the real system is quieter than the simulator
    ending: Ending | None  # these two are None for a simulator with `score`
    reward: Residual | None

    @property
    def moves(self) -> bool:
        corrects = self.dynamics is not None or self.noise is not None
        return corrects or self.averaged > 1 or self.wiring.actuator.overdrives

    def describe(self) -> list[str]:
        """The corrections that held-out logs approved; empty if the simulator is left as it is."""
        network = self.dynamics is not None and self.dynamics.network is not None
        phrases = [
            (self.dynamics is not None, f"a {'nonlinear' if network else 'linear'} term in the dynamics"),
            (self.noise is not None, "sensor noise" if self.wiring.filters else "noise from the logs"),
            (self.averaged > 1, "less noise of its own"),
            (self.reward is not None, "a term in the reward"),
            (self.ending is not None and self.ending.changed, "another rule for termination"),
        ]
        return self.wiring.actuator.describe() + [phrase for present, phrase in phrases if present]

    def onto(self, base: BatchedSimulator) -> "BoxSimulator":
        return BoxSimulator(base, self)


@dataclass(eq=False)
class _Copies:
    base: Any
    members: Array
    measured: Array  # the last observation given out
    settled: Array  # the state behind it, which differs by sensor noise
    drive: Drive
    history: History
    ended: Array  # by the base simulator's own account
    noise_rows: Array
    roughness: Array
    unsynced: bool = False  # the sync waits for the next step, so that it is never done twice in a row


class _Twin(NamedTuple):
    """The base simulator's step, for the copies that are still running."""

    command: Array
    applied: Array
    observation: Array
    step: Array
    past: Array
    activity: Array
    towards_mean: Array
    reward: Array
    terminated: Array


class BoxSimulator(CorrectedSimulator):
    def __init__(self, base: BatchedSimulator, model: BoxModel) -> None:
        network = model.dynamics is not None and model.dynamics.network is not None
        super().__init__(
            model.wiring.driving(base, model.chart), own_cost=1.0 + 2.0 * network, copies=model.averaged
        )
        self._model = model
        self._blocks = None if model.noise is None else Blocks(model.noise)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[_Copies, Array]:
        model, spec = self._model, self.spec
        base, observation = self.base.reset(n * model.averaged, rng)
        first = observation[:: model.averaged]
        drive, history = Drive(model.wiring.actuator, spec.action_space), model.features.history(spec, n)
        members, ended = self.deal_members(n, rng), np.zeros(n, bool)
        copies = _Copies(base, members, first, first, drive, history, ended, np.full(n, -1), np.zeros(n))
        copies.unsynced = model.averaged > 1 or model.wiring.actuator.overdrives
        return copies, first.copy()

    def sync(self, state: _Copies, observation: Array) -> _Copies:
        chart, spec = self._model.chart, self.spec
        if not np.array_equal(observation, state.measured):
            sensor_noise = chart.offset(spec, state.settled, state.measured)
            filters = self._model.wiring.filters
            state.settled = chart.move(spec, observation, sensor_noise) if filters else observation.copy()
            state.measured, state.unsynced = observation.copy(), True
        return state

    def step(self, state: _Copies, action: Array, rng: np.random.Generator, active: Array) -> Step:
        model, spec = self._model, self.spec
        applied = state.drive.apply(action)
        twin, towards_mean, reward, terminated = self._step_base(state, applied, rng, active)
        lost = np.isnan(reward) | (state.ended & terminated & (twin == state.settled).all(axis=1))
        state.ended = state.ended | terminated
        reward[lost] = 0
        step = model.chart.offset(spec, twin, state.settled)
        past, activity = model.features.recall(state.history, spec, action, step)

        measured, settled = twin, twin.copy()
        live = np.flatnonzero(active & ~lost)
        if len(live):
            measured, rows = twin.copy(), slice(None) if len(live) == len(twin) else live
            columns = (action, applied, twin, step, past, activity, towards_mean, reward, terminated)
            outcome = self._correct(state, live, _Twin(*(column[rows] for column in columns)), rng)
            measured[live], settled[live], reward[live], terminated[live] = outcome
        state.measured, state.settled, state.unsynced = measured, settled, model.moves
        return Step(state, measured.copy(), reward, terminated | lost)

    def _step_base(
        self, state: _Copies, applied: Array, rng: np.random.Generator, active: Array
    ) -> tuple[Array, Array, Array, Array]:
        """One twin's observation, the way from it to the twins' mean, its reward and termination."""
        copies = self._model.averaged
        if state.unsynced:
            state.base = self.base.sync(state.base, state.settled.repeat(copies, axis=0))
        state.base, twins, reward, terminated = self.base.step(
            state.base, applied.repeat(copies, axis=0), rng, active.repeat(copies)
        )
        twin = twins[::copies]
        towards_mean = np.zeros_like(twin)
        if copies > 1:
            offsets = self._model.chart.offset(self.spec, twins, twin.repeat(copies, axis=0))
            towards_mean = offsets.reshape(len(twin), copies, -1).mean(axis=1)
        return twin, towards_mean, reward[::copies], terminated[::copies]

    def _correct(
        self, state: _Copies, live: Array, taken: _Twin, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        command, applied, twin, step, past, activity, offset, twin_reward, twin_terminated = taken
        model, spec, chart = self._model, self.spec, self._model.chart
        start, seen, members = state.settled[live], state.measured[live], state.members[live]
        inputs = model.features.of_step(spec, start, applied, step, past)
        where = place(spec, start, applied)
        if model.dynamics is not None:
            offset = offset + model.dynamics.predict(inputs, members, model.support, where)
        if model.noise is not None and self._blocks is not None:
            size, rows = model.noise.spread(np.hstack([inputs.present, activity])), state.noise_rows[live]
            state.roughness[live] = roughness = roughen(state.roughness[live], size, rows < 0)
            rows = self._blocks.advance(rows, members, action_kinds(spec, applied), roughness, rng)
            state.noise_rows[live] = rows
            offset = offset + model.noise.scaled(rows, size) * model.support.broadly(where)[:, None]
        measured = chart.rounded(chart.move(spec, twin, offset), rng) if model.moves else twin
        settled = chart.settle(spec, twin, measured, np.array(model.wiring.trust)) if model.moves else twin
        if model.ending is None:
            return measured, settled, *self.score(seen, command, measured)

        chance = model.ending.chance(settled, twin, twin_terminated, place(spec, settled, applied), members)
        terminated = rng.random(len(live)) < chance
        if model.reward is None:
            return measured, settled, twin_reward, terminated
        pairs = reward_pairs(model.wiring, seen, start, measured, settled, twin)
        changes = model.features.reward_changes(pairs, 1.0 * terminated - twin_terminated)
        inputs = model.features.of_reward(inputs, start, command, twin_reward, changes)
        reward = twin_reward + model.reward.predict(inputs, members, model.support, where)[:, 0]
        return measured, settled, np.clip(reward, *spec.reward_range), terminated


def reward_pairs(
    wiring: Wiring, seen: Array, start: Array, measured: Array, settled: Array, twin: Array
) -> list[tuple[Array, Array]]:
    """With noisy sensors a reward may come from the state or its measurement, before or after a step."""
    return [(measured, twin), (settled, twin), (seen, start)] if wiring.filters else [(measured, twin)]


def action_kinds(spec: EnvSpec, action: Array) -> Array:
    space = spec.action_space
    return indices(space, action) if isinstance(space, Discrete) else np.zeros(len(action), int)
