import os
import sys
from ctypes.util import find_library

# The tests run in parallel processes, where threaded linear algebra only contends with itself.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# MuJoCo chooses its OpenGL backend when it is imported, and its default needs a display.
if sys.platform == "linux" and find_library("EGL"):
    os.environ.setdefault("MUJOCO_GL", "egl")
