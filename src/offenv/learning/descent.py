"""The compiled part of `train`: a round of AdamW on one network.

Compiling takes longer than training on small logs. So one program serves an ensemble of any size, and the
parameters are one vector, which AdamW updates in one kernel.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import offenv.learning.compiled  # noqa: F401  # turns the cache of compiled code on
from offenv.core.arrays import Array
from offenv.learning.network import Networks

Loss = Callable[[Any, Any], Any]

_ADAMW = optax.adamw(1.0, b2=0.99, weight_decay=1e-2)
# The learning rate, as a function of the share of the training that is done.
_RATE = optax.cosine_decay_schedule(5e-3, decay_steps=1, alpha=0.01)


def init_state(optimiser: optax.GradientTransformation, parameters: Any) -> Any:
    """Return its first state. `init` itself would compile a program for each shape, only to make zeros."""
    shapes = jax.eval_shape(optimiser.init, parameters)
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)


class Descent:
    """An ensemble's parameters and validation rows, which stay on the device from round to round."""

    def __init__(self, loss: Loss, start: Networks, validation: tuple[Array, Array], held_out: Array) -> None:
        """`validation` is inputs and targets, and `held_out` weighs them, `(members, rows)`."""
        self._widths = (start.weights[0].shape[1], *(each.shape[2] for each in start.weights))
        layers = [each.reshape(len(start), -1) for each in (*start.weights, *start.biases)]
        self.parameters: list[Any] = list(np.concatenate(layers, axis=1))
        self._moments = [init_state(_ADAMW, self.parameters[0])] * len(start)
        self._validation, self._held_out = jax.device_put((validation, list(held_out)))
        self._round = _compiled_round(loss, self._widths)

    def run(self, batches: tuple[Array, Array], weights: Array, progress: float, each: Any) -> Array:
        """Train on stacked batches, and return each member's validation loss.

        `weights` is `(members, batches, rows)`. `each` maps a function over the members.
        """
        on_device = jax.device_put(batches)

        def run_member(member: int) -> float:
            self.parameters[member], self._moments[member], loss = self._round(
                (self.parameters[member], self._moments[member]),
                (*on_device, weights[member]),
                (*self._validation, self._held_out[member]),
                np.float32(progress),
            )
            return float(loss)

        return np.array(list(each(run_member, range(len(weights)))))

    def networks(self, parameters: list[Any]) -> Networks:
        """Return the ensemble whose members have these vectors of parameters."""
        layers = _layers(np.stack(parameters), self._widths, np)
        return Networks(*(tuple(map(np.array, each)) for each in layers))


def _layers(vectors: Any, widths: tuple[int, ...], library: Any) -> tuple[list[Any], list[Any]]:
    """Cut vectors of parameters, `(..., numbers)`, into each layer's weights and biases."""
    shapes = [*pairwise(widths), *((1, width) for width in widths[1:])]
    pieces = library.split(vectors, np.cumsum([rows * columns for rows, columns in shapes])[:-1], axis=-1)
    arrays = [piece.reshape(*vectors.shape[:-1], *shape) for piece, shape in zip(pieces, shapes, strict=True)]
    return arrays[: len(widths) - 1], arrays[len(widths) - 1 :]


@lru_cache(64)
def _compiled_round(loss: Loss, widths: tuple[int, ...]) -> Callable[..., Any]:
    def mean_loss(parameters: Any, batch: Any) -> jax.Array:
        (weights, biases), (layer, targets, importance) = _layers(parameters, widths, jnp), batch
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            half = (layer @ weight + bias) / 2
            layer = half * (1 + jnp.tanh(half))  # SiLU, as in `hidden_layers`
        return jnp.mean(importance * loss((layer @ weights[-1] + biases[-1])[None], targets))

    def run_round(state: Any, batches: Any, validation: Any, progress: Any) -> tuple[Any, Any, Any]:
        def step(state: Any, batch: Any) -> tuple[Any, None]:
            parameters, moments = state
            updates, moments = _ADAMW.update(jax.grad(mean_loss)(parameters, batch), moments, parameters)
            return (parameters + _RATE(progress) * jnp.asarray(updates), moments), None

        parameters, moments = jax.lax.scan(step, state, batches)[0]
        return parameters, moments, mean_loss(parameters, validation)

    return jax.jit(run_round)
