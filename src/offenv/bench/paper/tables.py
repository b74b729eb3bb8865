"""Table 1, from measured cells, beside the published one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offenv.bench.cells import Measured
from offenv.bench.paper.plan import EXPERIMENTS, FIVE
from offenv.bench.summary import log10_mse, log10_mse_interval, markdown

# Katdare, Jiang and Driggs-Campbell (CoRL 2023), Table 1, in the order of `FIVE`. Their Kinova is a real arm.
PUBLISHED = {
    "simulator": (-0.19, -2.58, -1.09, 1.18, -3.96),
    "beta-DICE": (-1.60, -4.19, -4.08, -3.42, -4.38),
    "GenDICE": (-0.13, -2.84, -2.61, -2.96, -3.48),
    "GradientDICE": (-0.59, -1.45, -3.17, -2.16, -3.49),
    "DualDICE": (-0.48, -0.99, -2.88, -2.12, -3.48),
}


def entries(runs: Sequence[Measured]) -> list[dict[str, Any]]:
    """One for each task, number of episodes and method."""
    groups: dict[tuple[str, int, str], list[Measured]] = {}
    for run in runs:
        groups.setdefault((run.cell.system, run.cell.episodes, run.cell.method), []).append(run)
    rows = []
    for (task, episodes, method), group in groups.items():
        unit = group[0].to_steps
        simulator = np.mean([(run.estimate.sim_value - run.truth) ** 2 for run in group]) * unit**2
        noise = np.mean([run.truth_error**2 for run in group]) * unit**2
        rows.append(
            {
                "task": task,
                "episodes": episodes,
                "method": method,
                "runs": len(group),
                "log10_mse": log10_mse(group),
                "interval": log10_mse_interval(group),
                "gain": float(np.log10(simulator)) - log10_mse(group),
                "truth_log10_mse": float(np.log10(noise)) if noise else None,
                "covered": sum(run.covered for run in group),
                "unsupported": sum(run.estimate.verdict == "unsupported" for run in group),
            }
        )
    return rows


def table(episodes: int, entries: Sequence[dict[str, Any]]) -> str:
    """Lay out entries of one size of logs, with a column for each task and a line for each method."""
    rows = [row for row in entries if row["episodes"] == episodes]
    columns = {EXPERIMENTS[row["task"]].title: row for row in reversed(rows)}  # each task's first entry
    blank = dict.fromkeys(EXPERIMENTS[row["task"]].title for row in rows)
    lines: dict[str, dict[str, str | None]] = {}
    for row in rows:
        lines.setdefault(f"`{row['method']}`", dict(blank))[EXPERIMENTS[row["task"]].title] = _entry(row)
    if "`simulator`" not in lines:
        lines["The simulator alone"] = blank | {
            title: f"{row['log10_mse'] + row['gain']:.2f}" for title, row in columns.items()
        }
    lines["The truth's own error"] = blank | {
        title: "exact" if (own := row["truth_log10_mse"]) is None else f"{own:.1f}"
        for title, row in columns.items()
    }
    return markdown([{"Method": name, **line} for name, line in lines.items()])


def as_text(rows: list[dict[str, Any]]) -> str:
    parts = []
    for episodes in dict.fromkeys(row["episodes"] for row in rows):
        parts += [f"{episodes} episodes:", table(episodes, rows)]
    tasks = [task for task in FIVE if any(row["task"].startswith(task) for row in rows)]
    published = [
        {"Method": method}
        | {
            EXPERIMENTS[task].title.split()[0]: f"{own:.2f}, {simulator - own:+.1f}"
            for task, own, simulator in zip(FIVE, figures, PUBLISHED["simulator"], strict=True)
            if task in tasks
        }
        for method, figures in PUBLISHED.items()
    ]
    legend = (
        "Each entry is the log10 mean squared error of J = (1 - gamma) value, its 90% interval, and the gain "
        'over the simulator.\n"3/6 u" says that 3 of 6 answers were unsupported; their errors still count.'
    )
    return "\n\n".join([legend, *parts, "Published:", markdown(published)])


def _entry(row: dict[str, Any]) -> str:
    low, high = row["interval"]
    refused = f", {row['unsupported']}/{row['runs']} u" if row["unsupported"] else ""
    return f"{row['log10_mse']:.2f} ({low:.1f} to {high:.1f}), {round(row['gain'], 1) + 0:+.1f}{refused}"
