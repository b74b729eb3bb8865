"""An ensemble of small networks. It is trained in JAX and evaluated in NumPy, at any batch size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from offenv.core.arrays import Array

_ROWS_AT_ONCE = 8192


def _hidden(weights: Sequence[Any], biases: Sequence[Any], inputs: Any, tanh: Any) -> Any:
    for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
        half = 0.5 * (inputs @ weight + bias)
        inputs = half * (1 + tanh(half))
    return inputs


def forward(weights: Sequence[Any], biases: Sequence[Any], inputs: Any, tanh: Any) -> Any:
    """SiLU layers, in whichever array library `tanh` comes from."""
    return _hidden(weights, biases, inputs, tanh) @ weights[-1] + biases[-1]


@dataclass(frozen=True, eq=False)
class Networks:
    weights: tuple[Array, ...]  # (members, inputs, outputs) for each layer
    biases: tuple[Array, ...]  # (members, 1, outputs)

    @classmethod
    def initial(cls, members: int, widths: Sequence[int], rng: np.random.Generator) -> "Networks":
        """Random features and a last layer of zeros, so that training starts from "nothing to say"."""
        shapes = list(pairwise(widths))
        weights = [rng.normal(0, fan_in**-0.5, (members, fan_in, fan_out)) for fan_in, fan_out in shapes]
        weights[-1][:] = 0
        biases = [np.zeros((members, 1, fan_out), np.float32) for _, fan_out in shapes]
        return cls(tuple(weight.astype(np.float32) for weight in weights), tuple(biases))

    def __len__(self) -> int:
        return len(self.weights[0])

    def select(self, members: slice) -> "Networks":
        return Networks(tuple(w[members] for w in self.weights), tuple(b[members] for b in self.biases))

    def predict(self, member: int, inputs: Array) -> Array:
        """One member's outputs, `(rows, outputs)`."""
        weights, biases = [w[member] for w in self.weights], [b[member] for b in self.biases]
        inputs = inputs.astype(np.float32, copy=False)
        starts = range(0, max(len(inputs), 1), _ROWS_AT_ONCE)
        return np.concatenate(
            [forward(weights, biases, inputs[i : i + _ROWS_AT_ONCE], np.tanh) for i in starts]
        )

    def features(self, member: int, inputs: Array) -> Array:
        """What one member's last layer sees."""
        weights, biases = [w[member] for w in self.weights], [b[member] for b in self.biases]
        return _hidden(weights, biases, inputs, np.tanh)

    def predict_mean(self, inputs: Array) -> Array:
        return np.mean([self.predict(member, inputs) for member in range(len(self))], axis=0)
