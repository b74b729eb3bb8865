"""Offscreen rendering of a MuJoCo model's cameras."""

import atexit
import copy
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, import_extra, one_line
from offenv.core.words import suggestion
from offenv.simulators.members import is_integer

_LONGEST_SIDE = 4096


class MujocoCameras:
    """Renders the chosen cameras. OpenGL is not touched until the first image."""

    def __init__(self, model: Any, sizes: Mapping[str, tuple[int, int]]) -> None:
        """`sizes` has the `(height, width)` of each camera, by its name in the model."""
        self._sizes = _checked_sizes(model, sizes)
        # The offscreen buffer's size is a field of the model, which is not ours to change.
        self._model = copy.copy(model)
        buffer = self._model.vis.global_
        buffer.offheight, buffer.offwidth = map(max, zip(*self._sizes.values(), strict=True))
        self._renderers: dict[tuple[int, int], Any] = {}

    def render(self, n: int, pose: Callable[[Any, int], None]) -> dict[str, Array]:
        """`pose(data, row)` writes that row's whole state into an `MjData`."""
        mujoco, model = import_extra("mujoco", "mujoco", "Rendering"), self._model
        data = mujoco.MjData(model)
        images = {name: np.empty((n, *size, 3), np.uint8) for name, size in self._sizes.items()}
        for row in range(n):
            pose(data, row)
            mujoco.mj_fwdKinematics(model, data)
            for name, size in self._sizes.items():
                renderer = self._renderer(mujoco, size)
                renderer.update_scene(data, name)
                renderer.render(out=images[name][row])
        return images

    def _renderer(self, mujoco: Any, size: tuple[int, int]) -> Any:
        if size not in self._renderers:
            try:
                self._renderers[size] = renderer = mujoco.Renderer(self._model, *size)
            except Exception as error:  # each OpenGL backend fails in its own way
                raise InputError(
                    f"MuJoCo cannot render here ({one_line(error)}). With no display, install Mesa's EGL or "
                    "OSMesa, and set MUJOCO_GL=egl or MUJOCO_GL=osmesa before Python starts."
                ) from error
            atexit.register(_close, weakref.ref(renderer))
        return self._renderers[size]

    def __getstate__(self) -> dict[str, Any]:
        """An OpenGL context cannot leave its process."""
        return vars(self) | {"_renderers": {}}


def _close(reference: Callable[[], Any]) -> None:
    """A renderer that outlives OpenGL's modules prints a traceback as Python exits."""
    if (renderer := reference()) is not None:
        renderer.close()


def _checked_sizes(model: Any, sizes: Any) -> dict[str, tuple[int, int]]:
    def is_size(size: Any) -> bool:
        is_pair = isinstance(size, tuple | list) and len(size) == 2
        return is_pair and all(is_integer(side) and 1 <= side <= _LONGEST_SIDE for side in size)

    if not (isinstance(sizes, Mapping) and sizes and all(map(is_size, sizes.values()))):
        raise InputError(
            f"cameras is {sizes!r}. Give each camera's height and width, up to {_LONGEST_SIDE:,}, as in "
            '{"top": (96, 128)}.'
        )
    known = [name for index in range(model.ncam) if (name := model.camera(index).name)]
    for name in sizes:
        if name not in known:
            advice = suggestion(str(name), known) if known else 'Add a <camera name="..."/> to it.'
            raise InputError(f"The model has no camera {name!r}. {advice}")
    return {name: (int(height), int(width)) for name, (height, width) in sizes.items()}
