"""Model discrepancy (Kennedy and O'Hagan, 2001): errors of the fitted model that the logs cannot rule out.

The stages keep a term only if it is clearly there, and so lean toward the simulator. This term is never part
of an estimate. It makes a rival model, whose distance from the estimate goes into the interval.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec
from offenv.grounding.box.data import FitData, rms
from offenv.grounding.box.features import Inputs
from offenv.grounding.box.stage import Prediction, Stage
from offenv.grounding.box.validation import harmless_over_many_steps
from offenv.learning.folds import Split
from offenv.learning.gaussian_process import KernelFeatures, posterior_draws
from offenv.learning.members import by_member
from offenv.rollouts import lockstep
from offenv.storage.archive import stored

# A term of this many standard errors of a column's mean may go unseen. Set on the development families.
_UNSEEN = 3.0
_PAST_WEIGHT = 0.3  # lagged features are a less likely cause, as in the residual
_PLAY = (0.03, 0.1, 0.2, 0.4)  # widths of backlash, in standard deviations of the logged actions
_MOST_ROWS, _STRETCH = 16_000, 100  # beyond the first, a sample is taken, in stretches of the second


@stored("discrepancy", "play", "features", "coefficients", "limit")
@dataclass(frozen=True, eq=False)
class DiscrepancyStage(Stage):
    """Each member adds its own draw of a Gaussian process to the next observation and to the reward.

    Its inputs include play operators on the action, as in the Prandtl-Ishlinskii model of hysteresis. Under a
    logging controller's dither, backlash passes for a lag, which then misleads about a smoother policy.
    """

    play: Array  # (widths, actions); no widths for a Discrete
    features: KernelFeatures
    coefficients: Array  # (members, features, columns + 1), the reward last
    limit: Array

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        """Fit what all the stages leave. The prior is as large as what the residual stage had to mend."""
        steps, rng = data.steps, data.rng.spawn(1)[0]
        reward, mended = (data.logs.reward[steps.kept] - steps.reward), rms(steps.error - steps.residual)
        reward[data.sim.can_score | (np.abs(reward) <= 1e-6 * np.abs(steps.reward))] = 0
        left, mended = (
            np.column_stack([steps.residual, reward]),
            np.append(mended * (mended > data.rounding), 0),
        )
        if not (left.any() or mended.any()):
            return None
        stretch = np.arange(len(left)) // _STRETCH
        rows = np.flatnonzero(rng.permutation(stretch[-1] + 1)[stretch] < _MOST_ROWS // _STRETCH)
        position = steps.rows.position[rows]
        position = position if len(rows) == len(left) else np.minimum(position, rows % _STRETCH)
        left, logged = left[rows], steps.kept[rows]
        # Halves of its own, since the stages' members already differ as their half-samples do.
        split = Split.of(data.logs.episode[logged], data.logs.controller[logged], rng)
        totals = np.column_stack([split.totals(column) for column in (left - left.mean(axis=0)).T])
        noise = np.maximum(np.sum(totals**2, axis=0) / len(left), rms(left) ** 2)
        amplitude = np.sqrt(mended**2 + _UNSEEN**2 * noise / len(left))

        continuous = isinstance(data.spec.action_space, Box)
        play = np.outer(_PLAY, data.applied.std(axis=0)) if continuous else np.zeros((0, 1))
        inputs = _joined(steps.inputs, _slack_along(data, play)[steps.kept])[rows]
        sizes = [steps.inputs.present.shape[1], steps.inputs.past.shape[1], play.size]
        features = KernelFeatures.of(inputs, sizes, (1.0, _PAST_WEIGHT, 1.0), rng)
        mean, offsets = posterior_draws(features(inputs), left, amplitude, position, split, rng)
        limit = 2 * np.abs(np.column_stack([steps.error, reward])).max(axis=0)
        centre = cls(play, features, np.broadcast_to(mean, offsets.shape).astype(np.float32), limit)
        # What helps one step ahead may be an artefact of sensor noise, which longer replays expose.
        draws = mean + offsets if harmless_over_many_steps(data, centre) else offsets
        return replace(centre, coefficients=draws.astype(np.float32))

    @property
    def cost(self) -> float:
        return 1.0

    def reset(self, n: int, spec: EnvSpec) -> Array:
        """Return each play operator's output."""
        return np.zeros((n, *self.play.shape))

    def correct(self, state: Array, prediction: Prediction) -> None:
        slack = _take_up(state, prediction.copies, prediction.applied, self.play)
        inputs, drawn = _joined(prediction.inputs, slack), np.empty((len(slack), len(self.limit)))
        for member, rows in by_member(prediction.members):
            features = self.features(inputs[rows.ravel()]).reshape(*rows.shape, -1)
            drawn[rows] = features @ self.coefficients[member]
        drawn = np.clip(drawn, -self.limit, self.limit)
        prediction.add(drawn[:, :-1])
        prediction.reward = np.clip(prediction.reward + drawn[:, -1], *prediction.spec.reward_range)


def _take_up(outputs: Array, copies: Array, action: Array, play: Array) -> Array:
    """Drag these copies' `outputs` to within `play` of their action. Return the slack that is left."""
    action = action.reshape(len(action), 1, -1)
    slack = np.clip(outputs[copies] - action, -play, play)
    outputs[copies] = action + slack
    return slack.reshape(len(action), play.size)


def _slack_along(data: FitData, play: Array) -> Array:
    logs, slack = data.logs, np.empty((len(data.logs), play.size), np.float32)
    for episodes in lockstep.batches(logs.lengths, 4096):
        outputs = np.zeros((len(episodes), *play.shape))
        for rows, running in lockstep.steps(logs, episodes):
            slack[rows[running]] = _take_up(outputs, running, data.applied[rows[running]], play)
    return slack


def _joined(inputs: Inputs, slack: Array) -> Array:
    return np.concatenate([inputs.present, inputs.past, slack], axis=1, dtype=np.float32)
