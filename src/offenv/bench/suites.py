"""What `offenv bench` can run, and the tables that it prints."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from offenv.bench.cells import FORMAT_VERSION, TASKS, Cell, Measured, measure
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS
from offenv.bench.speed import measure_speed
from offenv.core.errors import InputError
from offenv.core.progress import stage
from offenv.estimators.names import check_method


@dataclass(frozen=True)
class Suite:
    systems: Sequence[str]
    methods: Sequence[str] = ("auto",)
    episodes: Sequence[int] = (20,)
    seeds: int = 10


SUITES = {
    "gaps": Suite(list(GAP_TASKS)),
    "no-harm": Suite(list(NO_GAP_TASKS)),
    "exact": Suite(list(EXACT_TASKS), ("grounded", "beta-dice"), (20, 200, 2000), 3),
} | {system: Suite([system]) for system in TASKS}


@dataclass(frozen=True)
class Outcome:
    text: str
    record: dict[str, Any]


def run_suite(
    name: str, methods: list[str] | None, episodes: int | None, seeds: int | None, folder: Path | None
) -> Outcome:
    if name == "speed":
        rows = measure_speed()
        return Outcome(_table(rows), {"format_version": FORMAT_VERSION, "task": name, "rows": rows})
    if name not in SUITES:
        raise InputError(f"There is no benchmark {name!r}. Choose one of speed, {', '.join(SUITES)}.")
    suite = SUITES[name]
    methods = list(dict.fromkeys(methods or suite.methods))
    for method in methods:
        check_method(method, 0.5, "logistic", "logged")
    if folder is not None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
    grid = product(
        suite.systems, methods, [episodes] if episodes else suite.episodes, range(seeds or suite.seeds)
    )
    cells, measured = [Cell(*point) for point in grid], []
    with stage(f"Benchmark {name}", len(cells)) as advance:
        for cell in cells:
            measured.append(measure(cell, folder))
            advance(1)
    groups = groupby(measured, lambda m: (m.cell.system, m.cell.method, m.cell.episodes))
    rows = [_summary(list(group)) for _, group in groups]
    log10_mse = {method: _log10_mse([m for m in measured if m.cell.method == method]) for method in methods}
    return Outcome(
        _table(rows), {"format_version": FORMAT_VERSION, "task": name, "log10_mse": log10_mse, "rows": rows}
    )


def _summary(runs: list[Measured]) -> dict[str, Any]:
    cell, truth = runs[0].cell, runs[0].truth
    error = _root_mean_square([run.error for run in runs])
    simulators = _root_mean_square([run.estimate.sim_value - truth for run in runs])
    return {
        "system": cell.system,
        "method": cell.method,
        "episodes": cell.episodes,
        "runs": len(runs),
        "truth": truth,
        "truth_error": runs[0].truth_error,
        "simulator_rmse": simulators,
        "rmse": error,
        "ratio": error / simulators if simulators else 1.0,
        "within_2%": sum(abs(run.error) <= 0.02 * abs(truth) for run in runs),
        "covered": sum(run.estimate.interval[0] <= truth <= run.estimate.interval[1] for run in runs),
        "supported": sum(run.estimate.verdict == "supported" for run in runs),
    }


def _log10_mse(runs: list[Measured]) -> float:
    """Of the return per step: the paper's J = (1 - gamma) * value, or value / horizon at gamma 1."""
    per_step = [run.error * (1 - run.estimate.gamma or 1 / (run.estimate.horizon or 1)) for run in runs]
    return 2 * math.log10(max(_root_mean_square(per_step), 1e-150))


def _root_mean_square(values: list[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _table(rows: list[dict[str, Any]]) -> str:
    """In Markdown, so that it can go into the docs as it is."""
    cells = [[key.replace("_", " ") for key in rows[0]]]
    cells += [
        [f"{value:.3g}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in cells
    )
