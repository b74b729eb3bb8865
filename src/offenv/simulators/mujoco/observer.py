"""Reads the observation from many copies at once, and moves their state to match another."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.words import suggestion
from offenv.simulators.mujoco.feet import Feet, kinematic_copy
from offenv.simulators.mujoco.floating import Kind, Reading, place
from offenv.simulators.mujoco.library import HINGE, NO_STAGE, SLIDE, Batch, Data, Model
from offenv.simulators.mujoco.options import one_each
from offenv.simulators.mujoco.physics import Copies, Pool
from offenv.simulators.mujoco.robot import Robot
from offenv.simulators.mujoco.signals import COMMANDS, Signal


class Observer:
    """A reading is an observation before noise, clipping and differencing."""

    def __init__(self, model: Model, signals: list[Signal], function: Callable[[Data], Array] | None) -> None:
        """`function` gives the first signal, if that has no other source."""
        self._model, self._function = model, function
        self.calls_function = function is not None
        ends = np.cumsum([len(signal.columns) for signal in signals]).tolist()
        self._parts = [
            (each, slice(end - len(each.columns), end)) for each, end in zip(signals, ends, strict=True)
        ]
        self.width = ends[-1]
        self.names = [name for signal in signals for name in signal.columns]
        self.commands = next((part for each, part in self._parts if each.name == COMMANDS), slice(0))
        self._cutoffs = np.concatenate([np.full(len(each.columns), each.cutoff) for each in signals])

        coordinates = np.concatenate(
            [
                np.full(len(each.columns), -1) if each.coordinates is None else each.coordinates
                for each in signals
            ]
        )
        self._position_columns = np.flatnonzero((coordinates >= 0) & (coordinates < model.nq))
        self._speed_columns = np.flatnonzero(coordinates >= model.nq)
        self.positions = coordinates[self._position_columns]
        self._speeds = coordinates[self._speed_columns] - model.nq
        of_joints = np.isin(model.jnt_type[model.dof_jntid[self._speeds]], (HINGE, SLIDE))
        # The columns that are speeds of hinges or slides, and those joints' places in `qpos`.
        self.joint_speeds = self._speed_columns[of_joints]
        self.their_positions = model.jnt_qposadr[model.dof_jntid[self._speeds[of_joints]]]

        self._sensors = [(each.sensor, part) for each, part in self._parts if each.sensor is not None]
        self.stage = max((int(model.sensor_needstage[each]) for each, _ in self._sensors), default=NO_STAGE)
        self._floating: dict[int, list[tuple[Reading, slice]]] = {}
        for signal, part in self._parts:
            if signal.floating is not None:
                self._floating.setdefault(signal.floating[0], []).append((signal.floating[1], part))
        self.can_place = bool((coordinates >= 0).any() or self._floating)
        self._feet: list[Feet] = []
        self._probes: Pool | None = None

    def keep_standing(self, robot: Robot, joint: int) -> None:
        """Has `place` work out that free joint's height and velocity from the feet, where they are hidden."""
        seen = {reading.kind for reading, _ in self._floating.get(joint, ())}
        feet = Feet(
            robot,
            joint,
            sets_height=not seen & {Kind.HEIGHT, Kind.POSITION},
            sets_velocity=not seen & {Kind.LOCAL_VELOCITY, Kind.WORLD_VELOCITY},
        )
        if feet.needed:
            self._feet.append(feet)
            self._probes = self._probes or Pool(kinematic_copy(self._model))

    def lend_probe(self, borrower: object, n: int) -> Batch | None:
        """A batch in which `place` tries poses out."""
        return None if self._probes is None else self._probes.lend(borrower, n)

    def noise_levels(self, noise: Any) -> Array:
        """Standard deviations by column, from one number, one a column, or a mapping by signal or column."""
        if not isinstance(noise, Mapping):
            levels = one_each("noise", 0 if noise is None else noise, self.width)
            levels[self.commands] = 0
        else:
            levels = np.zeros(self.width)
            parts = {name: slice(at, at + 1) for at, name in enumerate(self.names)}
            parts |= {signal.name: part for signal, part in self._parts if signal.name}
            for name, level in noise.items():
                if name not in parts:
                    raise InputError(
                        f"noise has {name!r}, which is not observed. {suggestion(str(name), [*parts])}"
                    )
                levels[parts[name]] = one_each(f"The noise of {name}", level, len(levels[parts[name]]))
        if (levels < 0).any():
            raise InputError(f"noise is {noise!r}. Give standard deviations, which are zero or more.")
        return levels

    def read(self, copies: Copies, active: Array) -> Array:
        """The commands are left as zeros. The batch's outputs must be up to date as far as `stage`."""
        reading = np.zeros((len(active), self.width))
        if self._function is not None:
            for row, data in copies.each(np.flatnonzero(active), write=False):
                reading[row, self._parts[0][1]] = np.ravel(self._function(data))
        reading[:, self._position_columns] = (copies.qpos + copies.encoder_offsets)[:, self.positions]
        reading[:, self._speed_columns] = copies.qvel[:, self._speeds]
        for sensor, part in self._sensors:
            first = self._model.sensor_adr[sensor]
            reading[:, part] = copies.batch.sensordata[:, first : first + part.stop - part.start]
        for joint, readings in self._floating.items():
            pose, motion = self._of_joint(joint, copies.qpos, copies.qvel)
            for each, part in readings:
                reading[:, part] = each.read(pose, motion)
        return reading

    def clipped(self, reading: Array) -> Array:
        return np.clip(reading, -self._cutoffs, self._cutoffs)

    def place(self, copies: Copies, probe: Batch | None, rows: Array, reading: Array) -> None:
        """Gives those copies that reading, as far as it is made of coordinates and of floating bodies."""
        qpos, qvel = copies.qpos[rows], copies.qvel[rows]
        stances = [feet.stance(probe, qpos, qvel) for feet in self._feet]
        offsets = copies.encoder_offsets[rows][:, self.positions]
        qpos[:, self.positions] = reading[:, self._position_columns] - offsets
        qvel[:, self._speeds] = reading[:, self._speed_columns]
        for joint, readings in self._floating.items():
            place(*self._of_joint(joint, qpos, qvel), [(each, reading[:, part]) for each, part in readings])
        for feet, before in zip(self._feet, stances, strict=True):
            feet.restore(before, probe, qpos, qvel, at_start=copies.at_start[rows])
        copies.qpos[rows], copies.qvel[rows] = qpos, qvel

    def _of_joint(self, joint: int, qpos: Array, qvel: Array) -> tuple[Array, Array]:
        position, dof = self._model.jnt_qposadr[joint], self._model.jnt_dofadr[joint]
        return qpos[:, position : position + 7], qvel[:, dof : dof + 6]
