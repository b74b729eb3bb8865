"""From the policy's actions to `ctrl`."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.words import suggestion
from offenv.simulators.mujoco.actuators import holding
from offenv.simulators.mujoco.options import one_each
from offenv.simulators.mujoco.physics import Physics


class Actions:
    """A `control` function is given the scaled action in place of `ctrl`."""

    def __init__(
        self, physics: Physics, scale: Any, offset: Any, space: Box | None, *, has_control: bool
    ) -> None:
        model = physics.model
        if not model.nu and not (has_control and space is not None):
            raise InputError("The model has no actuators. Add some, or give control= and action_space=.")
        self._scaled = scale is not None or offset is not None
        if space is not None and not self._scaled:
            self.space = space
            return
        width = model.nu if space is None or not has_control else space.shape[0]
        if isinstance(offset, str):
            offset = _of_keyframe(physics, offset)
        self._scale = one_each("action_scale", 1 if scale is None else scale, width)
        self._offset = one_each("action_offset", 0 if offset is None else offset, width)
        if not self._scale.all():
            raise InputError(f"action_scale is {scale!r}. Give numbers other than zero.")
        if space is None:
            limits = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-np.inf], [np.inf]])
            low, high = np.sort((limits - self._offset) / self._scale, axis=0)
            space = Box(low, high, dtype=np.float64)
        self.space = space

    def command(self, action: Array) -> Array:
        return self._offset + self._scale * action if self._scaled else action


def _of_keyframe(physics: Physics, name: str) -> Array:
    model = physics.model
    names = [model.key(index).name for index in range(model.nkey)]
    if name not in names:
        advice = suggestion(name, names) if any(names) else "Give numbers."
        raise InputError(f"action_offset is {name!r}, but the model has no such keyframe. {advice}")
    key = model.key(name)
    return holding(physics.actuators, model, key.qpos[None], key.ctrl[None])[0]
