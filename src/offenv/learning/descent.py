"""The compiled part of `train`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from offenv.learning.compiled import forward

_WEIGHT_DECAY = 1e-2
_ADAM = optax.scale_by_adam(b2=0.99)


def init_state(optimiser: optax.GradientTransformation, parameters: Any) -> Any:
    """Its first state. `init` itself would compile a program for each shape, only to make zeros."""
    shapes = jax.eval_shape(optimiser.init, parameters)
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)


class Descent:
    """Parameters and validation rows that stay on the device from round to round."""

    def __init__(self, loss: Callable[[Any, Any], Any], parameters: Any, validation: Any) -> None:
        self._loss, self._moments = loss, init_state(_ADAM, parameters)
        self.parameters, self._validation = jax.device_put((parameters, validation))

    def run(self, batches: Any, rate: float) -> None:
        self.parameters, self._moments = _run_round(
            self.parameters, self._moments, batches, np.float32(rate), self._loss
        )

    def validation_losses(self) -> np.ndarray:
        return np.array(_member_losses(self.parameters, self._validation, self._loss))


@partial(jax.jit, static_argnames="loss")
def _member_losses(parameters: Any, batch: Any, loss: Any) -> jax.Array:
    (weights, biases), (inputs, targets, importance) = parameters, batch
    return jnp.mean(importance * loss(forward(weights, biases, inputs), targets), axis=1)


@partial(jax.jit, static_argnames="loss")
def _run_round(parameters: Any, moments: Any, batches: Any, rate: Any, loss: Any) -> tuple[Any, Any]:
    def step(carry: tuple[Any, Any], batch: Any) -> tuple[tuple[Any, Any], None]:
        parameters, moments = carry
        gradient = jax.grad(lambda p: _member_losses(p, batch, loss).sum())(parameters)
        direction, moments = _ADAM.update(gradient, moments)
        parameters = jax.tree.map(lambda p, d: p - rate * (d + _WEIGHT_DECAY * p), parameters, direction)
        return (parameters, moments), None

    return jax.lax.scan(step, (parameters, moments), batches)[0]
