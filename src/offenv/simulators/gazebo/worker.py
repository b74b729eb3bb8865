"""Runs in Gazebo's own Python, which need not have offenv or NumPy: one JSON line in, one out.

worker.py WORLD SUBSTEPS JOINT...
"""

import fcntl
import json
import os
import socket
import struct
import sys
from importlib import import_module
from typing import Any

_SET_INTERFACE_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41
_NOT_LOADED = "Gazebo did not load the model"


class Scene:
    def __init__(self, world: str, substeps: int, names: list[str]) -> None:
        self._gz: Any = import_module("gz.sim")
        self._substeps, self._names = substeps, names
        self._joints: list[Any] = []
        self._others: list[Any] = []
        self._order: dict[str, Any] = {"efforts": [0.0] * len(names)}
        self._problem: str | None = None
        self._state: list[float] = []
        self._left = 0
        self._fixture = self._gz.TestFixture(world)
        self._fixture.on_pre_update(self._before)
        self._fixture.on_post_update(self._after)
        self._fixture.finalize()

    def step(self, order: dict[str, Any]) -> dict[str, Any]:
        """`order` has the efforts, and may have a state to step from and say that it begins an episode."""
        self._order, self._left = order, self._substeps
        self._fixture.server().run(True, self._substeps, False)
        if self._left:
            return {"error": _NOT_LOADED}
        return {"error": self._problem} if self._problem else {"state": self._state}

    def _find_joints(self, ecm: Any) -> None:
        model = self._gz.Model(self._gz.World(self._gz.world_entity(ecm)).model_by_name(ecm, "robot"))
        if not model.valid(ecm):
            self._problem = _NOT_LOADED
            return
        joints = {joint.name(ecm): joint for joint in map(self._gz.Joint, model.joints(ecm))}
        if missing := [name for name in self._names if name not in joints]:
            self._problem = f"The model has no joint {missing[0]!r}; it has {', '.join(joints) or 'none'}"
            return
        for joint in joints.values():
            joint.enable_position_check(ecm, True)
            joint.enable_velocity_check(ecm, True)
        self._joints = [joints.pop(name) for name in self._names]
        self._others = list(joints.values())

    def _before(self, info: Any, ecm: Any) -> None:
        if not self._joints:
            self._find_joints(ecm)
        if self._order.pop("begins", False):
            for joint in self._others:
                if axes := len(joint.position(ecm) or ()):
                    joint.reset_position(ecm, [0.0] * axes)
                    joint.reset_velocity(ecm, [0.0] * axes)
        if state := self._order.pop("state", None):
            for joint, position, speed in zip(self._joints, state, state[len(self._joints) :], strict=False):
                joint.reset_position(ecm, [position])
                joint.reset_velocity(ecm, [speed])
        # Gazebo forgets a force after every physics step.
        for joint, effort in zip(self._joints, self._order["efforts"], strict=False):
            joint.set_force(ecm, [effort])

    def _after(self, info: Any, ecm: Any) -> None:
        self._left -= 1
        if self._left == 0:
            readings = [j.position(ecm) for j in self._joints] + [j.velocity(ecm) for j in self._joints]
            for name, reading in zip(self._names, readings, strict=False):
                if len(reading or ()) != 1:
                    self._problem = f"The joint {name!r} does not move along exactly one axis"
                    return
            self._state = [reading[0] for reading in readings]


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Gazebo prints from C++
    # A new network namespace begins with even its loopback down.
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP_AND_RUNNING))
    scene = Scene(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
    for line in sys.stdin:
        print(json.dumps(scene.step(json.loads(line))), file=replies)
    os._exit(0)  # Gazebo's own shutdown would wait for its discovery threads


if __name__ == "__main__":
    main()
