"""Write the tables in docs/benchmarks from the cells in benchmarks/cells, or measure those cells again."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from offenv.bench.cells import GUIDED
from offenv.bench.paper import tables as paper_tables
from offenv.bench.paper.plan import FEW, STANDARD
from offenv.bench.suites import run_suite
from offenv.bench.summary import markdown
from offenv.core.errors import InputError
from offenv.parallel.cluster import connected
from offenv.parallel.fingerprint import fingerprint
from offenv.storage.atomic import replacing

ROOT = Path(__file__).parents[1]
CELLS, PAGES = ROOT / "benchmarks" / "cells", ROOT / "docs" / "benchmarks"
Rows = list[dict[str, Any]]

# What `Estimate.from_dict` requires, besides the reasons, and what the tables read.
_KEPT = (
    *("format_version", "value", "interval", "sim_value", "verdict", "method", "confidence", "logs_value"),
    *("episodes", "overlap", "gamma", "horizon", "seed"),
)


@dataclass(frozen=True)
class Run:
    """The arguments of one `offenv bench`. None leaves the task's own."""

    task: str
    methods: list[str] | None = None
    episodes: int | None = None
    seeds: int | None = None


@dataclass(frozen=True)
class Benchmark:
    page: str
    runs: Sequence[Run]
    tables: Mapping[str, Callable[[Rows], str]]  # by the name in the comment above each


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
_LIFTED, _GROUNDED = [GUIDED, "beta-dice"], ["auto", "auto+no-parameters"]
_PAPER_RUNS = [
    *(Run(task, ["auto", *_LIFTED], STANDARD, 2) for task in ("taxi", "cartpole", "reacher")),
    *(Run(task, _LIFTED, STANDARD, 2) for task in ("reacher-0.05", "reacher-0.125")),
    Run("halfcheetah", ["auto", *_LIFTED], STANDARD, 2),
    Run("kinova", [GUIDED], STANDARD, 2),
    *(Run(task, _GROUNDED, FEW, 2) for task in ("taxi", "cartpole", "reacher", "halfcheetah")),
    Run("kinova", ["auto"], FEW, 2),
    Run("kinova-gazebo", ["auto", "beta-dice"], FEW, 1),
]


def _one_table(page: str, run: Run, columns: Mapping[str, str]) -> dict[str, Benchmark]:
    return {run.task: Benchmark(page, [run], {run.task: partial(with_columns, columns)})}


BENCHMARKS = {
    **_one_table("accuracy.md", Run("gaps"), _SYSTEMS | {"Ratio": "{ratio:.3f}"} | _HELD),
    **_one_table("accuracy.md", Run("no-harm"), _SYSTEMS | {"Within 2%": "{within_2%}"} | _HELD),
    **_one_table("decisions.md", Run("metrics"), _METRICS),
    **_one_table("decisions.md", Run("tuning"), _TUNING),
    "paper": Benchmark(
        "paper.md",
        _PAPER_RUNS,
        {f"paper-{size}": partial(paper_tables.table, size) for size in (STANDARD, FEW)},
    ),
}


def rows_of(benchmark: Benchmark, folder: Path, client: Any = None) -> Rows:
    """Return the rows of every run, after measuring any cell that the folder lacks."""
    outcomes = [
        run_suite(run.task, run.methods, run.episodes, run.seeds, folder, None, client)
        for run in benchmark.runs
    ]
    return [row for outcome in outcomes for row in outcome.record["rows"]]


def pack(folder: Path, path: Path) -> None:
    """Write a folder of cells as one JSON Lines file, with only the numbers of each estimate."""
    lines = []
    for cell in sorted(folder.glob("*.json")):
        saved = json.loads(cell.read_bytes())
        if whole := saved.get("estimate"):
            saved["estimate"] = {key: whole[key] for key in _KEPT} | {"reasons": []}
            if len(metrics := whole["metrics"]) > 1:  # termination is always one
                saved["estimate"]["metrics"] = {name: metrics[name] | {"reasons": []} for name in metrics}
        lines.append(json.dumps({"name": cell.stem, **saved}, separators=(",", ":")) + "\n")
    with replacing(path) as file:
        file.write("".join(lines).encode())


def unpack(path: Path, folder: Path) -> None:
    for line in path.read_bytes().splitlines():
        saved = json.loads(line)
        (folder / f"{saved.pop('name')}.json").write_bytes(json.dumps(saved).encode())


def page_with_tables(name: str) -> str:
    """Return a benchmark's page, with its tables made anew from the saved cells."""
    benchmark = BENCHMARKS[name]
    with tempfile.TemporaryDirectory() as folder:
        unpack(CELLS / f"{name}.jsonl", Path(folder))
        rows = rows_of(benchmark, Path(folder))
    text = (PAGES / benchmark.page).read_text(encoding="utf-8")
    for table, lay_out in benchmark.tables.items():
        before, comment, after = text.partition(f"<!-- table: {table} -->\n")
        if not comment:
            raise InputError(f"{benchmark.page} has no line <!-- table: {table} -->. Add it above the table.")
        text = before + comment + lay_out(rows) + "\n" + re.sub(r"\A(\|.*\n)*", "", after)
    return text


def main() -> None:
    parser = argparse.ArgumentParser("python benchmarks/publish.py", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--measure", action="store_true", help="measure the cells again, with this code")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path("offenv-results") / fingerprint(),
        help="keeps each cell that --measure finishes, to resume from",
    )
    parser.add_argument("--workers", type=int, help="processes of a local Dask cluster")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    given = parser.parse_args()
    try:
        with connected(given.workers, given.scheduler) as client:
            for name in given.only:
                if given.measure:
                    rows_of(BENCHMARKS[name], given.results / name, client)
                    pack(given.results / name, CELLS / f"{name}.jsonl")
                text, page = page_with_tables(name), PAGES / BENCHMARKS[name].page
                with replacing(page) as file:
                    file.write(text.encode())
                print(f"Wrote {name} in {page}")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
