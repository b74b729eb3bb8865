"""The state of `MujocoSimulator`: copies of the model, with their commands and what their sensors read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.simulators.mujoco.actions import Actions
from offenv.simulators.mujoco.commands import Commands
from offenv.simulators.mujoco.latency import SPEED_LAG, LaggingSpeeds
from offenv.simulators.mujoco.library import NO_STAGE, Data
from offenv.simulators.mujoco.observer import Observer
from offenv.simulators.mujoco.physics import Coordinates, Copies, Physics


@dataclass(frozen=True)
class Setup:
    physics: Physics
    observer: Observer
    actions: Actions
    commands: Commands
    noise: Array
    differenced_speeds: bool
    control: Callable[[Data, Array], None] | None
    reset: Callable[[Data, np.random.Generator], None] | None
    sync: Callable[[Data, Array], None] | None

    def start(self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None) -> "Episodes":
        return Episodes(self, n, rng, parameters)

    def posed(self, observation: Array) -> "Episodes":
        """Copies at these observations. What those leave open is as at one fixed start, the same for all."""

        def same_start(data: Data, rng: np.random.Generator) -> None:
            if self.reset is not None:
                self.reset(data, np.random.default_rng(0))

        exact = replace(self, reset=same_start, noise=np.zeros_like(self.noise))
        episodes = exact.start(len(observation), np.random.default_rng(0), None)
        episodes.sync(observation)
        return episodes


class Episodes:
    def __init__(
        self, setup: Setup, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None
    ) -> None:
        self._setup, observer, every = setup, setup.observer, np.ones(n, bool)
        parameters = dict(parameters or {})
        lag = np.full(n, parameters.pop(SPEED_LAG, 0.0)) / (
            setup.physics.substeps * setup.physics.model.opt.timestep
        )
        if not (np.isfinite(lag) & (lag >= 0)).all():
            raise InputError(f"The parameter {SPEED_LAG} must be a finite number, 0 or more.")
        self._copies = copies = Copies(setup.physics, n, parameters, 0 if setup.physics.model.nkey else -1)
        self._probe = observer.lend_probe(self, n)
        if setup.reset is not None:
            for _, data in copies.each(np.arange(n), write=True):
                setup.reset(data, rng)
        if observer.stage != NO_STAGE:
            copies.batch.bind("sensordata")
            copies.batch.forward(stage=observer.stage)
        self._reading = observer.read(copies, every)
        self._reading[:, observer.commands] = setup.commands.draw(n, rng)
        self.observation = self._measured(self._reading, rng)
        self._lagging = LaggingSpeeds(lag, self._reading[:, observer.joint_speeds]) if lag.any() else None

    def step(self, action: Array, rng: np.random.Generator, active: Array) -> None:
        setup, observer, copies = self._setup, self._setup.observer, self._copies
        before = copies.qpos[:, observer.their_positions]
        unstable = copies.step(
            setup.actions.command(action), active, stage=observer.stage, control=setup.control
        )
        reading = observer.read(copies, active)
        reading[:, observer.commands] = self._reading[:, observer.commands]
        sensed = reading.copy()
        if setup.differenced_speeds:
            dt = setup.physics.substeps * setup.physics.model.opt.timestep
            sensed[:, observer.joint_speeds] = (copies.qpos[:, observer.their_positions] - before) / dt
        if self._lagging is not None:
            sensed[:, observer.joint_speeds] = self._lagging.report(sensed[:, observer.joint_speeds], active)
        sensed[unstable] = np.nan
        self._reading[active] = reading[active]
        self.observation = np.where(active[:, None], self._measured(sensed, rng), self.observation)

    def sync(self, observation: Array) -> None:
        """Moves each reading by the observation minus our own, so that noise and lag are not put into it."""
        setup, observer, copies = self._setup, self._setup.observer, self._copies
        differs = observation != self.observation
        moved = np.where(
            np.isnan(self.observation), observation, observation + (self._reading - self.observation)
        )
        moved = np.where(differs, moved, self._reading)
        if self._lagging is not None:
            self._lagging.shift((moved - self._reading)[:, observer.joint_speeds])
        self._reading = moved
        self.observation = observation
        differs[:, observer.commands] = False
        changed = differs.any(axis=1)
        if setup.sync is not None:
            physical = np.delete(self._reading, observer.commands, axis=1)
            for row, data in copies.each(np.arange(len(changed)), write=True):
                setup.sync(data, physical[row])
        elif changed.any():
            observer.place(copies, self._probe, np.flatnonzero(changed), self._reading[changed])

    def coordinates(self) -> Coordinates:
        return self._copies.coordinates()

    def write_to(self, data: Data, row: int) -> None:
        self._copies.batch.get_data(row, data)

    def _measured(self, sensed: Array, rng: np.random.Generator) -> Array:
        observation, noise = self._setup.observer.clipped(sensed), self._setup.noise
        return observation + noise * rng.standard_normal(sensed.shape) if noise.any() else observation
