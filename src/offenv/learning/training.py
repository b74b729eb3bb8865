"""The one compiled training loop. Its shapes do not depend on the number of rows, so it compiles rarely."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import usable_cores
from offenv.core.progress import stage
from offenv.learning.network import Networks

Loss = Callable[[Any, Any], Any]

_BATCH = 256
_STEPS_A_ROUND = 50
_VALIDATION_ROWS = 4096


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
    from offenv.learning.descent import Descent  # JAX takes a second to load, and not every job needs it

    inputs, targets = inputs.astype(np.float32, copy=False), targets.astype(np.float32, copy=False)
    start = Networks.initial(
        len(weights), (inputs.shape[1], hidden, hidden, outputs or targets.shape[1]), rng
    )
    weights = (weights / np.maximum(weights.mean(axis=1, keepdims=True), 1e-30)).astype(np.float32)

    def runs_from(firsts: Array) -> Array:
        return (firsts[..., None] + np.arange(window)).reshape(*firsts.shape[:-1], -1) % len(inputs)

    checked = runs_from(np.resize(rng.permutation(len(inputs)), _VALIDATION_ROWS // window))
    importance = weights[:, checked].mean(axis=0)
    held_out = (weights[:, checked] == 0) * importance
    if unseen is not None:
        held_out *= ~unseen[:, checked]
    unvalidated = held_out.sum(axis=1) == 0
    descent = Descent(loss, start, (inputs[checked], targets[checked]), held_out.astype(np.float32))
    nothing = np.zeros((1, len(checked), start.biases[-1].shape[-1]), np.float32)  # what they start with
    best, best_loss = list(descent.parameters), np.mean(held_out * loss(nothing, targets[checked]), axis=1)

    rounds = -(-steps // _STEPS_A_ROUND)
    last_gain = 0
    with stage(label, rounds) as advance, ThreadPoolExecutor(usable_cores()) as threads:
        for index in range(rounds):
            rows = runs_from(rng.integers(len(inputs), size=(_STEPS_A_ROUND, _BATCH // window)))
            losses = descent.run((inputs[rows], targets[rows]), weights[:, rows], index / rounds, threads.map)
            improved = np.flatnonzero((losses < best_loss) | unvalidated)
            for member in improved:
                best[member], best_loss[member] = descent.parameters[member], losses[member]
            advance(1)
            if len(improved):
                last_gain = index
            elif index - last_gain > max(4, last_gain):
                break
    return descent.networks(best)
