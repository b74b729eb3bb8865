"""The systems on which intervals are counted, and the count."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from offenv.bench.cells import Measured
from offenv.bench.gaps import GAP_TASKS, slider_task
from offenv.bench.machines import Slider
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.summary import root_mean_square
from offenv.bench.task import Task


class SealedSlider(Slider):
    """It cannot be synced, so `auto` is `beta-dice`."""

    sync: ClassVar = None  # pyright: ignore[reportIncompatibleMethodOverride, reportAssignmentType]


def _no_sync() -> Task:
    return replace(slider_task(SealedSlider(gusts=1.0), Slider(gusts=1.0, mass=1.5, bias=0.5)), horizon=40)


_SHARED = ("changed-gravity", "dry-friction", "sensor-noise", "biased-gusts", "slippery-grid", "falling-pole")
COVERAGE_TASKS: dict[str, Callable[[], Task]] = {name: GAP_TASKS[name] for name in _SHARED} | {
    "no-sync": _no_sync,
}

ARM = "kinova-goals"
# So many of their data sets helped to set the interval's constants, and are skipped.
SEEN: dict[str, int] = dict.fromkeys(("changed-gravity", "dry-friction", "falling-pole"), 20)


def arm_task(repeat: int) -> tuple[str, Task]:
    """Each data set gets the next goal, since some goals are much harder to predict than others."""
    experiment = EXPERIMENTS["kinova"]
    goals = list(experiment.tasks(experiment.gap, experiment.delta).items())
    return goals[repeat % len(goals)]


def coverage_rows(measured: Sequence[Measured]) -> list[dict[str, Any]]:
    """For each method: a row for each system, then one for all."""
    rows = []
    for method in dict.fromkeys(run.cell.method for run in measured):
        own = [run for run in measured if run.cell.method == method]
        systems = dict.fromkeys(run.cell.system for run in own)
        each = [_row(name, method, [run for run in own if run.cell.system == name]) for name in systems]
        widest = max(row["half-width_/_rmse"] for row in each)
        rows += [*each, _row("all", method, own) | {"rmse": None, "half-width_/_rmse": widest}]
    return rows


def _row(system: str, method: str, runs: Sequence[Measured]) -> dict[str, Any]:
    error = root_mean_square([run.error for run in runs])
    return {
        "system": system,
        "method": method,
        "runs": len(runs),
        "coverage": float(np.mean([run.covered for run in runs])),
        "rmse": error,
        "half-width_/_rmse": float(np.median([run.half_width for run in runs]) / max(error, 1e-12)),
        "supported": float(np.mean([run.estimate.verdict == "supported" for run in runs])),
    }
