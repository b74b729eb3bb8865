"""An ensemble of small networks. It is trained in JAX and evaluated in NumPy, at any batch size."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import usable_cores
from offenv.storage.archive import stored

_ROWS_AT_ONCE = 384  # so that a layer stays in the cache
_WORTH_THREADS = 10_000  # rows


def hidden_layers(weights: Sequence[Any], biases: Sequence[Any], inputs: Any, library: Any) -> Any:
    """Apply all layers but the last, in NumPy or JAX. The result is `(..., width, rows)`.

    Rows go last because, on a CPU, the gradient then needs fewer transposes.
    """
    layer = inputs.mT
    for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
        half = weight.mT @ layer  # SiLU(x) = x/2 * (1 + tanh(x/2)); in NumPy the steps are in place
        half += bias.mT
        half *= 0.5
        layer = library.tanh(half)
        layer += 1
        layer *= half
    return layer


@stored("networks", "weights", "biases")
@dataclass(frozen=True, eq=False)
class Networks:
    """An ensemble of multilayer perceptrons with SiLU activations."""

    weights: tuple[Array, ...]  # (members, inputs, outputs) for each layer
    biases: tuple[Array, ...]  # (members, 1, outputs)

    @classmethod
    def initial(cls, members: int, widths: Sequence[int], rng: np.random.Generator) -> "Networks":
        """Draw random hidden layers and a last layer of zeros, so that training starts from no correction."""
        shapes = list(pairwise(widths))
        weights = [rng.normal(0, fan_in**-0.5, (members, fan_in, fan_out)) for fan_in, fan_out in shapes]
        weights[-1][:] = 0
        biases = [np.zeros((members, 1, fan_out), np.float32) for _, fan_out in shapes]
        return cls(tuple(weight.astype(np.float32) for weight in weights), tuple(biases))

    def __len__(self) -> int:
        return len(self.weights[0])

    def select(self, members: Array) -> "Networks":
        """Return an ensemble of these members, which may repeat."""
        return Networks(*(tuple(each[members] for each in layers) for layers in (self.weights, self.biases)))

    def predict(self, member: int | Array, inputs: Array) -> Array:
        """Return one member's outputs, `(rows, outputs)`. Several take inputs `(members, rows, inputs)`."""
        inputs, last = inputs.astype(np.float32, copy=False), self.weights[-1][member]
        pieces = [
            self.features(member, inputs[..., first : first + _ROWS_AT_ONCE, :]) @ last
            for first in range(0, max(inputs.shape[-2], 1), _ROWS_AT_ONCE)
        ]
        return np.concatenate(pieces, axis=-2) + self.biases[-1][member]

    def features(self, member: int | Array, inputs: Array) -> Array:
        """Return what one member's last layer sees, `(rows, width)`."""
        weights, biases = ([each[member] for each in layers] for layers in (self.weights, self.biases))
        return hidden_layers(weights, biases, inputs, np).mT

    def predict_all(self, inputs: Array) -> Array:
        """Return every member's outputs, `(members, rows, outputs)`."""
        if len(inputs) < _WORTH_THREADS:
            return np.stack([self.predict(member, inputs) for member in range(len(self))])
        with ThreadPoolExecutor(usable_cores()) as threads:
            return np.stack(list(threads.map(partial(self.predict, inputs=inputs), range(len(self)))))

    def predict_mean(self, inputs: Array) -> Array:
        return self.predict_all(inputs).mean(axis=0)
