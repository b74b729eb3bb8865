"""What is published: each benchmark's runs, and the tables and pictures that are made of them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from peers import scores

from offenv.bench.cells import GUIDED
from offenv.bench.paper import reacher
from offenv.bench.paper import tables as paper_tables
from offenv.bench.paper.plan import FEW, FIVE, METHODS, STANDARD
from offenv.bench.summary import markdown

Rows = list[dict[str, Any]]
FIRST_SEED = 5000  # no constant was set on these
_EARLIER = 1000  # of saved cells that today's estimator did not make; leave it out to measure them again


@dataclass(frozen=True)
class Run:
    """The arguments of one `offenv bench`. None leaves the task's own."""

    task: str
    methods: list[str] | None = None
    episodes: int | None = None
    seeds: int | None = None
    first_seed: int = FIRST_SEED


@dataclass(frozen=True)
class Benchmark:
    page: str
    runs: Sequence[Run]
    tables: Mapping[str, Callable[[Rows], str]]  # by the name in the comment above each
    sweeps: Mapping[str, Sequence[Run]] = field(default_factory=dict)  # a picture for each field that varies
    script: Sequence[str] = ()  # in this folder, with its arguments; each file that it saves is a row
    pictures: Mapping[str, Callable[[Rows, Path], None]] = field(default_factory=dict)  # by file name


def with_columns(columns: Mapping[str, str], rows: Rows) -> str:
    """Lay rows out under these headings, each with a format string. An entry with no value is blank."""

    def entry(form: str, row: dict[str, Any]) -> str:
        return "" if any(row[key] is None for key in re.findall(r"{([^:}]+)", form)) else form.format_map(row)

    return markdown([{heading: entry(form, row) for heading, form in columns.items()} for row in rows])


_SYSTEMS = {
    "System": "`{system}`",
    "Truth": "{truth:.3g}",
    "Simulator's error": "{simulator_rmse:.3g}",
    "`auto`'s error": "{rmse:.2g}",
}
_HELD = {"Interval held": "{covered} of {runs}", "`supported`": "{supported}"}
_WALKERS = {
    "Stand-in": "`{system}`",
    "Simulator's error": "{simulator_mae:.3g}",
    "offenv's error": "{mae:.3g}",
    "Ratio": "{ratio:.2f}",
    "Interval held": "{covered} of {runs}",
    "`supported` / `weak` / `unsupported`": "{supported} / {weak} / {unsupported}",
}
_GENERATED = {
    "Family": "{family}",
    "Error": "{error_ratio:.2f}",
    "90% interval held": "{held:.0%} of {runs}",
    "Median half-width over RMSE": "{half-width_/_rmse:.1f}",
    "Interval score": "{interval_score:.1f}",
    "`supported`, and held": "{supported}, {of_them_held}",
    "`unsupported`": "{unsupported}",
}
_METRICS = {
    "Metric": "`{metric}`",
    "Family": "{family}",
    "Simulator's error": "{simulator_error:.2g}",
    "Error": "{error:.2g}",
    "Ratio": "{ratio:.2f}",
    "Interval held": "{held:.0%}",
    "`unsupported`": "{unsupported} of {runs}",
}
_TUNING = {
    "Family": "{system}",
    "Changed": "{changed} of {runs}",
    "Share of the gain": "{share_of_the_gain:.0%}",
    "Had it always changed": "{share_if_always_changed:.0%}",
    "Made worse": "{made_worse}",
    "Changed, and below the bound": "{changed_and_below_the_bound}",
}


def _by_size(rows: Rows) -> str:
    """Lay out a line for each system, with each method's errors at every size of the logs."""
    lines: dict[str, dict[str, str]] = {}
    for row in rows:
        first = {"System": f"`{row['system']}`", "Truth": f"{row['truth']:.3g}"}
        line = lines.setdefault(row["system"], first | {"Simulator's error": f"{row['simulator_rmse']:.3g}"})
        method = f"`{row['method']}`"
        line[method] = " / ".join(filter(None, [line.get(method), f"{row['rmse']:.2g}"]))
    return markdown(list(lines.values()))


def _one_table(page: str, run: Run, columns: Mapping[str, str]) -> dict[str, Benchmark]:
    return {run.task: Benchmark(page, [run], {run.task: partial(with_columns, columns)})}


def _of_the_paper(name: str, runs: Sequence[Run]) -> dict[str, Benchmark]:
    sizes = dict.fromkeys(run.episodes for run in runs)
    tables = {f"{name}-{size}": partial(paper_tables.table, size) for size in sizes}
    return {name: Benchmark("paper.md", runs, tables)}


_LIFTED, _UNFITTED = [GUIDED, "beta-dice"], "auto+no-parameters"
_TABLE_1 = [
    *(Run(task, ["auto", *_LIFTED], STANDARD, 2) for task in FIVE[:4]),
    Run("kinova", ["auto", GUIDED], STANDARD, 2),
    *(Run(task, ["auto", "beta-dice"], FEW, 2) for task in ("taxi", "cartpole")),
    Run("reacher", ["auto", "beta-dice", _UNFITTED], FEW, 2),
    Run("halfcheetah", ["auto", "beta-dice", _UNFITTED, "auto+16000-rollouts"], FEW, 2),
    Run("kinova", ["auto"], FEW, 2),
]
_BASELINES = [method for method in METHODS if method not in ("auto", _UNFITTED, *_LIFTED)]
_BASELINE_RUNS = [Run(task, _BASELINES, STANDARD, 1 if task == "kinova" else 2) for task in FIVE]
_SWEPT = [Run(task, ["auto", "beta-dice", "gradientdice", "simulator"], STANDARD, 1) for task in FIVE[:4]]

BENCHMARKS = {
    **_one_table("accuracy.md", Run("gaps"), _SYSTEMS | {"Ratio": "{ratio:.3f}"} | _HELD),
    **_one_table("accuracy.md", Run("no-harm"), _SYSTEMS | {"Within 2%": "{within_2%}"} | _HELD),
    **_one_table("accuracy.md", Run("walkers", seeds=3), _WALKERS),
    "exact": Benchmark("accuracy.md", [Run("exact")], {"exact": _by_size}),
    **_one_table("intervals.md", Run("generated"), _GENERATED),
    **_one_table("decisions.md", Run("metrics"), _METRICS),
    **_one_table("decisions.md", Run("tuning"), _TUNING),
    "peers": Benchmark(
        "speed.md",
        [],
        {"peers": scores.error_table, "peers-rates": scores.rate_table},
        script=["peers", "--scope-rl-seconds", "90"],
        pictures={"peers.png": scores.draw},
    ),
    **_of_the_paper("paper", _TABLE_1),
    **_of_the_paper("links", [Run(task, _LIFTED, STANDARD, 2) for task in reacher.OTHER_LINKS]),
    **_of_the_paper("gazebo", [Run("kinova-gazebo", ["auto", "beta-dice"], FEW, 1, _EARLIER)]),
    **_of_the_paper("baselines", _BASELINE_RUNS),
    "sweeps": Benchmark("paper.md", [], {}, {"delta": _SWEPT, "gap": _SWEPT, "episodes": _SWEPT[:2]}),
}
