"""From what the contestants reported to curves of error against time, a table and a picture."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from offenv.storage.atomic import replacing

QUICK, DEFAULT = "offenv, quick", "offenv, default"


class Point(NamedTuple):
    seconds: float  # of the slowest seed
    error: float  # root mean squared, over the seeds
    name: str


def curves(runs: list[dict[str, Any]], truth: float) -> dict[str, list[Point]]:
    """By the name of the estimate. The runs are of one task, for any contestants and seeds."""
    found = defaultdict(list)
    for run in runs:
        for checkpoint, point in enumerate(run["points"]):
            for name, value in point["values"].items():
                found[name, checkpoint].append((point["seconds"], value - truth))
    by_name = defaultdict(list)
    for (name, _), seeds in found.items():
        seconds, errors = np.array(seeds).T
        error = np.nan_to_num(np.sqrt(np.mean(errors**2)), nan=np.inf)  # a peer may diverge
        by_name[name].append(Point(float(seconds.max()), float(error), name))
    return dict(by_name)


def best_points(found: dict[str, list[Point]]) -> list[Point]:
    return [min(points, key=lambda point: point.error) for points in found.values()]


def ratios(found: dict[str, list[Point]]) -> dict[str, Any]:
    """Against the lowest error of any peer, at any checkpoint."""
    peer = min((p for p in best_points(found) if not p.name.startswith("offenv")), key=lambda p: p.error)
    reached = min((p for p in (*found[QUICK], *found[DEFAULT]) if p.error <= peer.error), default=None)
    return {
        "best_peer": peer.name,
        "reached_by": reached and reached.name,
        "share_of_its_time": reached and reached.seconds / peer.seconds,
        "default's_share_of_its_error": found[DEFAULT][0].error / peer.error,
    }


def rate_ratios(turns: list[list[float]]) -> dict[str, float]:
    """Each turn is our steps a second, then the peer's. The rates are those of the median turn."""
    ranked = sorted((ours / theirs, ours, theirs) for ours, theirs in turns)
    ratio, ours, theirs = ranked[len(ranked) // 2]
    return {"offenv": ours, "peer": theirs, "ratio": ratio, "lowest": ranked[0][0], "highest": ranked[-1][0]}


def draw(by_task: dict[str, dict[str, list[Point]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 * len(by_task), 4), layout="constrained")
    panels = figure.subplots(1, len(by_task), squeeze=False)[0]
    for panel, (task, found) in zip(panels, by_task.items(), strict=True):
        for name, points in found.items():
            style = "*" if name.startswith("offenv") else ".--" if name.endswith("by Q") else ".-"
            seconds, errors, _ = zip(*points, strict=True)
            panel.loglog(seconds, errors, style, label=name, markersize=13 if style == "*" else 5)
        panel.set(title=task, xlabel="Seconds, with start-up and compiling")
    panels[0].set_ylabel("Root mean squared error of the return")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)
