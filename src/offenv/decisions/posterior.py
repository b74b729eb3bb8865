"""The policies' real expected returns, given a comparison and real episodes. docs/trials.md has the model.

Each unknown size (of all the errors, of a shared offset, of one policy's own miss, of its scatter) takes one
of a few values. Given those, everything is Gaussian. So the posterior is a mixture of Gaussians, and a
Rao-Blackwellised particle filter takes in one policy's episodes at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.decisions.prior import Prior, Range

# Sizes, in standard errors, and their chances. Together they put about a seventh of the prior outside the
# comparison's 90% intervals, which on real systems miss about that often.
_SCALES = {0.85: 0.9, 2.0: 0.092, 6.0: 0.008}  # of all the errors at once
_OFFSETS = {0.3: 0.89, 1.2: 0.098, 4.0: 0.0108, 15.0: 0.0011, 60.0: 0.0001}  # that all policies share
_LARGEST_SHARED = 3000  # beyond it, a covariance would lose too many digits
_OWN_MISS = 0.04  # the chance that one policy is off by a further 3, 9, 27, ... standard errors
_RARER = 1 / 20  # each of those is this much rarer than the last, which keeps the variance finite
_SCATTER_WEIGHT = 3  # the predicted scatter counts as this many episodes
_UNFORESEEN = 4  # a variance of single returns over this many times the predicted is not chance
_NOISE_STEPS = np.array([-1.5, -0.75, 0, 0.75, 1.5, 2.5, 4, 6])  # of its log variance, in standard deviations
_DRAWS = 4096
_PARTICLES, _FEWEST_PARTICLES, _WORK = 256, 32, 2e7  # fewer, if they would update more numbers than this


@dataclass(frozen=True, eq=False)
class Posterior:
    draws: Array  # (draws, policies)
    noise: Array  # the variance to expect of each policy's next return


def infer(prior: Prior, returns: Sequence[Array], limits: Range, rng: np.random.Generator) -> Posterior:
    """Draw from the joint posterior. `returns` has each policy's real returns, which may be none."""
    counts = np.array([len(each) for each in returns])
    misses = np.array([each.mean() if len(each) else np.nan for each in returns]) - prior.values
    (noise, unforeseen), dof = _noise(prior, returns), _SCATTER_WEIGHT + np.maximum(counts - 1, 0)
    # A narrow interval is no defence against a fault that the model lacks.
    units = np.maximum(prior.errors, np.median(prior.errors))
    # The greatest surprise comes first, while the rare hypotheses that could explain it are all still there.
    tried = sorted(np.flatnonzero(counts).tolist(), key=lambda at: -abs(misses[at]) / units[at])
    work = len(counts) ** 2 * (len(tried) + len(counts) / 8)
    size = 2 ** int(math.log2(np.clip(_WORK / work, _FEWEST_PARTICLES, _PARTICLES)))

    mixture = _hypotheses(prior, max((abs(misses[at]) / units[at] for at in tried), default=0.0))
    for at in tried:
        own, chances = _own_misses(abs(misses[at]) / units[at])
        noises = _noise_levels(noise[at] / counts[at], dof[at])
        variances = (own * units[at]) ** 2 + unforeseen[at]
        mixture = mixture.given(at, misses[at], (variances, chances), noises, size, rng)

    errors = mixture.draw(size, rng)
    own, chances = _own_misses(0.0)
    further = own[np.searchsorted(np.cumsum(chances)[:-1], rng.random(errors[0].shape))] * units
    further *= rng.standard_normal(further.shape) * (counts == 0)
    draws = prior.values + np.concatenate([errors[0] + further, errors[1] - further])
    return Posterior(np.clip(draws, *limits), noise)


@dataclass(frozen=True, eq=False)
class _Mixture:
    """Gaussians over the errors of the comparison's values."""

    weights: Array
    means: Array  # (components, policies)
    covariances: Array

    def given(
        self,
        at: int,
        miss: float,
        own: tuple[Array, Array],
        noises: tuple[Array, Array],
        size: int,
        rng: np.random.Generator,
    ) -> "_Mixture":
        """Take in one policy's mean miss. `own` and `noises` are variances, and their chances."""
        total = self.covariances[:, at, at, None, None] + own[0][:, None] + noises[0]
        surprise = miss - self.means[:, at]
        fit = -(surprise[:, None, None] ** 2 / total + np.log(total)) / 2
        fit += np.log(self.weights)[:, None, None] + np.log(own[1])[:, None] + np.log(noises[1])
        # Resampling by the root of the weight keeps unlikely components, which a later policy may bear out.
        roots = np.exp((fit - fit.max()) / 2).ravel()
        kept, copies = np.unique(_resample(roots, size, rng), return_counts=True)
        parent, own_at, noise_at = np.unravel_index(kept, total.shape)

        variance, weights = total.ravel()[kept, None], roots[kept] * copies
        covariances = self.covariances[parent]
        column = covariances[:, at].copy()
        column[:, at] += own[0][own_at]
        gain = column / variance
        covariances -= gain[:, :, None] * column[:, None]
        covariances[:, at] = covariances[:, :, at] = gain * noises[0][noise_at, None]  # without cancellation
        return _Mixture(
            weights / weights.sum(), self.means[parent] + gain * surprise[parent, None], covariances
        )

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return draws, and their antithetic twins."""
        kept, chosen = np.unique(_resample(self.weights, size, rng), return_inverse=True)
        covariances, count = self.covariances[kept], self.means.shape[1]
        roots = np.linalg.cholesky(covariances * (1 + 1e-6 * np.eye(count)))
        spread = rng.standard_normal((size, _DRAWS // 2 // size, count)) @ roots.transpose(0, 2, 1)[chosen]
        means = self.means[kept][chosen, None]
        return (means + spread).reshape(-1, count), (means - spread).reshape(-1, count)


def _hypotheses(prior: Prior, seen: float) -> _Mixture:
    stated = prior.correlation * np.outer(prior.errors, prior.errors)
    # An offset is larger where the model is less sure. One beyond the stated errors may be the same for all.
    shapes = prior.errors * prior.supported, np.full(len(prior.errors), np.median(prior.errors))
    found = [
        (chance * also / (1 + (offset > 1)), scale**2 * stated + offset**2 * np.outer(shape, shape))
        for scale, chance in _reaching(_SCALES, seen).items()
        for offset, also in _reaching(_OFFSETS, seen).items()
        for shape in shapes[: 1 + (offset > 1)]
    ]
    weights, covariances = map(np.array, zip(*found, strict=True))
    return _Mixture(weights, np.zeros(covariances.shape[:2]), covariances)


def _reaching(sizes: dict[float, float], seen: float) -> dict[float, float]:
    """Add ever rarer sizes, up to the miss `seen`. It takes two policies that far off to bear one out."""
    while (largest := max(sizes)) < min(seen, _LARGEST_SHARED):
        sizes = sizes | {4 * largest: sizes[largest] / 200}
    return sizes


def _own_misses(seen: float) -> tuple[Array, Array]:
    """Return the sizes of a policy's own miss, to beyond the one `seen`, and their chances."""
    rungs = np.arange(max(math.ceil(math.log(seen + 1, 3)), 2))
    chances = _OWN_MISS * (1 - _RARER) * _RARER**rungs
    return np.append(0, 3.0 ** (rungs + 1)), np.append(1 - chances.sum(), chances)


def _noise(prior: Prior, returns: Sequence[Array]) -> tuple[Array, Array]:
    """Return the variance of each policy's single returns, and the part that is far beyond the predicted.

    That part comes of events that the model lacks, such as falls, and those move the mean as well.
    """
    dof = np.array([max(len(each) - 1, 0) for each in returns])
    squares = np.array([each.var() * len(each) if len(each) else 0.0 for each in returns])

    def pooled(predicted: Array) -> Array:
        return (_SCATTER_WEIGHT * predicted + squares) / (_SCATTER_WEIGHT + dof)

    predicted = np.where(np.isnan(prior.scatter), prior.errors, prior.scatter) ** 2
    # Equal returns, predicted or real, do not show that there is no scatter.
    least = np.maximum(np.median(pooled(predicted)) / 2, prior.errors**2 / 4)
    noise = pooled(np.maximum(predicted, least))
    return noise, np.maximum(noise - _UNFORESEEN * np.maximum(predicted, prior.errors**2), 0)


def _noise_levels(variance: float, dof: float) -> tuple[Array, Array]:
    """Return a grid over a scaled inverse chi-squared distribution, and its chances."""
    logs = _NOISE_STEPS * math.sqrt(2 / dof)
    chances = np.exp(-dof / 2 * (logs + np.expm1(-logs))) * np.gradient(logs)
    return variance * np.exp(logs), chances / chances.sum()


def _resample(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Stratified resampling."""
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(size) + rng.random(size)) / size * total[-1])
