"""Losses for the training loop: outputs `(members, rows, k)` and targets `(rows, k)` to `(members, rows)`."""

import jax
import jax.numpy as jnp


def squared(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.mean((outputs - targets) ** 2, axis=-1)


def logistic(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Cross-entropy of log-odds against targets in 0..1."""
    return jnp.mean(jax.nn.softplus(outputs) - targets * outputs, axis=-1)
