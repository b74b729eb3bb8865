"""Runs one contestant in a fresh process and its own environment, and keeps what it reports."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tasks import record, task_named

from offenv.core.errors import InputError
from offenv.storage.atomic import replacing

HERE = Path(__file__).resolve().parent
_TORCH = "torch==2.13.0"
_REQUIREMENTS = {
    "d3rlpy": ["d3rlpy==2.8.1"],
    "scope-rl": ["scope-rl==0.2.1", "numpy==1.26.4", "pandas<3"],
}


@dataclass(frozen=True)
class Contestant:
    package: str
    script: str
    variant: str
    seconds: int | None = None  # to train for, if not the arena's


@dataclass(frozen=True)
class Arena:
    results: Path
    environments: Path
    cores: int
    seconds: int

    def run(self, contestant: Contestant, task: str, seed: int, *, rate_only: bool = False) -> dict[str, Any]:
        seconds = contestant.seconds or self.seconds
        kind = "rate" if rate_only else f"{seconds}s" if contestant.package in _REQUIREMENTS else "answer"
        name = f"{task}_{seed}_{contestant.package}_{contestant.variant}_{kind}_{self.cores}-cores.json"
        if not (saved := self.results / name).exists():
            print(f"Measuring {saved.stem}", file=sys.stderr)
            job = {"task": task, "seed": seed, "logs": str(self._logs(task, seed)), "rate_only": rate_only}
            found = self._launch(contestant, job | {"variant": contestant.variant, "seconds": seconds})
            about = {"task": task, "seed": seed, "package": contestant.package, "variant": contestant.variant}
            with replacing(saved) as file:
                file.write(json.dumps({"format_version": 1, **about, **found}).encode())
        return json.loads(saved.read_bytes())

    def _launch(self, contestant: Contestant, job: dict[str, Any]) -> dict[str, Any]:
        python, cores = self._python(contestant.package), sorted(os.sched_getaffinity(0))[: self.cores]
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out.json")
            variables = {
                "PYTHONPATH": str(HERE.parents[1] / "src"),
                "JAX_COMPILATION_CACHE_DIR": folder,  # empty, so that compiling counts
                **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self.cores)),
            }
            done = subprocess.run(
                [python, HERE / contestant.script, json.dumps(job | {"out": str(out), "began": time.time()})],
                cwd=folder,
                env=os.environ | variables,
                capture_output=True,
                text=True,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
            )
            if done.returncode:
                raise InputError(f"{contestant.script} failed:\n{done.stderr[-2000:]}")
            return json.loads(out.read_bytes())

    def _python(self, package: str) -> Path:
        if package not in _REQUIREMENTS:
            return Path(sys.executable)
        python, ready = self.environments / package / "bin/python", self.environments / package / "ready"
        if not ready.exists():
            print(f"Installing {package} in {ready.parent}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", ready.parent], check=True)
            for requirements in ([_TORCH], _REQUIREMENTS[package]):
                subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
            ready.touch()
        return python

    def _logs(self, task: str, seed: int) -> Path:
        if not (path := self.results / f"{task}_{seed}.npz").exists():
            with replacing(path) as file:
                np.savez(file, **record(task_named(task), seed))
        return path
