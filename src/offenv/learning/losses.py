"""Losses for the training loop: outputs `(members, rows, k)` and targets `(rows, k)` to `(members, rows)`.

They take their array library from the outputs, so that naming one does not import JAX.
"""

from typing import Any

import numpy as np


def squared(outputs: Any, targets: Any) -> Any:
    return ((outputs - targets) ** 2).mean(axis=-1)


def logistic(outputs: Any, targets: Any) -> Any:
    """Cross-entropy of log-odds against targets in 0..1."""
    return (outputs.__array_namespace__().logaddexp(outputs, 0) - targets * outputs).mean(axis=-1)


def logistic_with_offset(outputs: Any, targets: Any) -> Any:
    """As `logistic` for one output, which is added to the log-odds in the targets' second column."""
    return logistic(outputs + targets[:, 1:], targets[:, :1])


WINDOW = 8


def whitened(outputs: Any, targets: Any) -> Any:
    """(c0 e_t + c1 e_(t-1) + c2 e_(t-2))^2 over runs of WINDOW rows; targets are (y, c0, c1, c2)."""
    library = outputs.__array_namespace__()
    wanted, *taps = library.split(targets, 4, axis=-1)
    error = outputs - wanted
    filtered = sum(tap * library.roll(error, lag, axis=1) for lag, tap in enumerate(taps))
    has_past = np.arange(len(targets)) % WINDOW >= 2
    return library.square(filtered).mean(axis=-1) * has_past
