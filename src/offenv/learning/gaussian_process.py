"""Draws from a Gaussian process's posterior, as weights on linear and random Fourier features.

Each draw is a function from the prior, plus a ridge fit of what it misses on one half-sample of the groups.
That is a randomised prior function (Osband et al., 2018). Among the data the draws differ as resampling
makes them, and away from the data they keep the prior's spread.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import usable_cores
from offenv.learning.folds import MEMBERS, Split
from offenv.learning.scaling import Scaling
from offenv.learning.whitening import whiten, whitening_taps
from offenv.storage.archive import stored

_WAVES = 96
_SHORTEST, _LONGEST = 0.15, 2.0  # length scales, against the data's typical distance from their mean
_FARTHEST = 8.0  # standard deviations, beyond which every feature is flat
_LONGEST_FILTER = 8  # the highest order of the noise's autoregressive model
_LEAST_RIDGE = 3e-8  # of the features' total square; for targets with no noise


@stored("kernel_features", "scaling", "weights", "frequencies", "phases")
@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """A constant, the inputs, and waves in the leading inputs."""

    scaling: Scaling
    weights: Array  # of each input in the linear part
    frequencies: Array  # (leading inputs, waves)
    phases: Array

    @classmethod
    def of(
        cls, inputs: Array, sizes: Sequence[int], weights: Sequence[float], rng: np.random.Generator
    ) -> "KernelFeatures":
        """Fit the scales. The inputs come in groups of these `sizes` and `weights`; the first one leads."""
        leading, each = sizes[0], np.repeat(weights / np.sqrt(np.maximum(sizes, 1)), sizes)
        lengths = np.sqrt(leading) * _SHORTEST * (_LONGEST / _SHORTEST) ** rng.random(_WAVES)
        waves = rng.standard_normal((leading, _WAVES)) / lengths, rng.uniform(0, 2 * np.pi, _WAVES)
        return cls(Scaling.of(inputs), *(part.astype(np.float32) for part in (each, *waves)))

    def __call__(self, inputs: Array) -> Array:
        scaled = np.clip(self.scaling(inputs), -_FARTHEST, _FARTHEST).astype(np.float32)
        waves = np.cos(scaled[:, : len(self.frequencies)] @ self.frequencies + self.phases)
        parts = np.ones((len(inputs), 1)), scaled * self.weights, waves * np.float32(np.sqrt(2 / _WAVES))
        return np.concatenate(parts, axis=1, dtype=np.float32)


def posterior_draws(
    features: Array, targets: Array, amplitude: Array, position: Array, split: Split, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the posterior's mean, `(features, columns)`, and each member's offset from it.

    `amplitude` is the prior's standard deviation, by column. `position` counts the rows since each run began.
    The noise is taken to be autoregressive: inputs that answer the last error would otherwise seem to cause
    the next.
    """
    draws, halves = (
        np.zeros((MEMBERS, features.shape[1], len(amplitude))),
        split.member_weights[:, split.group],
    )
    priors = rng.standard_normal((MEMBERS // 2, *draws.shape[1:])) * amplitude

    def fit(column: int) -> None:
        taps = whitening_taps(targets[:, column], position, _LONGEST_FILTER)
        white, target = whiten(taps, features).astype(float), whiten(taps, targets[:, column])
        whole = white.T @ white
        ridge = max(np.mean(target**2) / amplitude[column] ** 2, _LEAST_RIDGE * np.trace(whole))
        for pair, prior in enumerate(priors[..., column]):
            heavy = white[halves[2 * pair] > 1]
            half = heavy.T @ heavy
            for side, (own, other) in enumerate([(half, whole - half), (whole - half, half)]):
                weights, drawn = halves[2 * pair + side], (-1) ** side * prior
                gram = weights.max() * own + weights.min() * other + ridge * np.eye(len(whole))
                fitted = np.linalg.solve(gram, white.T @ (weights * (target - white @ drawn)))
                draws[2 * pair + side, :, column] = drawn + fitted

    with ThreadPoolExecutor(usable_cores()) as threads:
        list(threads.map(fit, np.flatnonzero(amplitude)))
    return draws.mean(axis=0), draws - draws.mean(axis=0)
