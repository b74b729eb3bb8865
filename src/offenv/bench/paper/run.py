"""`offenv bench` for the paper's tasks."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from offenv.bench.cells import FORMAT_VERSION, Measured, Seeds, options_of
from offenv.bench.paper import figures, tables
from offenv.bench.paper.measuring import measure_cells
from offenv.bench.paper.plan import (
    COLUMNS,
    EXPERIMENTS,
    FEW,
    METHODS,
    STANDARD,
    SWEPT_METHODS,
    sweep_cells,
    table_cells,
)
from offenv.bench.store import Store, make_folder
from offenv.bench.summary import Outcome
from offenv.core.errors import import_extra
from offenv.simulators.open import open_simulator


def run_paper(
    name: str,
    methods: list[str] | None,
    episodes: int | None,
    seeds: Seeds,
    results: Path | None,
    pictures: Path | None,
    client: Any,
) -> Outcome:
    tasks, sizes = COLUMNS if name == "all" else (name,), (episodes,) if episodes else (STANDARD, FEW)
    samples = {task: EXPERIMENTS[task].swept_task() for task in tasks}
    for sample, method in product(samples.values(), methods or ()):
        options_of(method, sample.gamma, may_be_guided=True)
    if pictures is not None:
        import_extra("matplotlib", "plot", "Drawing figures")
        make_folder(pictures)
    store, table = Store(results, client), []
    planned = {task: table_cells(task, methods or METHODS, sizes, seeds) for task in tasks}
    for task, cells in planned.items():  # a missing extra should not wait for hours to be found
        if not all(map(store.saved, cells)):
            open_simulator(samples[task].simulator)

    swept: dict[str, dict[str, list[Measured]]] = {}
    for task, cells in planned.items():
        sweeps = sweep_cells(task, methods or SWEPT_METHODS, sizes[0], seeds) if pictures else {}
        measured = measure_cells(
            EXPERIMENTS[task], [*cells, *(c for each in sweeps.values() for c in each)], store
        )
        table += [measured[cell] for cell in cells]
        for field, each in sweeps.items():
            if each:
                swept.setdefault(field, {})[task] = [measured[cell] for cell in each]

    rows = tables.entries(table)
    drawn = [f"Drew {figures.draw(field, runs, pictures)}" for field, runs in swept.items() if pictures]
    headline = {
        method: float(
            np.mean([r["log10_mse"] for r in rows if (r["method"], r["episodes"]) == (method, sizes[0])])
        )
        for method in methods or METHODS
    }
    text = "\n".join([tables.as_text(rows), "", f"The cells are saved in {store.folder}", *drawn])
    return Outcome(
        text, {"format_version": FORMAT_VERSION, "task": name, "log10_mse": headline, "rows": rows}
    )
