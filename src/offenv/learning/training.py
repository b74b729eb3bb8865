"""The one compiled training loop. Its shapes do not depend on the number of rows, so it compiles rarely."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from offenv.core.arrays import Array
from offenv.core.progress import stage
from offenv.learning.network import Networks, forward

Loss = Callable[[jax.Array, jax.Array], jax.Array]

_BATCH = 256
_STEPS_A_ROUND = 50
_VALIDATION_ROWS = 4096
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 1e-2
_ADAM = optax.scale_by_adam(b2=0.99)


def train(
    loss: Loss,
    inputs: Array,
    targets: Array,
    weights: Array,
    rng: np.random.Generator,
    *,
    steps: int,
    hidden: int = 64,
    outputs: int | None = None,
    window: int = 1,
    unseen: Array | None = None,
    label: str = "Learning",
) -> Networks:
    """Fit one network for each row of `weights`, `(members, rows)`, to inputs of about unit scale.

    The rows that a member gives no weight are its validation set: it keeps the parameters that did best
    on them, and training ends early once every member has long stopped improving. The loss is handed
    runs of `window` consecutive rows. `outputs` is needed when the targets carry more than what is to be
    predicted. Rows marked `unseen`, `(members, rows)`, are not used even to decide when to stop.
    """
    inputs, targets = inputs.astype(np.float32, copy=False), targets.astype(np.float32, copy=False)
    start = Networks.initial(
        len(weights), (inputs.shape[1], hidden, hidden, outputs or targets.shape[1]), rng
    )
    parameters = (start.weights, start.biases)
    moments = _ADAM.init(parameters)
    weights = (weights / np.maximum(weights.mean(axis=1, keepdims=True), 1e-30)).astype(np.float32)

    def runs_from(firsts: Array) -> Array:
        return (firsts[..., None] + np.arange(window)).reshape(*firsts.shape[:-1], -1) % len(inputs)

    checked = runs_from(np.resize(rng.permutation(len(inputs)), _VALIDATION_ROWS // window))
    importance = weights[:, checked].mean(axis=0)
    held_out = (weights[:, checked] == 0) * importance
    if unseen is not None:
        held_out *= ~unseen[:, checked]
    unvalidated = held_out.sum(axis=1) == 0
    validation = jax.device_put((inputs[checked], targets[checked], held_out))
    best = jax.tree.map(np.array, parameters)
    best_loss = np.array(_member_losses(parameters, validation, loss))

    rounds = -(-steps // _STEPS_A_ROUND)
    last_gain = 0
    with stage(label, rounds) as advance:
        for index in range(rounds):
            rows = runs_from(rng.integers(len(inputs), size=(_STEPS_A_ROUND, _BATCH // window)))
            batches = inputs[rows], targets[rows], weights[:, rows].swapaxes(0, 1)
            rate = _LEARNING_RATE * (0.505 + 0.495 * np.cos(np.pi * index / rounds))
            parameters, moments = _run_round(parameters, moments, batches, np.float32(rate), loss)
            losses = np.array(_member_losses(parameters, validation, loss))
            improved = (losses < best_loss) | unvalidated
            best_loss[improved] = losses[improved]
            for kept, current in zip(jax.tree.leaves(best), jax.tree.leaves(parameters), strict=True):
                kept[improved] = np.asarray(current)[improved]
            advance(1)
            if improved.any():
                last_gain = index
            elif index - last_gain > max(4, last_gain):
                break
    return Networks(*best)


@partial(jax.jit, static_argnames="loss")
def _member_losses(parameters: Any, batch: Any, loss: Loss) -> jax.Array:
    (weights, biases), (inputs, targets, importance) = parameters, batch
    return jnp.mean(importance * loss(forward(weights, biases, inputs, jnp.tanh), targets), axis=1)


@partial(jax.jit, static_argnames="loss")
def _run_round(parameters: Any, moments: Any, batches: Any, rate: Any, loss: Loss) -> tuple[Any, Any]:
    def step(carry: tuple[Any, Any], batch: Any) -> tuple[tuple[Any, Any], None]:
        parameters, moments = carry
        gradient = jax.grad(lambda p: _member_losses(p, batch, loss).sum())(parameters)
        direction, moments = _ADAM.update(gradient, moments)
        parameters = jax.tree.map(lambda p, d: p - rate * (d + _WEIGHT_DECAY * p), parameters, direction)
        return (parameters, moments), None

    return jax.lax.scan(step, (parameters, moments), batches)[0]
