"""Draws from a Gaussian process's posterior, as weights on linear and random Fourier features.

Each draw is a function from the prior, plus a ridge fit of what it misses on one half-sample of the groups.
That is a randomised prior function (Osband et al., 2018). Among the data the draws differ as resampling
makes them, and away from the data they keep the prior's spread.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.learning.folds import MEMBERS, Split
from offenv.learning.scaling import Scaling
from offenv.storage.archive import stored

_WAVES = 96
_SHORTEST, _LONGEST = 0.15, 2.0  # length scales, against the data's typical distance from their mean
_FARTHEST = 8.0  # standard deviations, beyond which every feature is flat
_LEAST_RIDGE = 1e-7  # for each row; keeps the solution well conditioned where there is no noise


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
    features: Array, targets: Array, amplitude: Array, noise: Array, split: Split, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the posterior's mean, `(features, columns)`, and each member's offset from it.

    `amplitude` is the prior's standard deviation, and `noise` the long-run variance of a row, by column.
    """
    features = features.astype(float)
    ridge = np.maximum(noise / np.maximum(amplitude**2, 1e-300), _LEAST_RIDGE * len(features))
    priors = rng.standard_normal((MEMBERS // 2, features.shape[1], len(amplitude))) * amplitude
    draws = []
    for member, weights in enumerate(split.member_weights):
        weighted, prior = features.T * weights[split.group], (-1) ** member * priors[member // 2]
        sizes, axes = np.linalg.eigh(weighted @ features)
        missed = axes.T @ (weighted @ (targets - features @ prior))
        draws.append(prior + axes @ (missed / (np.maximum(sizes, 0)[:, None] + ridge)))
    mean = np.mean(draws, axis=0)
    return mean, np.array(draws) - mean
