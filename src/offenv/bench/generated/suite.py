"""`offenv bench generated`: how often intervals hold, how wide they are, and what the verdicts are worth."""

from collections.abc import Sequence
from itertools import product
from statistics import fmean, median
from typing import Any

from offenv.bench.cells import FORMAT_VERSION, Cell, Measured, Seeds, options_of
from offenv.bench.generated.families import DEVELOPMENT, REPORTED, draw
from offenv.bench.store import Key, Store
from offenv.bench.summary import Outcome, log10_mse, markdown, root_mean_square
from offenv.bench.walking.suite import estimate_targets
from offenv.core.results import Estimate

GENERATED_SUITES = {"generated": REPORTED, "generated-development": DEVELOPMENT}
_SEEDS = 11
_SLOW, _SLOW_SHARE = "hopper", 4  # it takes ten times as long as the rest, and gets one seed in four
_GOOD = 0.1  # an answer is good if its error is within this share of the simulator's


def run_generated(
    name: str, methods: list[str] | None, episodes: int | None, seeds: Seeds, store: Store
) -> Outcome:
    methods, groups = methods or ["auto"], []
    for repeat, (method, family) in product(seeds.repeats(_SEEDS), product(methods, GENERATED_SUITES[name])):
        options_of(method, 1.0)
        if family != _SLOW or repeat % _SLOW_SHARE == 0:
            drawn = draw(family, Cell(family, method, 0, repeat).seed)
            size = episodes or drawn.episodes
            groups.append([Cell(family, method, size, repeat, target=target) for target in drawn.tasks])
    measured = store.measure(_Generated(), groups, f"Benchmark {name}")
    by_method = {method: [run for run in measured if run.cell.method == method] for method in methods}
    rows = [row for runs in by_method.values() for row in interval_rows(runs)]
    errors = {method: log10_mse(runs) for method, runs in by_method.items()}
    return Outcome(
        markdown(rows), {"format_version": FORMAT_VERSION, "task": name, "log10_mse": errors, "rows": rows}
    )


class _Generated:
    def truth_key(self, cell: Cell) -> Key:
        return cell.system, cell.repeat, cell.target

    def truth(self, cell: Cell) -> tuple[float, float]:
        drawn = draw(cell.system, cell.seed)
        return drawn.tasks[str(cell.target)].truth(drawn.truth_episodes)

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        return estimate_targets(draw(cells[0].system, cells[0].seed).tasks, cells)


def interval_rows(runs: Sequence[Measured]) -> list[dict[str, Any]]:
    """Return a row for each family, and then one for all, in which each family's score weighs the same."""
    families = dict.fromkeys(run.cell.system for run in runs)
    rows = [_row(family, [run for run in runs if run.cell.system == family]) for family in families]
    overall = {key: fmean(row[key] for row in rows) for key in ("error_ratio", "interval_score")}
    widest = max(row["half-width_/_rmse"] for row in rows)
    return [*rows, _row("all", runs) | overall | {"half-width_/_rmse": widest}]


def _row(family: str, runs: Sequence[Measured]) -> dict[str, Any]:
    simulators = fmean(abs(run.estimate.sim_value - run.truth) for run in runs)
    supported = [run for run in runs if run.estimate.verdict == "supported"]
    good = [run for run in runs if abs(run.error) <= _GOOD * abs(run.estimate.sim_value - run.truth)]
    error = root_mean_square([run.error for run in runs])
    return {
        "family": family,
        "method": runs[0].cell.method,
        "runs": len(runs),
        "error_ratio": fmean(abs(run.error) for run in runs) / simulators,
        "held": fmean(run.covered for run in runs),
        "half-width_/_rmse": median(run.half_width for run in runs) / error,
        "interval_score": fmean(map(_interval_score, runs)) / simulators,
        "supported": len(supported),
        "of_them_held": sum(run.covered for run in supported),
        "unsupported": sum(run.estimate.verdict == "unsupported" for run in runs),
        "good": len(good),
        "of_them_answered": sum(run.estimate.verdict != "unsupported" for run in good),
    }


def _interval_score(run: Measured) -> float:
    """Return the width, plus 2 / alpha times any miss (Gneiting and Raftery, 2007)."""
    low, high = run.estimate.interval
    return high - low + 2 / (1 - run.estimate.confidence) * max(low - run.truth, run.truth - high, 0)
