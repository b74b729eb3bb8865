"""Fixed features for smooth functions: a constant, the columns, their products, then random waves."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array

_FARTHEST = 8.0  # in standard deviations; beyond it every feature is flat
_MOST_DIRECTIONS = 200
_MOST_MULTIPLIED = 24
_SHORTEST, _LONGEST = 0.15, 2.5  # wavelengths, against a typical distance of 1 from the mean


@dataclass(frozen=True, eq=False)
class FourierBasis:
    """Each of the four groups has a squared length of about 1 at a typical point."""

    mean: Array
    spread: Array
    directions: Array  # (width, k): the columns that vary, or the main directions when they are many
    pairs: tuple[Array, Array]
    frequencies: Array  # (k, waves)
    phases: Array

    @classmethod
    def of(cls, sample: Array, size: int, rng: np.random.Generator) -> "FourierBasis":
        """About `size` features for points like `sample`, at least a third of them waves."""
        mean, spread = sample.mean(axis=0), sample.std(axis=0)
        varying = spread > 1e-7 * np.abs(mean) + 1e-12
        # Dividing a rare indicator by its spread would set it far from everything else.
        indicator = np.all((sample == 0) | (sample == 1), axis=0)
        spread = np.where(varying & ~indicator, spread, 0.5)
        directions = np.eye(len(mean))[:, varying]
        scaled = ((sample - mean) / spread)[:, varying]
        if varying.sum() > _MOST_MULTIPLIED:
            directions = directions @ np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, :_MOST_DIRECTIONS]
        directions = directions / np.sqrt(max(np.mean(np.sum(scaled**2, axis=1)), 1e-12))
        k = directions.shape[1]
        first, second = np.tril_indices(min(k, _MOST_MULTIPLIED))
        waves = max(size - 1 - k - len(first), size // 3)
        wavelengths = _SHORTEST * (_LONGEST / _SHORTEST) ** rng.random(waves)
        frequencies = rng.standard_normal((k, waves)) * 2 / wavelengths
        return cls(mean, spread, directions, (first, second), frequencies, rng.uniform(0, 2 * np.pi, waves))

    @property
    def linear(self) -> int:
        """How many of the first features have degree at most 1."""
        return 1 + self.directions.shape[1]

    @property
    def quadratic(self) -> int:
        return self.linear + len(self.pairs[0])

    @property
    def size(self) -> int:
        return self.quadratic + len(self.phases)

    def __call__(self, points: Array) -> Array:
        """`(rows, size)` in float32."""
        scaled = np.clip((points - self.mean) / self.spread, -_FARTHEST, _FARTHEST)
        x = (scaled @ self.directions).astype(np.float32)
        waves = np.cos(x @ self.frequencies.astype(np.float32) + self.phases.astype(np.float32))
        waves *= np.float32(np.sqrt(2 / len(self.phases)))
        products = x[:, self.pairs[0]] * x[:, self.pairs[1]]
        return np.concatenate([np.ones((len(x), 1), np.float32), x, products, waves], axis=1)
