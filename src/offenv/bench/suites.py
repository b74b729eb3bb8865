"""What `offenv bench` can run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product
from pathlib import Path
from statistics import fmean
from typing import Any

from offenv.api import evaluate
from offenv.bench.cells import FIRST_SEED, FORMAT_VERSION, Cell, Measured, Seeds, options_of
from offenv.bench.coverage import ARM, COVERAGE_TASKS, SEEN, arm_task, coverage_rows
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS
from offenv.bench.generated.metrics import run_metrics
from offenv.bench.generated.suite import GENERATED_SUITES, run_generated
from offenv.bench.generated.tuning import TUNING_SUITES, run_tuning
from offenv.bench.overhead import measure_overhead
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.paper.run import run_paper
from offenv.bench.speed import measure_scale, measure_speed
from offenv.bench.store import Key, Store
from offenv.bench.straying import advice_rows, overlap_rows
from offenv.bench.summary import Outcome, log10_mse, markdown, root_mean_square
from offenv.bench.task import Task
from offenv.bench.walking.suite import WALKING_SUITES, run_walkers
from offenv.core.errors import InputError
from offenv.core.results import Estimate

TASKS = GAP_TASKS | NO_GAP_TASKS | EXACT_TASKS | COVERAGE_TASKS
_TIMED = {"speed": measure_speed, "scale": measure_scale, "overhead": measure_overhead}
_STRAYING = {"overlap": (overlap_rows, 20, 10), "advice": (advice_rows, 10, 5)}  # with episodes and seeds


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
    "coverage": Suite([*COVERAGE_TASKS, ARM], episodes=(10, 50), seeds=20),
} | {system: Suite([system]) for system in (*TASKS, ARM)}


def run_suite(
    name: str,
    methods: list[str] | None,
    episodes: int | None,
    seeds: int | None,
    results: Path | None,
    figures: Path | None,
    client: Any = None,
    first_seed: int = FIRST_SEED,
) -> Outcome:
    drawn = Seeds(seeds, first_seed)
    methods = methods and list(dict.fromkeys(methods))
    if name in ("all", *EXPERIMENTS):
        return run_paper(name, methods, episodes, drawn, results, figures, client)
    if name not in (
        others := (
            *_TIMED,
            *_STRAYING,
            *WALKING_SUITES,
            *GENERATED_SUITES,
            "metrics",
            *TUNING_SUITES,
            *SUITES,
        )
    ):
        names = ", ".join(["all", *EXPERIMENTS, *others])
        raise InputError(f"There is no benchmark {name!r}. Choose one of {names}.")
    if figures is not None:
        raise InputError(f"The benchmark {name!r} has no figures. Leave --figures out.")
    if name in _TIMED:
        if client is not None:
            raise InputError(f"The benchmark {name!r} times this machine. Leave the workers out.")
        rows = _TIMED[name]()
        return Outcome(markdown(rows), {"format_version": FORMAT_VERSION, "task": name, "rows": rows})

    if name in WALKING_SUITES:
        return run_walkers(name, methods, episodes, drawn, Store(results, client))

    if name in GENERATED_SUITES:
        return run_generated(name, methods, episodes, drawn, Store(results, client))

    if name in ("metrics", *TUNING_SUITES):
        if methods not in (None, ["auto"]):
            raise InputError(f"The benchmark {name!r} has one method. Leave --methods out.")
        run = run_metrics if name == "metrics" else partial(run_tuning, name)
        return run(episodes, drawn, Store(results, client))

    if name in _STRAYING:
        measure, usual_episodes, usual_seeds = _STRAYING[name]
        sizes, store = (episodes or usual_episodes, drawn.repeats(usual_seeds)), Store(results, client)
        rows = [row for method in methods or ["auto"] for row in measure(method, *sizes, store)]
        return Outcome(markdown(rows), {"format_version": FORMAT_VERSION, "task": name, "rows": rows})

    suite = SUITES[name]
    methods = methods or list(suite.methods)
    for system, method in product(suite.systems, methods):
        options_of(method, _task(Cell(system, method, 0, 0))[1].gamma)
    grid = product(
        suite.systems, methods, [episodes] if episodes else suite.episodes, drawn.repeats(suite.seeds)
    )
    skipped = SEEN if name == "coverage" else {}
    cells = [
        Cell(system, method, size, skipped.get(system, 0) + repeat) for system, method, size, repeat in grid
    ]
    measured = Store(results, client).measure(_Systems(), [[cell] for cell in cells], f"Benchmark {name}")
    groups = groupby(measured, lambda m: (m.cell.system, m.cell.method, m.cell.episodes))
    rows = coverage_rows(measured) if name == "coverage" else [_summary(list(group)) for _, group in groups]
    errors = {method: log10_mse([m for m in measured if m.cell.method == method]) for method in methods}
    return Outcome(
        markdown(rows), {"format_version": FORMAT_VERSION, "task": name, "log10_mse": errors, "rows": rows}
    )


def _task(cell: Cell) -> tuple[str | None, Task]:
    return arm_task(cell.repeat) if cell.system == ARM else (None, TASKS[cell.system]())


class _Systems:
    def truth_key(self, cell: Cell) -> Key:
        return cell.system, _task(cell)[0]

    def truth(self, cell: Cell) -> tuple[float, float]:
        goal, task = _task(cell)
        return task.truth(EXPERIMENTS["kinova"].truth_episodes if goal else 100_000)

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        return [self._estimate(cell, _task(cell)[1]) for cell in cells]

    def _estimate(self, cell: Cell, task: Task) -> Estimate:
        logs, options = task.logs(cell.episodes, cell.seed), options_of(cell.method, task.gamma)
        return evaluate(
            task.policy,
            task.simulator,
            logs,
            gamma=task.gamma,
            horizon=task.horizon,
            seed=cell.seed,
            **options,
        )


def _summary(runs: list[Measured]) -> dict[str, Any]:
    cell, truth = runs[0].cell, fmean(run.truth for run in runs)
    error = root_mean_square([run.error for run in runs])
    simulators = root_mean_square([run.estimate.sim_value - run.truth for run in runs])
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
        "within_2%": sum(abs(run.error) <= 0.02 * abs(run.truth) for run in runs),
        "covered": sum(run.covered for run in runs),
        "supported": sum(run.estimate.verdict == "supported" for run in runs),
    }
