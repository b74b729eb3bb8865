"""Losses for the training loop: outputs `(members, rows, k)` and targets `(rows, k)` to `(members, rows)`."""

import jax
import jax.numpy as jnp


def squared(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    return jnp.mean((outputs - targets) ** 2, axis=-1)


def logistic(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Cross-entropy of log-odds against targets in 0..1."""
    return jnp.mean(jax.nn.softplus(outputs) - targets * outputs, axis=-1)


def logistic_with_offset(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """As `logistic` for one output, which is added to the log-odds in the targets' second column."""
    return logistic(outputs + targets[:, 1:], targets[:, :1])


WINDOW = 8


def whitened(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """(c0 e_t + c1 e_(t-1) + c2 e_(t-2))^2 over runs of WINDOW rows; targets are (y, c0, c1, c2)."""
    wanted, *taps = jnp.split(targets, 4, axis=-1)
    error = outputs - wanted
    filtered = sum(tap * jnp.roll(error, lag, axis=1) for lag, tap in enumerate(taps))
    has_past = jnp.arange(len(targets)) % WINDOW >= 2
    return has_past * jnp.mean(jnp.square(filtered), axis=-1)
