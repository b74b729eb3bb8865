"""`offenv bench walkers`: predict bolder gaits from gentle logs, on a newly drawn stand-in for each seed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby, product
from statistics import fmean
from typing import Any

from offenv.api import compare
from offenv.bench.cells import FORMAT_VERSION, Cell, Measured, Seeds, options_of
from offenv.bench.store import Key, Store
from offenv.bench.summary import Outcome, log10_mse, markdown, root_mean_square
from offenv.bench.task import Task
from offenv.core.errors import import_extra
from offenv.core.results import Estimate

_SYSTEMS = ("hopper", "walker2d", "ant")
WALKING_SUITES = {"walkers": _SYSTEMS} | {system: (system,) for system in _SYSTEMS}
_EPISODES, _SEEDS, _TRUTH_EPISODES = 10, 5, 200


def run_walkers(
    name: str, methods: list[str] | None, episodes: int | None, seeds: Seeds, store: Store
) -> Outcome:
    methods = methods or ["auto"]
    for method in methods:
        options_of(method, 1.0)
    groups = [
        [Cell(system, method, episodes or _EPISODES, repeat, target=target) for target in _tasks(system, 0)]
        for system, method, repeat in product(WALKING_SUITES[name], methods, seeds.repeats(_SEEDS))
    ]
    measured = store.measure(_Walkers(), groups, f"Benchmark {name}")
    rows = [_summary(list(runs)) for _, runs in groupby(measured, lambda m: (m.cell.system, m.cell.method))]
    errors = {method: log10_mse([m for m in measured if m.cell.method == method]) for method in methods}
    return Outcome(
        markdown(rows), {"format_version": FORMAT_VERSION, "task": name, "log10_mse": errors, "rows": rows}
    )


def _tasks(system: str, seed: int) -> dict[str, Task]:
    import_extra("mujoco.batch", "mujoco", "A walking benchmark")
    from offenv.bench.walking.tasks import walking_tasks

    return walking_tasks(system, seed)


class _Walkers:
    def truth_key(self, cell: Cell) -> Key:
        return cell.system, cell.repeat, cell.target

    def truth(self, cell: Cell) -> tuple[float, float]:
        return _tasks(cell.system, cell.seed)[str(cell.target)].truth(_TRUTH_EPISODES)

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        return estimate_targets(_tasks(cells[0].system, cells[0].seed), cells)


def estimate_targets(tasks: Mapping[str, Task], cells: Sequence[Cell], **options: Any) -> list[Estimate]:
    """Estimate each cell's target from one data set. The tasks differ only in their policy."""
    first = cells[0]
    shared = tasks[str(first.target)]
    found = compare(
        {name: task.policy for name, task in tasks.items()},
        shared.simulator,
        shared.logs(first.episodes, first.seed),
        horizon=shared.horizon,
        seed=first.seed,
        **options_of(first.method, shared.gamma),
        **options,
    )
    return [found[str(cell.target)] for cell in cells]


def _summary(runs: list[Measured]) -> dict[str, Any]:
    error = fmean(abs(run.error) for run in runs)
    simulators = fmean(abs(run.estimate.sim_value - run.truth) for run in runs)
    verdicts = Counter(run.estimate.verdict for run in runs)
    return {
        "system": runs[0].cell.system,
        "method": runs[0].cell.method,
        "runs": len(runs),
        "truth": fmean(run.truth for run in runs),
        "truth_error": root_mean_square([run.truth_error for run in runs]),
        "simulator_mae": simulators,
        "mae": error,
        "ratio": error / simulators,
        "covered": sum(run.covered for run in runs),
        **{verdict: verdicts[verdict] for verdict in ("supported", "weak", "unsupported")},
    }
