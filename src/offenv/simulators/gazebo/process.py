"""Starts Gazebo where it can reach no network, and talks to it over pipes."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

from offenv.core.errors import InputError

_ADVICE = (
    "Gazebo needs Linux with user namespaces, and python= must be a Python that can import gz.sim. "
    "docs/gazebo.md says how to install one."
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class GazeboProcess:
    def __init__(
        self, python: str, model: Path, joints: Sequence[str], substep: float, substeps: int, gravity: float
    ) -> None:
        # Gazebo's discovery binds every interface and multicasts, so it gets a network of its own.
        for program in ("unshare", python):
            if shutil.which(program) is None:
                raise InputError(f"Cannot start Gazebo: there is no program {program!r}. {_ADVICE}")
        folder = Path(tempfile.mkdtemp(prefix="offenv-gazebo-"))
        self._log, world = folder / "log", folder / "world.sdf"
        ElementTree(_world(model, substep, gravity)).write(world, encoding="utf-8")
        worker = [python, "-I", Path(__file__).with_name("worker.py"), world, str(substeps), *joints]
        private = {"GZ_IP": "127.0.0.1", "GZ_PARTITION": folder.name, "HOME": str(folder)}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                ["unshare", "--user", "--map-root-user", "--net", *worker],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | private,
                text=True,
            )
        self.close = weakref.finalize(self, _end, self._process, folder)

    def step(self, order: dict[str, Any]) -> list[float]:
        assert self._process.stdin is not None and self._process.stdout is not None
        if not self.close.alive:
            raise InputError("This GazeboSimulator has been closed. Make a new one.")
        with suppress(BrokenPipeError):  # then the reply is empty, and the log says why
            print(json.dumps(order), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline() or "{}")
        if "state" in reply:
            return reply["state"]
        said = " ".join(_COLOURS.sub("", self._log.read_text(errors="replace")).strip().splitlines()[-2:])
        self.close()
        problem, advice = (
            (reply["error"], "Check the model and joints.") if reply else ("Gazebo stopped", _ADVICE)
        )
        raise InputError(f"{problem}. {advice}" + (f" Its last output: {said}" if said else ""))


def _world(model: Path, substep: float, gravity: float) -> Element:
    root = Element("sdf", version="1.9")
    world = SubElement(root, "world", name="offenv")
    physics = SubElement(world, "physics", name="lock-step", type="ignored")
    SubElement(physics, "max_step_size").text = repr(substep)
    SubElement(physics, "real_time_factor").text = "0"  # as fast as it can
    SubElement(world, "gravity").text = f"0 0 {-gravity!r}"
    SubElement(world, "plugin", filename="gz-sim-physics-system", name="gz::sim::systems::Physics")
    robot = SubElement(world, "include")
    SubElement(robot, "uri").text = str(model.resolve())
    SubElement(robot, "name").text = "robot"
    return root


def _end(process: subprocess.Popen[str], folder: Path) -> None:
    process.kill()
    with suppress(BrokenPipeError):
        process.communicate()
    shutil.rmtree(folder, ignore_errors=True)
