"""The faults that logs show without a simulator, for `offenv inspect`."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.checks.faults.cleaning import clean
from offenv.core.arrays import Array
from offenv.core.cores import serial_algebra
from offenv.core.diagnostics import Diagnostic
from offenv.core.episodes import Logs
from offenv.core.spec import EnvSpec, Space
from offenv.logs.prepare import flatten

_MOST_LEVELS = 10_000  # of a single column of whole numbers, for it to be taken as discrete


def faults_in(logs: Logs) -> list[Diagnostic]:
    """Screen the logs alone. The spaces, angles and quaternions are guessed from the values."""
    observations, actions = (
        np.concatenate([each.reshape(len(each), -1) for each in values]).astype(float)
        for values in ([episode.observations for episode in logs], [episode.actions for episode in logs])
    )
    names = tuple(f"obs_{column}" for column in range(observations.shape[1]))
    spec = EnvSpec(
        _space(observations), _space(actions), names, _angles(observations), _quaternions(observations)
    )
    with serial_algebra():
        return clean(flatten(logs, spec), spec)[1]


def _space(values: Array) -> Space:
    if values.shape[1] == 1 and (values % 1 == 0).all() and np.ptp(values) < min(_MOST_LEVELS, len(values)):
        return Discrete(int(np.ptp(values)) + 1, start=int(values.min()))
    return Box(-np.inf, np.inf, values.shape[1:], np.float64)


def _angles(values: Array) -> tuple[int, ...]:
    """Find the columns that span one turn, and that step from one end of it to the other."""
    span = np.ptp(np.quantile(values, [0.002, 0.998], axis=0), axis=0) / (2 * np.pi)
    wraps = np.abs(np.abs(np.diff(values, axis=0)) / (2 * np.pi) - 1) < 0.1
    return tuple(np.flatnonzero((span > 0.9) & (span <= 1.001) & wraps.any(axis=0)).tolist())


def _quaternions(values: Array) -> tuple[tuple[int, ...], ...]:
    """Find four columns in a row whose squares sum to one."""
    found, first, squares = [], 0, np.clip(values, -2, 2) ** 2
    while first + 4 <= values.shape[1]:
        own = squares[:, first : first + 4]
        unit = np.median(np.abs(own.sum(axis=1) - 1)) < 1e-3
        if unit and np.median(np.abs(own[:, 1:].sum(axis=1) - 1)) > 0:
            found.append(tuple(range(first, first + 4)))
            first += 3
        first += 1
    return tuple(found)
