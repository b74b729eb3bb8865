"""Steps many states of one MuJoCo model, on several threads. Imported only once such a model exists."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mujoco as _mujoco
import numpy as np
from mujoco import rollout

from offenv.core.arrays import Array
from offenv.core.cores import usable_cores

mujoco: Any = _mujoco  # its compiled functions have no type stubs

_STATE = mujoco.mjtState
WHOLE, _EVOLVING, _INPUTS = map(
    int, (_STATE.mjSTATE_INTEGRATION, _STATE.mjSTATE_FULLPHYSICS, _STATE.mjSTATE_USER)
)
_CTRL = int(_STATE.mjSTATE_CTRL)
UNSTABLE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]
_ROWS_A_THREAD = 8  # fewer are done before another thread has woken


class Physics:
    """A state is a row in the order of `mj_getState`: the time, `qpos`, `qvel`, then the rest."""

    def __init__(self, model: Any, substeps: int) -> None:
        self.model, self._substeps = model, substeps
        self.qpos, self.qvel = slice(1, 1 + model.nq), slice(1 + model.nq, 1 + model.nq + model.nv)
        self._evolving, self._inputs, self._warm_start, self._ctrl = map(
            self._columns, (_EVOLVING, _INPUTS, int(_STATE.mjSTATE_WARMSTART), _CTRL)
        )
        self._other_inputs = self._columns(_INPUTS & ~_CTRL)
        self._datas = [mujoco.MjData(model)]
        self.at_rest = np.empty(mujoco.mj_stateSize(model, WHOLE))
        mujoco.mj_getState(model, self._datas[0], self.at_rest, WHOLE)

    def advance(self, states: Array, ctrl: Array) -> tuple[Array, Array]:
        """The next states, and which of them MuJoCo found unstable and put back at the start."""
        before = self._commanded(states, ctrl)
        # `rollout` takes the inputs anew at each substep, and puts the others at rest, but for userdata.
        plain = (before[:, self._other_inputs] == self.at_rest[self._other_inputs]).all()
        inputs, columns = (
            (_CTRL, self._ctrl) if plain and not self.model.nuserdata else (_INPUTS, self._inputs)
        )
        trajectory: Any = rollout.rollout(
            self.model,
            self._datas_for(len(states)),
            before[:, self._evolving],
            before[:, None, columns],
            control_spec=inputs,
            nstep=self._substeps,
            initial_warmstart=before[:, self._warm_start],
        )[0]
        after, step = before.copy(), self.model.opt.timestep
        after[:, self._evolving] = trajectory[:, -1]
        # `rollout` does not return the solver's warm start, which is the last acceleration.
        earlier = trajectory[:, -2] if self._substeps > 1 else before
        after[:, self._warm_start] = (after[:, self.qvel] - earlier[:, self.qvel]) / step
        # Nor does it return warnings. After one it stands still or restarts, which shows on the clock,
        # unless the clock would read one substep anyway.
        off_time = np.abs(after[:, 0] - before[:, 0] - self._substeps * step) > step / 2
        doubtful, unstable = off_time | (after[:, 0] < 1.5 * step), np.zeros(len(states), bool)
        for row in np.flatnonzero(doubtful):
            after[row] = before[row]
            self._datas[0].warning.number[:] = 0
            self._one_by_one(self._datas[0], after[row : row + 1], self._substeps)
            unstable[row] = self._datas[0].warning.number[UNSTABLE].any()
        return after, unstable

    def advance_bodies(self, states: Array, ctrl: Array) -> tuple[Array, Array]:
        """The next states, and `xpos` as `mj_step` leaves it: a little behind, and lost to `rollout`."""
        after = self._commanded(states, ctrl)
        datas = self._datas_for(len(after))
        with ThreadPoolExecutor(len(datas)) as threads:
            shares = (threads.map if len(datas) > 1 else map)(
                self._one_by_one, datas, np.array_split(after, len(datas)), [self._substeps] * len(datas)
            )
            return after, np.concatenate(list(shares))

    def bodies(self, states: Array) -> Array:
        """`xpos`, `(rows, bodies, 3)`."""
        data = self._datas[0]
        qpos, xpos, found = data.qpos, data.xpos, np.empty((len(states), *data.xpos.shape))
        for row, position in enumerate(states[:, self.qpos]):
            qpos[:] = position
            mujoco.mj_kinematics(self.model, data)
            found[row] = xpos
        return found

    def _one_by_one(self, data: Any, states: Array, substeps: int) -> Array:
        """Steps them in place, and gives `xpos`."""
        model, xpos, found = self.model, data.xpos, np.empty((len(states), *data.xpos.shape))
        for row, state in enumerate(states):
            mujoco.mj_setState(model, data, state, WHOLE)
            mujoco.mj_step(model, data, substeps)
            mujoco.mj_getState(model, data, state, WHOLE)
            found[row] = xpos
        return found

    def _commanded(self, states: Array, ctrl: Array) -> Array:
        states = states.copy()
        states[:, self._ctrl] = ctrl
        return states

    def _datas_for(self, rows: int) -> list[Any]:
        threads = max(min(usable_cores(), rows // _ROWS_A_THREAD), 1)
        self._datas += [mujoco.MjData(self.model) for _ in range(threads - len(self._datas))]
        return self._datas[:threads]

    def _columns(self, parts: int) -> Array:
        bits = [1 << bit for bit in range(WHOLE.bit_length()) if WHOLE >> bit & 1]
        sizes = [mujoco.mj_stateSize(self.model, bit) for bit in bits]
        return np.flatnonzero(np.repeat([bool(bit & parts) for bit in bits], sizes))
