"""How far apart the ensemble's members would put a step's next observation, without stepping them all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec, clip_to
from offenv.grounding.box.model import BoxModel
from offenv.grounding.box.regression import Regression
from offenv.grounding.box.stage import Prediction, Stage
from offenv.grounding.box.stages.residual import ResidualStage
from offenv.grounding.discrete.model import DiscreteModel
from offenv.learning.folds import MEMBERS
from offenv.learning.scaling import Scaling
from offenv.simulators.random_actions import random_actions

_COPIES, _STEPS, _MOST_RUNS = 64, 16, 8  # of the trial of each member's parameters
_RIDGE = 1e-3  # times the number of steps; the features are standardised


@dataclass(frozen=True, eq=False)
class Disagreement(Stage):
    """A last stage that only measures. It writes each copy's disagreement into `found`.

    That is the standard deviation of the members' next observations, in units of each column's standard
    deviation in the logs, as a root mean square over the columns that are not exogenous.
    """

    found: Array
    weight: Array  # by column, from a variance to its share of the mean square
    slopes: Array | None  # (members, features + 1, columns): what each member's parameters add to a step
    unexplained: Array | float  # the variance that those slopes leave
    regression: Regression | None

    @classmethod
    def of(cls, base: BatchedSimulator, model: BoxModel, starts: Array, n: int) -> "Disagreement":
        """`starts` are some logged observations, from which the members' parameters are tried."""
        counted = np.ones(len(model.features.scale))
        counted[list(base.spec.exogenous)] = 0
        weight = counted / model.features.scale**2 / max(counted.sum(), 1)
        regression = next((each.regression for each in model.stages if isinstance(each, ResidualStage)), None)
        return cls(np.zeros(n), weight, *_parameter_effects(base, model, starts), regression)

    @property
    def changes(self) -> tuple[str, ...]:
        return ()

    @property
    def possible(self) -> bool:
        return self.slopes is not None or self.regression is not None

    def correct(self, state: None, prediction: Prediction) -> None:
        if not self.possible:
            return
        regression, members = self.regression, np.arange(MEMBERS)
        if regression is not None and regression.network is not None:
            # To run every network would be slow. Two drawn at random give an unbiased variance.
            members = prediction.rng.permutation(members)[:2]
        moves, variance = np.zeros((len(members), len(prediction.copies), len(self.weight))), self.unexplained
        if regression is not None:
            moves = regression.unfaded(prediction.inputs, members)
            # Far from the logs every member fades to the bare simulator. That is no sign of agreement.
            faded = 1 - prediction.support.mahalanobis_weight(prediction.state_action)[:, None]
            variance = (
                variance + (faded * np.clip(moves.mean(axis=0), -regression.limit, regression.limit)) ** 2
            )
        if self.slopes is not None:
            moves += prediction.inputs.present @ self.slopes[members, :-1] + self.slopes[members, -1:]
        self.found[prediction.copies] = np.sqrt((variance + moves.var(axis=0, ddof=1)) @ self.weight)


def _parameter_effects(
    base: BatchedSimulator, model: BoxModel, starts: Array
) -> tuple[Array | None, Array | float]:
    """Regress each member's step, less the members' mean, on the state, the action and the step."""
    if not any("parameters" in stage.changes for stage in model.stages):
        return None, 0.0
    runs = min(-(-_COPIES // base.max_batch), _MOST_RUNS)
    steps = [step for run in range(runs) for step in _tried(base, model, starts, run)]
    present, apart = map(np.concatenate, zip(*steps, strict=True))
    if not len(present):
        return None, 0.0
    scaling, target = Scaling.of(present), apart.reshape(len(apart), -1)
    features, mean = scaling(present).astype(float), target.mean(axis=0)
    ridge = _RIDGE * len(features) * np.eye(features.shape[1])
    slopes = np.linalg.solve(features.T @ features + ridge, features.T @ (target - mean))
    left = (target - mean - features @ slopes).reshape(apart.shape)
    slopes /= scaling.std[:, None]
    affine = np.vstack([slopes, mean - scaling.mean @ slopes]).astype(np.float32)
    return affine.reshape(len(affine), MEMBERS, -1).swapaxes(0, 1), left.var(axis=1, ddof=1).mean(axis=0)


def _tried(base: BatchedSimulator, model: BoxModel, starts: Array, run: int) -> Iterator[tuple[Array, Array]]:
    """Yield the features of some steps, and how each member's next observation differs from the mean.

    The members take turns, since one State is alive at a time. All follow the first one's path, with the
    same random numbers, so that a random simulator's noise is not taken for disagreement.
    """
    spec, n = base.spec, min(base.max_batch, _COPIES)
    path = [starts[(run * n + np.arange(n)) % len(starts)]]
    actions = [_like_the_logs(spec, model, n, np.random.default_rng([run, t])) for t in range(_STEPS)]
    reached, alive = np.zeros((_STEPS, n, MEMBERS, starts.shape[1])), np.ones((_STEPS + 1, n), bool)
    for member in range(MEMBERS):
        rng, state = np.random.default_rng(run), None
        drawn = {k: v for stage in model.stages for k, v in stage.parameters(np.full(n, member)).items()}
        state = base.reset(n, rng, drawn)[0]
        for time, action in enumerate(actions):
            state, seen, reward, ended = base.step(base.sync(state, path[time]), action, rng, alive[time])
            reached[time, :, member] = seen
            alive[time:] &= ~np.isnan(reward)
            alive[time + 1 :] &= ~ended
            path += [seen] if member == 0 else []
    for start, action, each, rows in zip(path, actions, reached, alive, strict=False):
        moves = model.manifold.minus(spec, each, np.broadcast_to(start[:, None], each.shape))
        apart, mean = moves - moves.mean(axis=1, keepdims=True), moves.mean(axis=1)
        yield model.features.of_step(spec, start, action, mean, np.zeros((n, 0))).present[rows], apart[rows]


def _like_the_logs(spec: EnvSpec, model: BoxModel, n: int, rng: np.random.Generator) -> Array:
    """Draw actions with the logs' mean and spread."""
    if not isinstance(space := spec.action_space, Box):
        return random_actions(space, n, rng)
    logged, width = model.support.scaling, space.shape[0]
    return clip_to(space, rng.normal(logged.mean[-width:], logged.std[-width:], (n, width)))


def disagreement_by_cell(model: DiscreteModel) -> Array:
    """Return the members' mean total variation distance from their average, for each state and action.

    A cell that is not in the table is left to the bare simulator, and gets the largest of any that is.
    """
    cells = model.cells.shape[0]
    if model.real is None:
        return np.zeros(cells)
    cell, apart = model.cells.split(model.keys)[0], np.abs(model.real - model.real.mean(axis=0))
    distance = np.bincount(cell, apart.mean(axis=0) / 2, cells)
    return np.where(np.bincount(cell, minlength=cells) > 0, distance, distance.max())
