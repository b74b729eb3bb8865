"""What the stages learn from: the logs, lined up with the simulator's one-step predictions of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.features import Features, Inputs, fit_stiction, state_action
from offenv.grounding.box.manifold import ObservationManifold
from offenv.grounding.box.regression_fit import Rows
from offenv.grounding.corrected import require_outcomes
from offenv.learning.folds import Split
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import least_squares
from offenv.rollouts.replay import Replay, replay

_MOST_REPEATS = 16  # of each prediction in a random simulator; their mean then has 6% of its variance
_MOST_CELLS = 2e7  # numbers in all the repeats, which bounds memory
SLIGHT = 0.1  # a simulator's own noise is ignored if its variance is under this share of what is unexplained


class FitData:
    """The one channel between stages. Each reads what earlier ones left here, and updates it.

    Stages that change how the simulator is driven come first, and set `sim`, `applied` or `observer_gain`.
    `steps` replays the logs under those when it is first read. Later stages update the fields of `steps`.

    Attributes:
        base: The simulator as the user gave it, or with fitted parameters.
        sim: The same, wrapped by the stages so far.
        applied: What the simulator is given at each logged step.
        observer_gain: By column, the share of an innovation that is taken as a real change of state.
        stages: Those fitted so far, which only multi-step validation reads.
        rivals: By kind of stage, a version that goes further than the one kept, and fits about as well.
        validators: Likewise, a version whose members were each fitted without some controllers.
        changes: The parts of a step that the stages so far change.
        nominal: Two replays of the logs with their own actions and no observer; they differ if it is random.
        rounding: By column, the size of an error that is only rounding.
        cache: For a search that serves two stages.
    """

    def __init__(
        self, base: BatchedSimulator, logs: Transitions, budget: Budget, rng: np.random.Generator
    ) -> None:
        self.base, self.sim, self.spec, self.logs, self.budget, self.rng = (
            base,
            base,
            base.spec,
            logs,
            budget,
            rng,
        )
        self.applied, self.observer_gain = logs.action, np.ones(logs.observation.shape[1])
        self.stages: list[Any] = []
        self.rivals: dict[type, Any] = {}
        self.validators: dict[type, Any] = {}
        self.changes: set[str] = set()
        self.cache: dict[str, object] = {}
        self.nominal = replay(base, logs, np.stack([logs.action] * 2), rng)
        rows = self.usable_rows(self.nominal)
        self.manifold = ObservationManifold.of(self.spec, self.nominal.observation[0, rows], logs.observation)
        motion = rms(self.manifold.minus(self.spec, logs.next_observation[rows], logs.observation[rows]))
        on_circle = np.isin(np.arange(len(motion)), self.manifold.circles)
        self.rounding = 1e-5 * motion + 1e-6 * np.maximum(rms(logs.observation), on_circle) + 1e-12

    def use(self, base: BatchedSimulator) -> None:
        """Fit the later stages to this simulator, which has other physics than the user's."""
        self.base = self.sim = base
        self.nominal = replay(base, self.logs, np.stack([self.logs.action] * 2), self.rng)

    def usable_rows(self, predictions: Replay) -> Array:
        """Return the logged steps that have both a prediction and a known outcome."""
        return require_outcomes(predictions.valid.all(axis=0) & self.logs.next_known)

    def errors(self, predictions: Replay, rows: Array) -> Array:
        """Return the logged next observations less the predicted ones, `(variants, rows, columns)`."""
        return self.manifold.minus(
            self.spec, self.logs.next_observation[None, rows], predictions.observation[:, rows]
        )

    def replay(
        self,
        sim: BatchedSimulator,
        logs: Transitions,
        applied: Array,
        gains: Array,
        rng: np.random.Generator | None = None,
    ) -> Replay:
        """Replay logs behind an observer, once for each variant of the applied actions and observer gains."""

        def observer(predicted: Array, logged: Array, variant: Array, time: int) -> Array:
            # Early on there are few measurements to average, so each counts for more.
            return self.manifold.update(
                self.spec, predicted, logged, np.maximum(gains[variant], 1 / (time + 1))
            )

        return replay(sim, logs, applied, rng or self.rng, observer)

    @cached_property
    def steps(self) -> "PredictedSteps":
        """The logged steps and their predictions, which are repeated if the simulator is random."""
        nominal, rows, repeats = self.nominal, self.usable_rows(self.nominal), 1
        first, second = self.errors(nominal, rows)
        if (
            (rms(first - second) / np.sqrt(2) > self.rounding).any()
            or (nominal.terminated[0] != nominal.terminated[1]).any()
            or not np.allclose(*nominal.reward[:, rows])
        ):
            cost = len(self.logs) * self.budget.step_cost(self.base)
            affordable = min(
                self.budget.repeated_predictions / cost, _MOST_CELLS / self.logs.observation.size
            )
            repeats = int(np.clip(affordable, 2, _MOST_REPEATS))
        if not self.changes and self.observer_gain.min() == 1 and repeats <= 2:
            return PredictedSteps(self, nominal.first(repeats))
        applied, gains = np.stack([self.applied] * repeats), np.stack([self.observer_gain] * repeats)
        return PredictedSteps(self, self.replay(self.sim, self.logs, applied, gains))


class PredictedSteps:
    """The logged steps that have a one-step prediction. Arrays have a row for each, after any `repeats`.

    Attributes:
        kept: Their row numbers in the logs.
        rows: Their groups, folds and weights. `member_weights` is each member's weight on each step.
        start: The state estimate that the simulator stepped from.
        predicted, sim_reward, sim_terminated: What it gave, `(repeats, rows, ...)`.
        errors: The logged next observation less each prediction. `error` is their mean.
        sim_variance: The variance of the simulator's own predictions.
        inputs, noise_covariates: The features that a correction, and the size of the noise, may depend on.

    Stages update these, always with values from fits that did not see the step's episode:
        residual: The part of `error` that is still unexplained.
        draw_noise: Draws the model's noise about its mean prediction, given a repeat's number.
        termination_chance: Gives the model's chance of termination, from a repeat and a next observation.
        reward: The model's reward.
    """

    def __init__(self, data: FitData, predictions: Replay) -> None:
        spec, manifold, logs, starts = data.spec, data.manifold, data.logs, predictions.start
        self._data, self.repeats = data, len(starts)
        self.kept = kept = data.usable_rows(predictions)
        self.start = manifold.plus(spec, starts[0], manifold.minus(spec, starts, starts[:1]).mean(axis=0))[
            kept
        ]
        self.applied, self.real = data.applied[kept], logs.next_observation[kept]
        self.predicted, self.sim_reward = predictions.observation[:, kept], predictions.reward[:, kept]
        self.sim_terminated = predictions.terminated[:, kept]

        self.errors = data.errors(predictions, kept)
        self.error = self.errors.mean(axis=0)
        self.error[:, rms(self.error) <= data.rounding] = 0
        self.sim_variance = self.errors.var(axis=0) * self.repeats / max(self.repeats - 1, 1)
        self.sim_variance[:, np.sqrt(self.sim_variance.mean(axis=0)) <= data.rounding] = 0

        begins, order = (
            np.append(True, (np.diff(kept) > 1) | (logs.time[kept][1:] == 0)),
            np.arange(len(kept)),
        )
        position = order - np.maximum.accumulate(np.where(begins, order, 0))
        split = Split.of(logs.episode[kept], logs.controller[kept], data.rng)
        self.rows = Rows(position, state_action(spec, self.start, self.applied), split)

        valid = np.all(predictions.valid, axis=0)[:, None]
        sim_step = manifold.minus(spec, predictions.observation, starts).mean(axis=0) * valid
        scale = Scaling.of(logs.observation).std
        stiction = fit_stiction(self.predicted[0], self.error, self.rows.state_action, scale)
        past_limits = bool((data.applied != clip_to(spec.action_space, data.applied)).any())
        self._use(Features(scale, Scaling.of(sim_step[kept]).std, stiction, past_limits, True), sim_step)
        if self._noise_would_leak():
            self._use(replace(self.features, uses_sim_step=False), sim_step)

        self.residual = self.error.copy()
        self.draw_noise: Callable[[int], Array] = self.sim_noise
        self.termination_chance: Callable[[int, Array], Array] | None = None
        self.reward = self.sim_reward.mean(axis=0)

    @property
    def member_weights(self) -> Array:
        """`(members, rows)`: each member weighs a random half of the episodes by 1.95, the rest by 0.05."""
        return self.rows.split.member_weights[:, self.rows.split.group]

    def sim_noise(self, repeat: int, draws: int = 1) -> Array:
        """Return one repeat's scatter about the mean prediction, as it would be in a mean of `draws`."""
        scatter = (self.error - self.errors[repeat]) * self.sim_variance.any(axis=0)
        # Predictions scatter less about their own mean than about the true one.
        return scatter * np.sqrt(self.repeats / max(self.repeats - 1, 1) / draws)

    def state_estimate(self, repeat: int, measured: Array) -> Array:
        """Return the observer's estimate of the next state, had this been measured."""
        data = self._data
        return data.manifold.update(data.spec, self.predicted[repeat], measured, data.observer_gain)

    def _use(self, features: Features, sim_step: Array) -> None:
        spec, kept = self._data.spec, self.kept
        past, activity = features.recall_along(spec, self._data.logs, sim_step)
        self.features = features
        self.inputs: Inputs = features.of_step(spec, self.start, self.applied, sim_step[kept], past[kept])
        self.noise_covariates = np.hstack([self.inputs.present, activity[kept]])

    def _noise_would_leak(self) -> bool:
        """Whether a random simulator's step is too noisy to be a feature: it would predict its own noise."""
        if not self.sim_variance.any():
            return False
        joined = self.inputs.joined()
        features = np.column_stack([Scaling.of(joined)(joined), np.ones(len(joined))])
        residual = self.error - features @ least_squares(features, self.error, ridge=1e-4)
        return bool((self.sim_variance.mean(axis=0) > SLIGHT * np.mean(residual**2, axis=0)).any())


def rms(values: Array) -> Array:
    """Return the root mean square of each column."""
    return np.sqrt(np.mean(values**2, axis=0))
