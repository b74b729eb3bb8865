import os
import sys
from ctypes.util import find_library
from importlib import import_module

import pytest

# The tests run in parallel processes, where threaded linear algebra only contends with itself.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# MuJoCo chooses its OpenGL backend when it is imported, and its default needs a display.
if sys.platform == "linux" and find_library("EGL"):
    os.environ.setdefault("MUJOCO_GL", "egl")


@pytest.fixture
def importer(monkeypatch):
    """Import a folder's scripts. Other examples, and files that other tests wrote, use the same names."""
    before = {}

    def from_folder(folder):
        monkeypatch.syspath_prepend(folder)
        for script in folder.glob("*.py"):
            before.setdefault(script.stem, sys.modules.pop(script.stem, None))
        return import_module

    yield from_folder
    for name, module in before.items():
        sys.modules.pop(name, None)
        if module is not None:
            sys.modules[name] = module


@pytest.fixture(autouse=True)
def forget_written_modules(request):
    """Unload what a test imported from its own folder, so that no later test finds it under that name."""
    folder = str(request.getfixturevalue("tmp_path")) if "tmp_path" in request.fixturenames else None
    yield
    if folder is not None:
        sys.path[:] = [each for each in sys.path if not each.startswith(folder)]
        for name, module in list(sys.modules.items()):
            if (getattr(getattr(module, "__spec__", None), "origin", None) or "").startswith(folder):
                del sys.modules[name]
