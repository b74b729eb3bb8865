"""From what the contestants reported to curves of error against time, tables and a picture."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from offenv.bench.summary import markdown
from offenv.storage.atomic import replacing

QUICK, DEFAULT = "offenv, quick", "offenv, default"
Records = list[dict[str, Any]]  # the saved runs and truths, in any order
_TASKS = ("Pendulum", "Reacher", "HalfCheetah")
# Our variant, and the package that it is timed against.
_PAIRS = {
    "GradientDICE at 2x64, and SCOPE-RL": ("gradientdice", "scope-rl"),
    "`fqe` at 2x256, and d3rlpy": ("fqe", "d3rlpy"),
}


class Point(NamedTuple):
    seconds: float  # of the slowest seed
    error: float  # root mean squared, over the seeds
    name: str


def curves(runs: Records, truth: float) -> dict[str, list[Point]]:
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


def error_table(records: Records) -> str:
    """Lay out each estimate's lowest error with its time, and our ratios to the best peer's."""
    lines: dict[str, dict[str, str]] = defaultdict(dict)
    for task, truth in _truths(records).items():
        found = _curves_of(task, records)
        lines["The truth, and its standard error"][task] = f"{truth['truth']:.4g}, {truth['truth_error']:.1g}"
        for point in best_points(found):
            lines[point.name][task] = f"{point.error:.2g} at {point.seconds:.3g} s"
        ours = ratios(found)
        time, error = ours["share_of_its_time"], ours["default's_share_of_its_error"]
        lines["**Time to the best peer's error, over its own**"][task] = f"{time:.3f}" if time else "never"
        lines["**The default's error over the best peer's**"][task] = f"{error:.2f}"
    return markdown([{"": name, **line} for name, line in lines.items()])


def rate_table(records: Records) -> str:
    """Lay out the training steps a second of equal networks, ours against a peer's."""
    timed = sorted((each for each in records if "steps_a_second" in each), key=lambda each: each["seed"])

    def entry(task: str, variant: str, peer: str) -> str:
        runs = [each for each in timed if each["task"] == task]
        ours = [run for run in runs if (run["package"], run["variant"]) == ("offenv", variant)]
        pairs = zip(ours, (run for run in runs if run["package"] == peer), strict=True)
        found = rate_ratios([[run["steps_a_second"] for run in pair] for pair in pairs])
        return "{offenv:,.0f} / {peer:,.0f} = **{ratio:.1f}** ({lowest:.1f} to {highest:.1f})".format_map(
            found
        )

    return markdown(
        [
            {"Ours against the peer's": name} | {task: entry(task, *pair) for task in _truths(records)}
            for name, pair in _PAIRS.items()
        ]
    )


def _truths(records: Records) -> dict[str, dict[str, Any]]:
    truths = {each["task"]: each for each in records if "truth" in each}
    return {task: truths[task] for task in _TASKS if task in truths}


def _curves_of(task: str, records: Records) -> dict[str, list[Point]]:
    runs = [each for each in records if each["task"] == task and "points" in each]
    runs.sort(key=lambda run: (run["package"] != "offenv", run["package"], run["variant"], run["seed"]))
    return curves(runs, _truths(records)[task]["truth"])


def draw(records: Records, path: Path) -> None:
    from matplotlib.figure import Figure

    by_task = {task: _curves_of(task, records) for task in _truths(records)}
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
