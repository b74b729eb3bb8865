"""The reward stage: the real reward less the simulated one, for a simulator with no `score` to give it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.data import SLIGHT, FitData
from offenv.grounding.box.features import Inputs
from offenv.grounding.box.regression import Regression
from offenv.grounding.box.regression_fit import Rows, fit_regression
from offenv.grounding.box.stage import Prediction, Stage
from offenv.learning.whitening import autocorrelation
from offenv.storage.archive import stored

_SETTLING = 10  # steps that an observer needs to forget its first measurement, at typical gains
_LASTING = 0.2  # an autocorrelation of the simulator's own noise above this shows hidden state


@stored("reward", "regression")
@dataclass(frozen=True, eq=False)
class RewardStage(Stage):
    """The simulator paid for its own step, not the corrected one. A regression predicts the difference."""

    regression: Regression

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        steps, logs, filtered = data.steps, data.logs, data.observer_gain.min() < 1
        simulated, real, rows = steps.reward, logs.reward[steps.kept], steps.rows
        error = real - simulated
        if data.sim.can_score or np.sqrt(np.mean(error**2)) <= 1e-5 * np.sqrt(np.mean(simulated**2)):
            return None
        # A reward with noise of its own would predict that noise, so it is a feature only if it is steady.
        changes, scatter = _logged_changes(data), np.mean(steps.sim_reward.var(axis=0))
        known = simulated if scatter <= SLIGHT * np.mean(error**2) else np.zeros_like(simulated)
        inputs = steps.features.of_reward(steps.inputs, steps.start, logs.action[steps.kept], known, changes)
        steps.reward = real  # wherever it is not predicted below
        if _hides_noise(data) and np.mean(error**2) < 3 * scatter:
            # The simulator's true states scatter about the real one, and that alone shifts a curved reward.
            # So only how the reward follows a corrected observation can be learnt, and not its level.
            if not changes.any():
                return None
            inputs = Inputs(*map(np.zeros_like, (inputs.present, inputs.past, inputs.nonlinear)))
            inputs.nonlinear[:, -changes.shape[1] :] = changes - changes.mean(axis=0)
            simulated, error = simulated + error.mean(), error - error.mean()
        used = np.ones(len(error), bool)
        if filtered:
            # An observer's own error is large at first, and the later measurements foretell how it changes.
            # Neither is there in a rollout, so those steps, the past and whitening are all kept out.
            used = logs.time[steps.kept] >= min(_SETTLING, np.median(logs.time[steps.kept]))
            inputs = Inputs(inputs.present[used], 0 * inputs.past[used], inputs.nonlinear[used])
            split = replace(rows.split, group=rows.split.group[used])
            rows = Rows(0 * rows.position[used], rows.state_action[used], split)
        regression, predicted, validator = fit_regression(
            inputs, error[used, None], rows, data.budget, data.rng, "Learning the reward"
        )
        steps.reward[used] = simulated[used] + predicted[:, 0]
        if regression is None:
            return None
        data.validators[cls] = cls(validator)
        return cls(regression)

    @property
    def changes(self) -> tuple[str, ...]:
        return ("reward",)

    def describe(self) -> list[str]:
        return ["a term in the reward"]

    def correct(self, state: None, prediction: Prediction) -> None:
        step = prediction
        pairs = _pairs(
            step.observer_gain, step.last_observation, step.start, *step.outcome(), step.sim_observation
        )
        changes = step.features.reward_changes(pairs, 1.0 * step.terminated - step.sim_terminated)
        inputs = step.features.of_reward(step.inputs, step.start, step.command, step.sim_reward, changes)
        correction = self.regression.predict(inputs, step.members, step.nearness)[:, 0]
        step.reward = np.clip(step.reward + correction, *step.spec.reward_range)


def _pairs(
    gain: Array, seen: Array, start: Array, measured: Array, estimate: Array, simulated: Array
) -> list[tuple[Array, Array]]:
    """Pair each corrected observation that the reward may follow with the simulator's own.

    With noisy sensors a reward may come from the state or its measurement, before or after a step.
    """
    return (
        [(measured, simulated), (estimate, simulated), (seen, start)]
        if gain.min() < 1
        else [(measured, simulated)]
    )


def _logged_changes(data: FitData) -> Array:
    """Return the features of how each logged step differs from the simulator's, averaged over the repeats."""
    steps, logs, changes = data.steps, data.logs, []
    for repeat, simulated in enumerate(steps.predicted):
        seen, estimate = logs.observation[steps.kept], steps.state_estimate(repeat, steps.real)
        pairs = _pairs(data.observer_gain, seen, steps.start, steps.real, estimate, simulated)
        changes.append(
            steps.features.reward_changes(
                pairs, 1.0 * logs.terminated[steps.kept] - steps.sim_terminated[repeat]
            )
        )
    # Where nothing is corrected they differ by chance alone, and would be zero in every rollout.
    return (
        np.mean(changes, axis=0)
        if data.changes & {"observation", "termination"}
        else np.zeros_like(changes[0])
    )


def _hides_noise(data: FitData) -> bool:
    """Whether the simulator's randomness lives on in hidden state, as with a noisy sensor or a gust."""
    steps = data.steps
    scatter = (steps.errors[0] - steps.errors[-1]).T[steps.sim_variance.any(axis=0)]
    lasting = any(abs(autocorrelation(column, steps.rows.position, 1)[1]) > _LASTING for column in scatter)
    return lasting or (len(scatter) > 0 and data.observer_gain.min() < 1)
