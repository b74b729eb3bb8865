"""The sweeps as pictures, a panel for each task."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from offenv.bench.cells import Measured
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.summary import log10_mse, log10_mse_interval
from offenv.storage.atomic import replacing

_AXES = {"delta": "Noise of the logging controller, delta", "episodes": "Logged episodes"}
_SMALLEST = 1e-5  # an error in J; below it a logarithm shows only luck


def draw(field: str, by_task: Mapping[str, Sequence[Measured]], folder: Path) -> Path:
    figure: Any = import_module("matplotlib.figure").Figure(
        (max(3.1 * len(by_task) + 0.6, 5.5), 3.4), layout="constrained"
    )
    panels = figure.subplots(1, len(by_task), squeeze=False)[0]
    for panel, (task, runs) in zip(panels, by_task.items(), strict=True):
        experiment = EXPERIMENTS[task]
        values = sorted({getattr(run.cell, field) for run in runs})
        methods = list(dict.fromkeys(run.cell.method for run in runs))
        for number, method in enumerate(methods):
            groups = [
                [r for r in runs if (r.cell.method, getattr(r.cell, field)) == (method, v)] for v in values
            ]
            style = {"color": f"C{number}", "label": method}
            if field == "delta":
                _boxes(
                    panel,
                    groups,
                    np.arange(len(values)) + 0.8 * ((number + 0.5) / len(methods) - 0.5),
                    0.7 / len(methods),
                    style,
                )
            else:
                _line(
                    panel,
                    groups,
                    [experiment.gap_percent(v) for v in values] if field == "gap" else values,
                    style,
                )
        if field == "delta":
            panel.set_xticks(range(len(values)), map(str, values))
        elif field == "episodes":
            panel.set_xscale("log")
            panel.set_xticks(values, map(str, values))
            panel.minorticks_off()
        panel.set(title=experiment.title, xlabel=_AXES.get(field, experiment.gap_label))
        panel.xaxis.label.set_fontsize(9)
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel(f"log10 {'' if field == 'delta' else 'mean '}squared error of J")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    path = folder / f"error-by-{field}.png"
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
    return path


def _boxes(
    panel: Any, groups: list[list[Measured]], places: Any, width: float, style: dict[str, str]
) -> None:
    errors = [
        [2 * np.log10(max(abs(run.error) * run.to_steps, _SMALLEST)) for run in group] for group in groups
    ]
    lines = {"color": style["color"]}
    parts = {f"{part}props": lines for part in ("box", "whisker", "cap", "median")}
    panel.boxplot(errors, positions=places, widths=width, manage_ticks=False, showfliers=False, **parts)
    panel.plot(np.repeat(places, [len(each) for each in errors]), np.concatenate(errors), ".", **style)


def _line(panel: Any, groups: list[list[Measured]], places: Any, style: dict[str, str]) -> None:
    panel.plot(places, [log10_mse(group) for group in groups], "o-", markersize=4, **style)
    low, high = zip(*map(log10_mse_interval, groups), strict=True)
    panel.fill_between(places, low, high, color=style["color"], alpha=0.15, linewidth=0)
