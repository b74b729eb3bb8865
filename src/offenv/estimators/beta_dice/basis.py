"""The critic's features of a state and action: fixed ones, and those learnt in the simulator."""

import numpy as np

from offenv.core.arrays import Array
from offenv.estimators.beta_dice.learnt import LearntCritic
from offenv.learning.fourier import FourierBasis

_MOST_TIMED = 45
# Against 1 for each fixed group. A larger feature is held back less by the ridge.
_VALUE_SIZE, _LAYER_SIZE = 3.0, 2.0


class Basis:
    """The learnt value, the polynomials, the waves, then the learnt layers."""

    def __init__(
        self, sample: Array, size: int, learnt: LearntCritic | None, rng: np.random.Generator
    ) -> None:
        self._fixed = fixed = FourierBasis.of(sample, size, rng)
        self._learnt = learnt
        # 0, 1 or 2 for polynomials, and 3 for what must prove itself on held-out logs.
        self.degree = np.searchsorted([1, fixed.linear, fixed.quadratic], np.arange(fixed.size), side="right")
        # The leading features change with time: a further copy of the rest costs more noise than it saves.
        self.timed = min(fixed.quadratic if fixed.quadratic <= _MOST_TIMED else fixed.linear, _MOST_TIMED)
        if learnt is not None:
            layers = learnt(sample)[1]
            self._centre = layers.mean(axis=0)
            self._scale = np.float32(_LAYER_SIZE / max(np.sqrt(layers.var(axis=0).sum()), 1e-6))
            self.degree = np.concatenate([[2], self.degree, np.full(layers.shape[1], 3)])
            self.timed += 1

    def __call__(self, points: Array) -> Array:
        if self._learnt is None:
            return self._fixed(points)
        value, layers = self._learnt(points)
        return np.hstack([_VALUE_SIZE * value, self._fixed(points), self._scale * (layers - self._centre)])
