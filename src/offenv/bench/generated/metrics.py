"""`offenv bench metrics`: effort, tracking error and the chance of a fall, on generated stand-ins."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from statistics import fmean, median
from typing import Any

import numpy as np

from offenv.bench.cells import FORMAT_VERSION, Cell, Seeds
from offenv.bench.generated.families import draw
from offenv.bench.store import Key, Store
from offenv.bench.summary import Outcome, markdown
from offenv.bench.walking.suite import estimate_targets
from offenv.core.arrays import Array
from offenv.core.metrics import TERMINATION, Metric, MetricEstimate
from offenv.core.results import Estimate

# The families that can fall, with the columns that each is to bring to a goal.
_GOALS = {"quadrotor": {0: 2.0, 1: 1.0}, "pogo": {2: 2.0}, "car": {0: 0.0}, "biped": {1: 1.0}}
_SEEDS, _TRUTH_EPISODES = 10, 20_000


def _effort(obs: Array, action: Array, next_obs: Array) -> Array:
    return np.sum(action**2, axis=1)


def _tracking_error(goal: Mapping[int, float], obs: Array, action: Array, next_obs: Array) -> Array:
    return np.linalg.norm(next_obs[:, list(goal)] - list(goal.values()), axis=1)


def functions_of(family: str) -> dict[str, Callable[[Array, Array, Array], Array]]:
    """Each is averaged over an episode's steps."""
    return {"effort": _effort, "tracking_error": partial(_tracking_error, _GOALS[family])}


def run_metrics(episodes: int | None, seeds: Seeds, store: Store) -> Outcome:
    groups = []
    for repeat, family in product(seeds.repeats(_SEEDS), _GOALS):
        drawn = draw(family, Cell(family, "auto", 0, repeat).seed)
        size = episodes or drawn.episodes
        groups.append([Cell(f"metrics-{family}", "auto", size, repeat, target=name) for name in drawn.tasks])
    pairs: dict[tuple[str, str], list[tuple[MetricEstimate, float]]] = {}
    runs = store.measure(_Metrics(), groups, "Benchmark metrics")
    keys = [(_family(run.cell), run.cell.seed, run.cell.target) for run in runs]
    truths = store.records("true-metrics", _true_metrics, keys, "Finding the true metrics")
    for run, true_metrics in zip(runs, truths, strict=True):
        for name, truth in true_metrics.items():
            for label in (_family(run.cell), "all"):
                pairs.setdefault((name, label), []).append((run.estimate.metrics[name], truth))
    order = product(("effort", "tracking_error", TERMINATION), (*_GOALS, "all"))
    rows = [{"metric": name, "family": family, **metric_row(pairs[name, family])} for name, family in order]
    return Outcome(markdown(rows), {"format_version": FORMAT_VERSION, "task": "metrics", "rows": rows})


def metric_row(pairs: Sequence[tuple[MetricEstimate, float]]) -> dict[str, Any]:
    """Score estimates of a metric against their truths."""
    simulators = fmean(abs(each.sim_value - truth) for each, truth in pairs)
    error = fmean(abs(each.value - truth) for each, truth in pairs)
    return {
        "runs": len(pairs),
        "simulator_error": simulators,
        "error": error,
        "ratio": error / simulators if simulators else None,
        "held": fmean(each.interval[0] <= truth <= each.interval[1] for each, truth in pairs),
        "median_half-width": median((each.interval[1] - each.interval[0]) / 2 for each, _ in pairs),
        "unsupported": sum(each.verdict == "unsupported" for each, _ in pairs),
    }


def _true_metrics(family: str, seed: int, target: str) -> dict[str, float]:
    return draw(family, seed).tasks[target].true_means(functions_of(family), _TRUTH_EPISODES)


def _family(cell: Cell) -> str:
    return cell.system.removeprefix("metrics-")


class _Metrics:
    def truth_key(self, cell: Cell) -> Key:
        return cell.system, cell.repeat, cell.target

    def truth(self, cell: Cell) -> tuple[float, float]:
        return draw(_family(cell), cell.seed).tasks[str(cell.target)].truth(_TRUTH_EPISODES)

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        family = _family(cells[0])
        metrics = {name: Metric(each, "mean") for name, each in functions_of(family).items()}
        return estimate_targets(draw(family, cells[0].seed).tasks, cells, metrics=metrics)
