"""A simulator with Box observations, wrapped in its fitted stages."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator, Step
from offenv.grounding.box.features import Features, state_action
from offenv.grounding.box.history import History
from offenv.grounding.box.manifold import ObservationManifold
from offenv.grounding.box.stage import Prediction, Stage
from offenv.grounding.box.staggered import StaggeredHistory
from offenv.grounding.corrected import CorrectedSimulator, Parameters, deal_members
from offenv.learning.support import Support
from offenv.storage.archive import stored


@stored("box_model", "features", "support", "stages", chart="manifold")
@dataclass(frozen=True, eq=False)
class BoxModel:
    """The fitted stages, and what they share. An ensemble member is one fit of every stage."""

    manifold: ObservationManifold
    features: Features
    support: Support
    stages: tuple[Stage, ...]

    @property
    def corrects(self) -> bool:
        return any(stage.changes for stage in self.stages)

    def describe(self) -> list[str]:
        """Name the corrections that held-out logs approved, with the end of an episode last."""
        stages = sorted(self.stages, key=lambda stage: "termination" in stage.changes)
        return [phrase for stage in stages for phrase in stage.describe()]

    def wrap(self, base: BatchedSimulator) -> "BoxSimulator":
        return BoxSimulator(base, self)


@dataclass(eq=False)
class _State:
    base: Any
    members: Array
    stages: list[Any]  # each stage's own
    history: History
    measured: Array  # the last observation given out
    estimate: Array  # the state behind it, which differs by sensor noise
    ended: Array  # by the base simulator's own account
    unsynced: bool  # a sync waits for the next step, so that it is never done twice in a row
    filtered: bool = False  # an observer keeps `estimate` apart from `measured`


class BoxSimulator(CorrectedSimulator):
    """In a step, the stages change the action, the base simulator steps, and the stages correct that."""

    def __init__(self, base: BatchedSimulator, model: BoxModel) -> None:
        wrapped = base
        for stage in model.stages:
            wrapped = stage.wrap(wrapped, model.manifold)
        self._model, self.copies = model, max((stage.draws_wanted for stage in model.stages), default=1)
        self._resyncs = any("observation" in stage.changes for stage in model.stages)
        self._shares_copies = self.copies > 1 or wrapped is not base  # which must then start alike
        super().__init__(wrapped, 1.0 + sum(stage.cost for stage in model.stages), self.copies)

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Parameters = None, members: Array | None = None
    ) -> tuple[_State, Array]:
        """Begin `n` episodes, each under its own ensemble member. By default the members are dealt evenly."""
        model, members = self._model, deal_members(n, rng) if members is None else members
        base, observation = self.base.reset(n * self.copies, rng, self.parameters_of(members))
        first, history = observation[:: self.copies], model.features.history(self.spec, n)
        stages = [stage.reset(n, self.spec) for stage in model.stages]
        return _State(
            base, members, stages, history, first, first, np.zeros(n, bool), self._shares_copies
        ), first.copy()

    def parameters_of(self, members: Array) -> dict[str, Array]:
        """Return the base's parameters under these members, with a row for each of its copies."""
        drawn = [stage.parameters(members) for stage in self._model.stages]
        return {name: values.repeat(self.copies) for each in drawn for name, values in each.items()}

    def restart(self, state: _State, rows: Array, members: Array, observation: Array) -> None:
        """Begin new episodes in some rows, in which the base simulator has just begun them."""
        if not isinstance(state.history, StaggeredHistory):
            state.history = StaggeredHistory(state.history)
        state.history.restart(rows)
        for stage, own in zip(self._model.stages, state.stages, strict=True):
            stage.restart(own, rows)
        state.members[rows], state.ended[rows] = members, False
        state.measured[rows] = state.estimate[rows] = observation
        state.unsynced |= self._shares_copies

    def sync(self, state: _State, observation: Array) -> _State:
        manifold, spec = self._model.manifold, self.spec
        if not np.array_equal(observation, state.measured):
            sensor_noise = manifold.minus(spec, state.estimate, state.measured)
            state.estimate = (
                manifold.plus(spec, observation, sensor_noise) if state.filtered else observation.copy()
            )
            state.measured, state.unsynced = observation.copy(), True
        return state

    def step(self, state: _State, action: Array, rng: np.random.Generator, active: Array) -> Step:
        model, spec, stages = self._model, self.spec, list(zip(self._model.stages, state.stages, strict=True))
        applied = action
        for stage, own in stages:
            applied = stage.act(own, applied)
        draws, reward, terminated = self._step_base(state, applied, rng, active)
        simulated = draws[:, 0]
        # A base simulator that terminated on its own may be unable to carry on.
        lost = np.isnan(reward) | (state.ended & terminated & (simulated == state.estimate).all(axis=1))
        state.ended, reward[lost] = state.ended | terminated, 0
        sim_step = model.manifold.minus(spec, simulated, state.estimate)
        past, activity = model.features.recall(state.history, spec, action, sim_step)

        measured, estimate = simulated.copy(), simulated.copy()
        if len(live := np.flatnonzero(active & ~lost)):
            rows = slice(None) if len(live) == len(action) else live  # a slice copies nothing
            start = state.estimate[rows]
            prediction = Prediction(
                *(spec, model.manifold, model.features, model.support, rng, live, state.members[rows]),
                *(state.measured[rows], start, action[rows], applied[rows]),
                *(simulated[rows], reward[rows], terminated[rows], draws[rows]),
                inputs=model.features.of_step(spec, start, applied[rows], sim_step[rows], past[rows]),
                activity=activity[rows],
                state_action=state_action(spec, start, applied[rows]),
                reward=reward[live],
                terminated=terminated[live],
            )
            for stage, own in stages:
                stage.correct(own, prediction)
            measured[live], estimate[live] = prediction.outcome()
            reward[live], terminated[live] = prediction.reward, prediction.terminated
            if self.can_score:
                reward[live], terminated[live] = self.score(
                    state.measured[live], action[live], measured[live]
                )
            state.filtered = prediction.observer_gain.min() < 1
        state.measured, state.estimate, state.unsynced = measured, estimate, self._resyncs
        return Step(state, measured.copy(), reward, terminated | lost)

    def _step_base(
        self, state: _State, applied: Array, rng: np.random.Generator, active: Array
    ) -> tuple[Array, Array, Array]:
        """Return next observations, `(n, draws, columns)`, and the first draw's reward and termination."""
        draws = self.copies
        if state.unsynced:
            state.base = self.base.sync(state.base, state.estimate.repeat(draws, axis=0))
        state.base, reached, reward, terminated = self.base.step(
            state.base, applied.repeat(draws, axis=0), rng, active.repeat(draws)
        )
        return reached.reshape(len(applied), draws, -1), reward[::draws], terminated[::draws]
