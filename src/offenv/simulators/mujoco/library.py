"""MuJoCo's bindings. Its compiled parts have no type stubs, so its types are only named here."""

from typing import Any, TypeAlias

from offenv.core.errors import import_extra

mujoco: Any = import_extra("mujoco", "mujoco", "A MuJoCo simulator")
batches: Any = import_extra("mujoco.batch", "mujoco", "A MuJoCo simulator (MuJoCo 3.17 or later)")

Model: TypeAlias = Any  # mujoco.MjModel
Data: TypeAlias = Any  # mujoco.MjData
Spec: TypeAlias = Any  # mujoco.MjSpec
Batch: TypeAlias = Any  # mujoco.batch.Batch

NO_STAGE, POSITION_STAGE, VELOCITY_STAGE = (
    int(getattr(mujoco.mjtStage, f"mjSTAGE_{name}")) for name in ("NONE", "POS", "VEL")
)
FREE, SLIDE, HINGE = (int(getattr(mujoco.mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "SLIDE", "HINGE"))
