"""Checks that a network made for one row gives the same answers on a batch."""

import numpy as np

from offenv.core.arrays import Array

# The sizes of the trial rows. The last is not compared: it is there to upset a network that mixes rows.
TRIAL_SCALES = np.append(np.geomspace(0.03, 10, 16), 1e4)
_TOLERANCE = 1e-4  # of a row's largest output: a batch may add its float32 terms in another order


def rows_agree(together: Array, apart: Array) -> bool:
    """Compares the outputs for the trial rows, each given with its rows first."""
    if len(together) != len(apart):
        return False
    found, expected = (np.asarray(each, float).reshape(len(each), -1)[:-1] for each in (together, apart))
    close = np.abs(found - expected) <= _TOLERANCE * np.abs(expected).max(axis=1, keepdims=True) + 1e-6
    return bool(close.all() and (expected != expected[0]).any())  # outputs that never vary prove nothing
