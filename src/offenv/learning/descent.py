"""The compiled part of `train`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from offenv.learning.compiled import forward

_ADAMW = optax.adamw(1.0, b2=0.99, weight_decay=1e-2)
# The learning rate, as a function of the share of the training that is done.
_RATE = optax.cosine_decay_schedule(5e-3, decay_steps=1, alpha=0.01)


def init_state(optimiser: optax.GradientTransformation, parameters: Any) -> Any:
    """Return its first state. `init` itself would compile a program for each shape, only to make zeros."""
    shapes = jax.eval_shape(optimiser.init, parameters)
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)


class Descent:
    """Parameters and validation rows that stay on the device from round to round."""

    def __init__(self, loss: Callable[[Any, Any], Any], parameters: Any, validation: Any) -> None:
        self._loss, self._moments = loss, init_state(_ADAMW, parameters)
        self.parameters, self._validation = jax.device_put((parameters, validation))

    def run(self, batches: Any, progress: float) -> None:
        self.parameters, self._moments = _run_round(
            self.parameters, self._moments, batches, np.float32(progress), self._loss
        )

    def validation_losses(self) -> np.ndarray:
        return np.array(_member_losses(self.parameters, self._validation, self._loss))


@partial(jax.jit, static_argnames="loss")
def _member_losses(parameters: Any, batch: Any, loss: Any) -> jax.Array:
    (weights, biases), (inputs, targets, importance) = parameters, batch
    return jnp.mean(importance * loss(forward(weights, biases, inputs), targets), axis=1)


@partial(jax.jit, static_argnames="loss")
def _run_round(parameters: Any, moments: Any, batches: Any, progress: Any, loss: Any) -> tuple[Any, Any]:
    def step(carry: tuple[Any, Any], batch: Any) -> tuple[tuple[Any, Any], None]:
        parameters, moments = carry
        gradient = jax.grad(lambda p: _member_losses(p, batch, loss).sum())(parameters)
        updates, moments = _ADAMW.update(gradient, moments, parameters)
        parameters = optax.tree_utils.tree_add_scale(parameters, _RATE(progress), updates)
        return (parameters, moments), None

    return jax.lax.scan(step, (parameters, moments), batches)[0]
