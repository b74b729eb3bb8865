"""`residual`: one plain fit of real minus simulated, applied everywhere and never checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.protocols import BatchedSimulator, Policy, Step
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.grounding.corrected import CorrectedSimulator, Parameters, require_outcomes
from offenv.grounding.discrete.cells import Cells
from offenv.learning import losses
from offenv.learning.folds import grouped_folds, independent_groups, training_weights
from offenv.learning.scaling import Scaling
from offenv.learning.training import train
from offenv.rollouts.replay import replay
from offenv.rollouts.run import Rollouts, roll_out
from offenv.rollouts.starts import require_sync

# From an observation, an action and the simulator's step, to the corrected observation, reward and ending.
Correction = Callable[[Array, Array, Step, np.random.Generator], tuple[Array, Array, Array]]

_STEPS = 4000
_FARTHEST = 10.0  # in standard deviations; only so that a runaway stays a number
_UNCHECKED = Diagnostic(
    "uncalibrated-method",
    "This correction was not checked on held-out logs, and its interval covers rollout noise but not its own "
    "error. The method 'grounded' does both.",
)


def prepare(problem: Problem) -> Estimator:
    """Fit the residual. Return the estimator, which rolls a policy out with it."""
    base, logs = problem.sim, problem.logs
    require_sync(base, 'The method "residual"', ', or use the method "beta-dice"')
    fit = _by_counts if isinstance(base.spec.observation_space, Discrete) else _by_network
    correction = problem.once("residual", lambda: fit(base, logs, stream(problem.seed, "residual")))
    sim = _ResidualSimulator(base, correction)

    def estimate(policy: Policy, simulated: Rollouts) -> RawEstimate:
        rng = stream(problem.seed, "residual rollouts")
        budget, label = problem.budget, "Running the corrected simulator"
        found = roll_out(
            policy,
            sim,
            problem.objective,
            rng,
            budget,
            metrics=problem.metrics,
            fewest=budget.min_rollouts,
            label=label,
        )
        dof = len(found.returns) - 1
        return RawEstimate(
            found.value,
            {"rollouts": found.standard_error},
            dof,
            found.occupancy,
            diagnostics=(_UNCHECKED,),
            rollouts=found,
            sim=sim,
        )

    return estimate


def _by_network(sim: BatchedSimulator, logs: Transitions, rng: np.random.Generator) -> Correction:
    spec, predictions = sim.spec, replay(sim, logs, logs.action[None], rng)
    rows = require_outcomes(predictions.valid[0] & logs.next_known)
    moved = spec.without_exogenous(spec.difference(logs.next_observation, predictions.observation[0]))
    errors = np.column_stack([moved, (logs.reward - predictions.reward[0]) * (not sim.can_score)])[rows]
    inputs = spec.encode(logs.observation[rows], logs.action[rows])
    scaling, size = Scaling.of(inputs), np.sqrt(np.mean(errors**2, axis=0))
    # A tenth of the logs says when to stop.
    trains = training_weights(grouped_folds(independent_groups(logs.episode, 50)[rows], 10), 1)
    targets = errors / np.where(size > 0, size, 1)
    network = train(
        losses.squared, scaling(inputs), targets, trains, rng, steps=_STEPS, hidden=128, label="Learning"
    )

    def correct(
        start: Array, action: Array, prediction: Step, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        inputs = np.clip(scaling(spec.encode(start, action)), -_FARTHEST, _FARTHEST)
        error = size * network.predict(0, inputs)
        return prediction.observation + error[:, :-1], prediction.reward + error[:, -1], prediction.terminated

    return correct


def _by_counts(sim: BatchedSimulator, logs: Transitions, rng: np.random.Generator) -> Correction:
    """A step goes like one of its cell's logged steps, among which the simulator's own counts as one more."""
    cells, rows = Cells.of(sim.spec, logs.action), require_outcomes(logs.next_known)
    logged = cells.cell(sim.spec, logs.observation[rows], logs.action[rows])
    rows, logged = rows[np.argsort(logged)], np.sort(logged)

    def correct(
        start: Array, action: Array, prediction: Step, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        cell = cells.cell(sim.spec, start, action)
        end = np.searchsorted(logged, cell, "right")
        drawn = rng.integers(np.searchsorted(logged, cell), end + 1)
        row, own = rows[np.minimum(drawn, len(rows) - 1)], drawn == end
        real = (logs.next_observation[row], logs.reward[row], logs.terminated[row])
        observation, reward, terminated = (
            np.where(own, *pair) for pair in zip(prediction[1:], real, strict=True)
        )
        return observation, reward, terminated

    return correct


@dataclass(frozen=True, eq=False)
class _ResidualState:
    base: Any
    observation: Array


class _ResidualSimulator(CorrectedSimulator):
    def __init__(self, base: BatchedSimulator, correction: Correction) -> None:
        super().__init__(base, own_cost=2.0)
        self._correction = correction

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Parameters = None
    ) -> tuple[_ResidualState, Array]:
        base, observation = self.base.reset(n, rng)
        return _ResidualState(base, observation), observation.copy()

    def sync(self, state: _ResidualState, observation: Array) -> _ResidualState:
        return _ResidualState(state.base, observation.copy())

    def step(self, state: _ResidualState, action: Array, rng: np.random.Generator, active: Array) -> Step:
        prediction = self.base.step(self.base.sync(state.base, state.observation), action, rng, active)
        observation, reward, terminated = self._correction(state.observation, action, prediction, rng)
        if self.can_score:
            reward, terminated = self.score(state.observation, action, observation)
        lost = np.isnan(reward)  # a simulator that would not carry on after terminating on its own
        return Step(
            _ResidualState(prediction.state, observation),
            observation.copy(),
            np.nan_to_num(reward),
            terminated | lost,
        )
