"""The examples that these tests share."""

import sys
from importlib import import_module
from pathlib import Path

import mujoco
import pytest

FOLDER = Path(__file__).parents[2] / "examples" / "training_simulators"


def example(name):
    sys.path.append(str(FOLDER))
    try:
        return import_module(name)
    finally:
        sys.path.remove(str(FOLDER))


def require_rendering():
    try:
        mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8).close()
    except Exception as error:
        pytest.skip(f"no offscreen rendering; install Mesa's EGL, or set MUJOCO_GL: {error}")
