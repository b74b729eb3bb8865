"""Keeps the course of the episodes with the lowest returns, for a report to draw."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array

_KEPT, _SNAPSHOTS = 3, 50
_MOST_CELLS = 4_000_000  # of a batch's snapshots; beyond this, only its first episodes are followed


class Trajectory(NamedTuple):
    episode: int  # its number among the rollouts
    value: float  # its return
    times: Array
    observations: Array  # at those times, and the last is where it ended


class TrajectoryRecorder:
    """Takes snapshots of one batch of episodes."""

    def __init__(self, first: Array, steps: int) -> None:
        self._followed = max(_MOST_CELLS // (_SNAPSHOTS * first[0].size), _KEPT)
        self._every = -(-steps // _SNAPSHOTS)
        self._snapshots, self._last = [first[: self._followed].copy()], first[: self._followed].copy()
        self._lengths = np.zeros(len(self._last), int)

    def record(self, time: int, alive: Array, reached: Array, terminated: Array, final: bool) -> None:
        alive, reached = alive[: self._followed], reached[: self._followed]
        if (time + 1) % self._every == 0:
            self._snapshots.append(reached.copy())
        if (ending := alive if final else alive & terminated[: self._followed]).any():
            self._last[ending], self._lengths[ending] = reached[ending], time + 1

    def worst(self, returns: Array, first_episode: int) -> list[Trajectory]:
        found = []
        for row in np.argsort(returns[: self._followed], kind="stable")[:_KEPT].tolist():
            times = np.arange(0, int(self._lengths[row]), self._every)
            seen = [*(each[row] for each in self._snapshots[: len(times)]), self._last[row]]
            times = np.append(times, self._lengths[row])
            found.append(Trajectory(first_episode + row, float(returns[row]), times, np.array(seen)))
        return found


def lowest(trajectories: Iterable[Trajectory]) -> tuple[Trajectory, ...]:
    return tuple(sorted(trajectories, key=lambda each: each.value)[:_KEPT])
