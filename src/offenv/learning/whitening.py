"""Prewhitening: filter a series by an autoregressive model of itself, which leaves its innovations.

A controller reacts to a lasting disturbance, so plain regression mistakes the disturbance for an effect of
the state and action. Filtering both sides until the errors are white leaves only true effects.
"""

import numpy as np
from scipy import sparse

from offenv.core.arrays import Array

# Keeps some weight on slow errors, which a smooth series would otherwise have filtered away entirely.
_WHITE_FLOOR = 0.002


def autocorrelation(series: Array, position: Array, lags: int) -> Array:
    """Return the autocorrelation about zero at lags 0 to `lags`. `position` counts rows within a sequence."""
    correlation = np.zeros(lags + 1)
    correlation[0] = 1
    for lag in range(1, min(lags, len(series) - 1) + 1):
        paired = position[lag:] >= lag
        later, earlier = series[lag:][paired], series[:-lag][paired]
        correlation[lag] = later @ earlier / max((later @ later + earlier @ earlier) / 2, 1e-300)
    return correlation


def whitening_taps(series: Array, position: Array, most: int) -> Array:
    """Fit an autoregressive model of order up to `most` by the Yule-Walker equations, chosen by BIC.

    Return each row's weights on itself and earlier rows, `(rows, most + 1)`; (1, 0, ...) for white noise.
    """
    correlation = autocorrelation(series, position, most)
    correlation[1:] /= 1 + _WHITE_FLOOR
    filters, variances = np.zeros((most + 1, most + 1)), np.ones(most + 1)
    filters[:, 0] = 1
    for order in range(1, most + 1):  # Levinson's recursion
        previous = filters[order - 1, : order + 1]
        reflection = np.clip(previous @ correlation[order::-1] / variances[order - 1], -0.998, 0.998)
        filters[order, : order + 1] = previous - reflection * previous[::-1]
        variances[order] = max(variances[order - 1] * (1 - reflection**2), _WHITE_FLOOR)
    rows = max(np.count_nonzero(position), 2)
    order = int(np.argmin(rows * np.log(variances) + np.arange(most + 1) * np.log(rows)))
    # A row with a shorter past gets the shorter filter, and less weight for being less well predicted.
    filters *= np.sqrt(variances[order] / variances)[:, None]
    return filters[np.minimum(position, order)]


def whiten(taps: Array, values: Array) -> Array:
    """Apply the filter from `whitening_taps` to values, `(rows,)` or `(rows, columns)`."""
    lags = [lag for lag in range(min(taps.shape[1], len(taps))) if taps[:, lag].any()]
    if lags == [0]:
        return values
    diagonals = [taps[lag:, lag].astype(values.dtype) for lag in lags]
    matrix = sparse.diags_array(diagonals, offsets=[-lag for lag in lags], format="csr")  # pyright: ignore[reportArgumentType]
    return matrix @ values
