"""Write the tables and pictures in docs from the cells in benchmarks/cells, or measure those cells again."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from published import BENCHMARKS, Benchmark, Rows

from offenv.bench.cells import Measured, Seeds
from offenv.bench.paper import figures
from offenv.bench.paper.measuring import measure_cells
from offenv.bench.paper.plan import EXPERIMENTS, STANDARD, sweep_cells
from offenv.bench.store import Store
from offenv.bench.suites import run_suite
from offenv.core.errors import InputError
from offenv.parallel.cluster import connected
from offenv.parallel.fingerprint import fingerprint
from offenv.storage.atomic import replacing

ROOT = Path(__file__).parents[1]
CELLS, PAGES = ROOT / "benchmarks" / "cells", ROOT / "docs" / "benchmarks"

# What `Estimate.from_dict` requires, besides the reasons, and what the tables read.
_KEPT = (
    *("format_version", "value", "interval", "sim_value", "verdict", "method", "confidence", "logs_value"),
    *("episodes", "overlap", "gamma", "horizon", "seed"),
)


def rows_of(benchmark: Benchmark, folder: Path, client: Any = None) -> Rows:
    """Return the rows of every run, after measuring any cell that the folder lacks."""
    if benchmark.script:
        return [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]
    outcomes = [
        run_suite(run.task, run.methods, run.episodes, run.seeds, folder, None, client, run.first_seed)
        for run in benchmark.runs
    ]
    return [row for outcome in outcomes for row in outcome.record["rows"]]


def sweeps_of(benchmark: Benchmark, folder: Path, client: Any = None) -> dict[str, dict[str, list[Measured]]]:
    """Return the cells of each picture by task, after measuring any that the folder lacks."""
    found, store = {}, Store(folder, client)
    for field, runs in benchmark.sweeps.items():
        for run in runs:
            size, seeds = run.episodes or STANDARD, Seeds(run.seeds, run.first_seed)
            cells = sweep_cells(run.task, run.methods or ["auto"], size, seeds)[field]
            measured = measure_cells(EXPERIMENTS[run.task], cells, store)
            found.setdefault(field, {})[run.task] = [measured[cell] for cell in cells]
    return found


def measure(name: str, folder: Path, client: Any) -> None:
    """Measure the cells of a benchmark that the folder lacks, and put them all in the repository."""
    benchmark = BENCHMARKS[name]
    if benchmark.script:  # it times this machine, so it takes no workers
        script, *arguments = benchmark.script
        command = [sys.executable, Path(__file__).with_name(script), *arguments, "--results", folder]
        if subprocess.run(command).returncode:
            raise InputError(f"benchmarks/{script} failed. Mend the cause above, and run again to resume.")
    rows_of(benchmark, folder, client)
    sweeps_of(benchmark, folder, client)
    pack(folder, CELLS / f"{name}.jsonl")


def pack(folder: Path, path: Path) -> None:
    """Write a folder of cells as one JSON Lines file, with only the numbers of each estimate."""
    lines = []
    for cell in sorted(folder.glob("*.json")):
        saved = json.loads(cell.read_bytes())
        if whole := saved.get("estimate"):
            saved["estimate"] = {key: whole[key] for key in _KEPT} | {"reasons": []}
            if len(metrics := whole.get("metrics", {})) > 1:  # termination is always one
                saved["estimate"]["metrics"] = {name: metrics[name] | {"reasons": []} for name in metrics}
        lines.append(json.dumps({"name": cell.stem, **saved}, separators=(",", ":")) + "\n")
    with replacing(path) as file:
        file.write("".join(lines).encode())


@contextmanager
def unpacked(name: str) -> Iterator[Path]:
    """Yield a temporary folder that holds a benchmark's saved cells."""
    with tempfile.TemporaryDirectory() as folder:
        for line in (CELLS / f"{name}.jsonl").read_bytes().splitlines():
            saved = json.loads(line)
            Path(folder, f"{saved.pop('name')}.json").write_bytes(json.dumps(saved).encode())
        yield Path(folder)


def page_with_tables(name: str) -> str:
    """Return a benchmark's page, with its tables made anew from the saved cells."""
    benchmark = BENCHMARKS[name]
    with unpacked(name) as folder:
        rows = rows_of(benchmark, folder)
    text = (PAGES / benchmark.page).read_text(encoding="utf-8")
    for table, lay_out in benchmark.tables.items():
        before, comment, after = text.partition(f"<!-- table: {table} -->\n")
        if not comment:
            raise InputError(f"{benchmark.page} has no line <!-- table: {table} -->. Add it above the table.")
        text = before + comment + lay_out(rows) + "\n" + re.sub(r"\A(\|.*\n)*", "", after)
    return text


def write(name: str) -> None:
    """Write a benchmark's tables and pictures from its saved cells."""
    text, page = page_with_tables(name), PAGES / BENCHMARKS[name].page
    with replacing(page) as file:
        file.write(text.encode())
    with unpacked(name) as folder:
        for field, by_task in sweeps_of(BENCHMARKS[name], folder).items():
            figures.draw(field, by_task, PAGES.parent)
        for file_name, draw in BENCHMARKS[name].pictures.items():
            draw(rows_of(BENCHMARKS[name], folder), PAGES.parent / file_name)
    print(f"Wrote {name} for {page}")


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
                    measure(name, given.results / name, client)
                if (CELLS / f"{name}.jsonl").exists():
                    write(name)
                else:
                    print(f"There are no cells of {name}. Add --measure to make them.")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
