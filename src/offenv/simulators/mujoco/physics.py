"""Steps many copies of one model on threads, each with its own parameters, exactly as `mj_step` would."""

import copy
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import usable_cores
from offenv.simulators.mujoco.actuators import holding
from offenv.simulators.mujoco.fields import Fields
from offenv.simulators.mujoco.latency import DelayLine
from offenv.simulators.mujoco.library import NO_STAGE, Batch, Data, Model, batches, mujoco
from offenv.simulators.mujoco.quantities import ENCODER_OFFSET, LATENCY, LOAD_FRICTION
from offenv.simulators.mujoco.robot import Robot

_STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)
_UNSTABLE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]
# MuJoCo prints a warning, and writes a log file, only when its count is zero. We report these ourselves.
QUIET_COUNT = 1000
_INERTIAL_FIELDS = {"body_mass", "body_inertia", "body_ipos", "dof_armature"}
_ROWS_A_THREAD = 8  # fewer are done before another thread has woken
_MOST_COPIES, _MOST_BYTES = 4096, 512 * 2**20


class Pool:
    """Lends batches of one model. Making one copies the whole model, so a few are kept for the next reset."""

    def __init__(self, model: Model) -> None:
        self.model, self._idle = model, deque[tuple[Any, Batch]](maxlen=2)
        stateful = int(mujoco.mjtEnableBit.mjENBL_SLEEP) | int(mujoco.mjtEnableBit.mjENBL_IPC)
        self.persistent = bool(model.opt.enableflags & stateful or model.nplugin)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model,)

    def lend(self, borrower: object, n: int, fields: Iterable[str] = ()) -> Batch:
        """It comes back when the borrower is collected. The borrower overwrites each of the `fields`."""
        threads = max(min(usable_cores(), n // _ROWS_A_THREAD), 1)
        key, batch = (n, threads, frozenset(fields)), None
        for _ in range(len(self._idle)):
            kept = self._idle.popleft()
            if batch is None and kept[0] == key:
                batch = kept[1]
            else:
                self._idle.append(kept)
        if batch is None:
            batch = batches.Batch(self.model, n, threads, self.persistent)
        weakref.finalize(borrower, self._idle.append, (key, batch))
        return batch


class Physics:
    """A model, its free parameters, and the length of a control step."""

    def __init__(self, model: Model, substeps: int, encoders: Iterable[int]) -> None:
        """`encoders` are the places in `qpos` that are observed."""
        self.model, self.substeps, self._encoders = model, substeps, list(encoders)
        self.pool, robot = Pool(model), Robot(model)
        joints = set(np.flatnonzero(np.isin(model.jnt_qposadr, self._encoders)).tolist())
        self.actuators, self.fields = robot.actuators, Fields(robot, substeps * model.opt.timestep, joints)
        self.passes = substeps * (4 if model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4) else 1)
        held = model.narena + robot.start.nbuffer if self.pool.persistent else robot.start.nbuffer
        self.max_batch = int(np.clip(_MOST_BYTES // held, 1, _MOST_COPIES))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.substeps, self._encoders)

    @cached_property
    def scratch(self) -> tuple[Model, Data]:
        """In which copies take turns, for what only Python can do."""
        model = copy.copy(self.model)
        return model, mujoco.MjData(model)


class Coordinates(NamedTuple):
    """The true state of every copy, which is what a metric gets as `state`."""

    qpos: Array
    qvel: Array


class Copies:
    """Some copies of the model. `qpos`, `qvel` and `batch` are live: what is written to them is the state."""

    def __init__(
        self, physics: Physics, n: int, parameters: Mapping[str, Array] | None, keyframe: int = -1
    ) -> None:
        self._physics, model = physics, physics.model
        fields, self.varied = physics.fields.varied(n, parameters or {})
        latency, self._load_friction = fields.pop(LATENCY, None), fields.pop(LOAD_FRICTION, None)
        if self._load_friction is not None:
            fields |= physics.fields.limits_before_friction(fields, self._load_friction)
        self.encoder_offsets = fields.pop(ENCODER_OFFSET, np.zeros((n, model.nq)))
        self._delay = (
            None if latency is None else DelayLine(latency[:, 0], model.opt.timestep, physics.substeps)
        )
        self._dry_friction: Array = fields.get("dof_frictionloss", np.zeros((n, model.nv)))
        self._load = np.zeros((n, model.nv))
        self.at_start = np.ones(n, bool)  # not yet stepped

        self.batch = batch = physics.pool.lend(self, n, fields)
        for name, values in fields.items():
            batch.expand(name)[:] = values
        if fields.keys() & _INERTIAL_FIELDS:
            batch.set_const()
        self._has_fields = bool(fields)
        batch.reset(keyframe=keyframe, stage=NO_STAGE)
        self.qpos, self.qvel = batch.qpos, batch.qvel

    def step(
        self,
        command: Array,
        active: Array,
        *,
        stage: int = NO_STAGE,
        control: Callable[[Data, Array], None] | None = None,
        finish: Callable[[int, Model, Data], None] | None = None,
    ) -> Array:
        """Takes one control step, and says which copies MuJoCo found unstable and put back at the start.

        Args:
            command: `ctrl`, or what `control` takes.
            active: The copies to step.
            stage: How much of a forward pass brings the batch's outputs up to date afterwards.
            control: Sets a copy's inputs before each substep.
            finish: Reads a copy's row, model and data as the last `mj_step` leaves them.
        """
        batch, substeps, rows = self.batch, self._physics.substeps, np.flatnonzero(active)
        batch.warning[:, _UNSTABLE, 1] = QUIET_COUNT
        commands = self._arriving(command, active, is_ctrl=control is None)
        self.at_start &= ~active
        one_by_one = self._delay or control or finish or self._load_friction is not None
        failed = np.zeros(len(active), bool)
        forces = None if self._load_friction is None else batch.qfrc_actuator
        for substep in range(substeps if one_by_one else 1):
            last = not one_by_one or substep == substeps - 1
            if self._load_friction is not None:
                batch.expand("dof_frictionloss")[:] = self._dry_friction + self._load_friction * self._load
            if control is None:
                batch.ctrl[rows] = commands[rows, substep]
            else:
                for row, data in self.each(rows, write=True):
                    control(data, commands[row, substep].copy())
            if last and finish is not None:
                failed |= self._step_in_python(rows, finish)
                continue
            failed |= self._call(batch.step, active, 1 if one_by_one else substeps)
            if forces is not None:
                self._load[rows] = np.abs(forces[rows])
        failed |= (batch.warning[:, _UNSTABLE, 1] != QUIET_COUNT).any(axis=1)
        if stage != NO_STAGE:
            failed |= self._call(batch.forward, active, stage)
        return failed

    def coordinates(self) -> Coordinates:
        return Coordinates(self.qpos.copy(), self.qvel.copy())

    def each(self, rows: Array, *, write: bool, forward: bool = True) -> Iterator[tuple[int, Data]]:
        """Each copy in turn as an `MjData`, with derived data up to date; `write` keeps changes to it."""
        (model, data), batch = self._physics.scratch, self.batch
        try:
            for row in rows.tolist():
                for _, field, values in self._own_fields:
                    field[:] = values[row]
                batch.get_data(row, data)
                if forward:
                    mujoco.mj_forward(model, data)
                yield row, data
                if write:
                    mujoco.mj_getState(model, data, batch.state[row], _STATE)
        finally:
            for name, field, _ in self._own_fields:
                field[:] = getattr(self._physics.model, name)[: len(field)]

    @cached_property
    def _own_fields(self) -> list[tuple[str, Array, Array]]:
        """Each field that differs by copy: its name, its place in the scratch model, and its values."""
        names = sorted(batches.MODEL_FIELDS) if self._has_fields else []
        expanded = {name: values for name in names if (values := self.batch.expanded(name)) is not None}
        model = self._physics.scratch[0]
        return [(name, getattr(model, name)[: each.shape[1]], each) for name, each in expanded.items()]

    def _arriving(self, command: Array, active: Array, *, is_ctrl: bool) -> Array:
        physics = self._physics
        if self._delay is None:
            return np.broadcast_to(command[:, None], (len(command), physics.substeps, *command.shape[1:]))
        before = command
        if is_ctrl and self.at_start.any():
            before = holding(physics.actuators, physics.model, self.qpos, self.batch.ctrl)
        return self._delay.send(command, active, self.at_start, before)

    def _step_in_python(self, rows: Array, finish: Callable[[int, Model, Data], None]) -> Array:
        model, unstable = self._physics.scratch[0], np.zeros(len(self.qpos), bool)
        for row, data in self.each(rows, write=True, forward=False):
            data.warning.number[_UNSTABLE] = QUIET_COUNT
            mujoco.mj_step(model, data)
            unstable[row] = (data.warning.number[_UNSTABLE] != QUIET_COUNT).any()
            self._load[row] = np.abs(data.qfrc_actuator)
            finish(row, model, data)
        return unstable

    def _call(self, method: Callable[..., None], active: Array, argument: int) -> Array:
        """An error of MuJoCo's is the model's fault, unless far-fetched parameters may have caused it."""
        failed = np.zeros(len(active), bool)
        try:
            method(active, argument)
        except batches.SimulationError as error:
            if not self.varied[error.ids].all():
                raise
            failed[error.ids] = True
        return failed
