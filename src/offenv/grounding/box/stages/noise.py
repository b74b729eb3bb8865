"""The noise stage: make the simulator as random as the real system, and no more."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec, indices
from offenv.grounding.box.bootstrap import BlockSampler, ResidualBootstrap, update_volatility
from offenv.grounding.box.data import FitData, PredictedSteps
from offenv.grounding.box.extrapolation import extrapolation_share
from offenv.grounding.box.stage import Prediction, Stage
from offenv.grounding.box.validation import best_over_many_steps
from offenv.learning.significance import significant, total_and_error
from offenv.storage.archive import stored

_SHARES = (1.0, 0.5, 0.25)  # of the residuals' size, that are tried over many steps
_MOST_DRAWS = 16  # averaging this many leaves a quarter of the simulator's noise
_CLEAR = 4.0  # standard errors by which the real noise must differ from a random simulator's, in any column


@stored("noise", "bootstrap", "draws", "in_sensors")
@dataclass(frozen=True, eq=False)
class NoiseStage(Stage):
    """Adds logged residuals by a block bootstrap, and averages draws of a simulator that is too noisy.

    Each ensemble member resamples the residuals of its own half of the episodes.
    """

    bootstrap: ResidualBootstrap | None
    draws: int
    in_sensors: bool  # the observer takes some of it for sensor noise

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        steps, gain = data.steps, data.observer_gain.min()
        # An observer's errors cancel over its memory, too faintly to be seen lag by lag.
        shortest_block, actions = 4 / gain if gain < 1 else 1.0, _action_kinds(data.spec, steps.applied)

        def resampled(share: Array) -> ResidualBootstrap | None:
            residuals = steps.residual * share
            return ResidualBootstrap.fit(
                residuals, steps.noise_covariates, actions, steps.rows, shortest_block
            )

        if steps.sim_variance.any():
            share, doubtful, draws = _match_variance(steps, data.sim.max_batch)
            if doubtful.any():
                data.rivals[cls] = cls(resampled(np.hypot(share, doubtful)), draws, bool(gain < 1))
        else:
            share, draws = np.sqrt(1 - extrapolation_share(data)), 1
        # At contacts much of a residual is the observer's own error, which a rollout does not have.
        if (bootstrap := resampled(share)) is not None:
            versions = [cls(bootstrap.shrunk(each), draws, bool(gain < 1)) for each in _SHARES]
            kept, rival = best_over_many_steps(data, versions, steps.rows.split.held_out_by, random=True)
            bootstrap = None if kept is None else versions[kept].bootstrap
            if rival is not None:
                data.rivals[cls] = versions[rival]

        def draw_noise(repeat: int) -> Array:
            noise, n = steps.sim_noise(repeat, draws), len(steps.kept)
            if bootstrap is not None:
                noise += bootstrap.scaled(
                    data.rng.integers(n, size=n), bootstrap.scale(steps.noise_covariates)
                )
            return noise

        steps.draw_noise = draw_noise
        return None if bootstrap is None and draws == 1 else cls(bootstrap, draws, bool(gain < 1))

    @property
    def draws_wanted(self) -> int:
        return self.draws

    def describe(self) -> list[str]:
        added = (
            [] if self.bootstrap is None else ["sensor noise" if self.in_sensors else "noise from the logs"]
        )
        return [*added, "less noise of its own"] if self.draws > 1 else added

    @cached_property
    def _sampler(self) -> BlockSampler | None:
        return None if self.bootstrap is None else BlockSampler(self.bootstrap)

    def reset(self, n: int, spec: EnvSpec) -> tuple[Array, Array]:
        """Return the logged row that each copy's noise last came from, or -1, and its volatility."""
        return np.full(n, -1), np.zeros(n)

    def restart(self, state: tuple[Array, Array], rows: Array) -> None:
        state[0][rows], state[1][rows] = -1, 0

    def correct(self, state: tuple[Array, Array], prediction: Prediction) -> None:
        if self.draws > 1:
            scatter = prediction.manifold.minus(prediction.spec, prediction.draws, prediction.draws[:, :1])
            prediction.add(scatter.mean(axis=1))
        if self.bootstrap is None or self._sampler is None:
            return
        (rows, volatility), copies = state, prediction.copies
        scale = self.bootstrap.scale(np.hstack([prediction.inputs.present, prediction.activity]))
        volatility[copies] = update_volatility(volatility[copies], scale, rows[copies] < 0)
        actions = _action_kinds(prediction.spec, prediction.applied)
        rows[copies] = self._sampler.advance(
            rows[copies], prediction.members, actions, volatility[copies], prediction.rng
        )
        prediction.add(self.bootstrap.scaled(rows[copies], scale) * prediction.nearness.mahalanobis[:, None])


def _action_kinds(spec: EnvSpec, action: Array) -> Array:
    space = spec.action_space
    return indices(space, action) if isinstance(space, Discrete) else np.zeros(len(action), int)


def _match_variance(steps: PredictedSteps, most_draws: int) -> tuple[Array, Array, int]:
    """Return by column the share of the residuals to add, and that in doubt; and how many steps to average.

    A residual is the real step less the mean of a few simulated ones, so it holds the real noise and a little
    of the simulator's. Adding all of it to a random simulator would count noise twice. A difference in
    variance that is not significant is left in doubt. Either sign would move a return about as far.
    """
    squares, own = (steps.residual - steps.residual.mean(axis=0)) ** 2, steps.sim_variance
    real, simulated = np.maximum((squares - own / steps.repeats).mean(axis=0), 0), own.mean(axis=0)
    pairs = zip(squares.T, (own * (1 + 1 / steps.repeats)).T, strict=True)
    log_ratio, error = np.array([_log_ratio(*map(steps.rows.split.totals, pair)) for pair in pairs]).T
    quieter, draws = significant(-log_ratio, error, _CLEAR), 1
    louder = significant(log_ratio, error, _CLEAR) | (real > 4 * simulated)
    if quieter.any():
        ratio = simulated[quieter] / np.maximum(real[quieter], simulated[quieter] / _MOST_DRAWS)
        draws = min(int(np.ceil(ratio.max())), most_draws)
    missing = np.maximum(np.where(quieter | louder, real, simulated) - simulated / draws, 0)
    doubtful, total = np.abs(real - simulated) * ~(quieter | louder), np.maximum(squares.mean(axis=0), 1e-300)
    return np.sqrt(missing / total), np.sqrt(doubtful / total), draws


def _log_ratio(found: Array, expected: Array) -> tuple[float, float]:
    """Return the log ratio of two sums over groups, and its standard error.

    Sums of squares are skewed, so a test of their difference would too readily find the real system quieter.
    """
    if not (found.any() and expected.any()):
        return float(found.sum() - expected.sum()), 0.0
    error = total_and_error(found / found.sum() - expected / expected.sum())[1]
    return float(np.log(found.sum() / expected.sum())), max(error, 1e-6)
