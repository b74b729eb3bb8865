"""Logs that are being screened, the models fitted to them, and the ways to leave a fault out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from gymnasium.spaces import Box

from offenv.checks.faults.motion import LAGS, Motion
from offenv.checks.faults.predictions import Predictions
from offenv.checks.faults.series import bridged, covered, reading_of, readings, runs, shifted
from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec, clip_to
from offenv.core.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Subject:
    """The logs as they stand. Each way of leaving something out keeps every row's place, but the last two."""

    logs: Transitions
    spec: EnvSpec
    sim: BatchedSimulator | None  # None in `offenv inspect`

    @property
    def continuous(self) -> bool:
        return isinstance(self.spec.observation_space, Box)

    @cached_property
    def simulated(self) -> Predictions | None:
        return Predictions(self.sim, self.logs) if self.sim is not None and self.sim.can_sync else None

    @cached_property
    def motion(self) -> Motion:
        """The model that needs no simulator."""
        return Motion(self.logs, self.spec)

    @cached_property
    def motions(self) -> list[Motion]:
        """That model, then the one that knows the simulator's step, each if the logs are enough to fit it."""
        informed = [] if self.simulated is None else [Motion(self.logs, self.spec, self.simulated)]
        return [each for each in (self.motion, *informed) if each.fitted]

    def without_steps(self, rows: Array, **stand_ins: Array) -> "Subject":
        """Mark steps as not to be learnt from. A replay still runs through them, on the stand-in values."""
        if not rows.any():
            return self
        return replace(self, logs=replace(self.logs, next_known=self.logs.next_known & ~rows, **stand_ins))

    def without_readings(self, cells: Array) -> "Subject":
        """Bridge some cells of the `readings`, and leave out the steps into and out of them."""
        if not cells.any():
            return self
        (values, episode), at, faulty = readings(self.logs), reading_of(self.logs), np.any(cells, axis=1)
        if self.continuous:
            values = bridged(values, cells, episode, self.spec.difference)
        else:
            values = values[np.maximum.accumulate(np.where(faulty, 0, np.arange(len(values))))]
        rows = np.logical_or(faulty[at], faulty[at + 1])
        return self.without_steps(rows, observation=values[at], next_observation=values[at + 1])

    def without_commands(self, cells: Array) -> "Subject":
        """Bridge some cells of the commands, and leave out the steps that they may act on."""
        if not cells.any():
            return self
        logs = self.logs
        command = bridged(logs.command, cells, logs.episode)
        rows = np.any(np.hstack([cells[shifted(logs, -lag)] for lag in range(LAGS)]), axis=1)
        return self.without_steps(rows, command=command, action=clip_to(self.spec.action_space, command))

    def without_episodes(self, episodes: Array) -> "Subject":
        """Leave out the episodes of a mask."""
        return replace(self, logs=self.logs.only(~episodes[self.logs.episode])) if episodes.any() else self

    def without_stretches(self, rows: Array, *, resume: bool) -> "Subject":
        """Cut each episode off at the first of these rows. With `resume`, later pieces become episodes."""
        logs = self.logs
        starts, stops = runs(~rows, logs.episode)
        if not resume:
            starts, stops = starts[logs.time[starts] == 0], stops[logs.time[starts] == 0]
        pieces = logs.select(covered(starts, stops, len(logs)), stops - starts, logs.episode[starts])
        spoilt = np.union1d(logs.numbers[logs.episode[rows]], np.array(logs.spoilt, int))
        return replace(self, logs=replace(pieces, spoilt=tuple(spoilt.tolist())))
