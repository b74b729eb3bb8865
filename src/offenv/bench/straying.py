"""Policies that stray from the logs, on stand-ins that differ most where the logs do not go."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from offenv.api import compare, evaluate
from offenv.bench.cells import Cell, Measured, options_of
from offenv.bench.machines import Feedback, Lifter, Slider, Swing
from offenv.bench.store import Key, Store
from offenv.bench.task import Task
from offenv.core.episodes import Episode
from offenv.core.results import Estimate, Region
from offenv.core.seeds import stream

_EXTRA, _POOL = 10, 200  # episodes
_TRUTH_EPISODES = 20_000
_OVERLAPS = ((0.95, 1.0), (0.85, 0.95), (0.5, 0.85), (0.0, 0.5))


def _slide_to(real: Slider, aim: float, dither: float = 0.0) -> Task:
    controllers = {"soft": Feedback((2.0, 1.5), 0.8), "stiff": Feedback((5.0, 2.5), 0.8)}
    return Task(Slider(), real, Feedback((4.0, 2.5), dither, aim), controllers, horizon=60)


def _lift_to(aim: float, dither: float = 0.0) -> Task:
    controllers = {"gentle": Lifter(5, 3, 4, 0.8), "firm": Lifter(10, 3, 4, 0.8)}
    return Task(
        Swing(), Swing(gravity=12.0, drag=1.0, jitter=1.0), Lifter(8, 3, dither, aim), controllers, 60
    )


# From where the policy aims, and its dither, to a task. The logs' controllers aim at the first of these.
_SYSTEMS: dict[str, tuple[Callable[..., Task], Sequence[float]]] = {
    "stiffening-spring": (partial(_slide_to, Slider(stiffening=0.4, gusts=0.3)), (0, 0.3, 0.6, 1, 1.5, 2.5)),
    "hidden-slope": (partial(_slide_to, Slider(mass=1.3, slope=1.5, gusts=0.3)), (0, 0.3, 0.6, 1, 1.5, 2.5)),
    "higher-swing": (_lift_to, (0.8, 1.0, 1.2, 1.5, 2.0, 2.5)),
}
_ADVISED = {"stiffening-spring": 1.5, "higher-swing": 2.0}


class _Aims:
    """One data set's cells, for each aim."""

    def truth_key(self, cell: Cell) -> Key:
        return cell.system, cell.target

    def truth(self, cell: Cell) -> tuple[float, float]:
        system, aim = self.truth_key(cell)
        return _SYSTEMS[system][0](float(aim)).truth(_TRUTH_EPISODES)

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        (make, aims), first = _SYSTEMS[cells[0].system], cells[0]
        task, policies = make(aims[0]), {str(aim): make(aim).policy for aim in aims}
        logs, options = task.logs(first.episodes, first.seed), options_of(first.method, task.gamma)
        found = compare(policies, task.simulator, logs, horizon=task.horizon, seed=first.seed, **options)
        return [found[str(cell.target)] for cell in cells]


class _Additions(_Aims):
    """One data set's cells, for each way to log more. The first adds nothing, and gives the advice."""

    def truth_key(self, cell: Cell) -> Key:
        return cell.system, str(_ADVISED[cell.system])

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        before = self._estimate(cells[0], ())
        return [before, *(self._estimate(cell, before.log_next) for cell in cells[1:])]

    def _estimate(self, cell: Cell, advice: Sequence[Region]) -> Estimate:
        make, aims = _SYSTEMS[cell.system]
        task, rng = make(_ADVISED[cell.system]), stream(cell.seed, "aims")
        logs, extra = task.logs(cell.episodes, cell.seed), []
        if cell.target == "same-kind":
            extra = task.logs(_EXTRA, cell.seed + 10_000)
        elif cell.target != "before":
            # What a team could do: run controllers with other aims, and keep those that go where asked.
            varied = {
                f"aim {i}": make(aim, 1.0).policy
                for i, aim in enumerate(rng.uniform(-1, 1, _POOL) * aims[-1])
            }
            extra = list(replace(task, controllers=varied).logs(_POOL, cell.seed))
            if cell.target == "suggested":
                extra.sort(key=lambda episode: -_time_within(advice, episode, task))
        logs, options = logs + extra[:_EXTRA], options_of(cell.method, task.gamma)
        return evaluate(task.policy, task.simulator, logs, horizon=task.horizon, seed=cell.seed, **options)


def overlap_rows(method: str, episodes: int, repeats: range, store: Store) -> list[dict[str, Any]]:
    data_sets = [
        [Cell(system, method, episodes, repeat, target=str(aim)) for aim in aims]
        for system, (_, aims) in _SYSTEMS.items()
        for repeat in repeats
    ]
    runs = store.measure(_Aims(), data_sets, "Benchmark overlap")
    groups = {
        f"{low:.0%} to {high:.0%}": [r for r in runs if low <= min(r.estimate.overlap, 0.999) < high]
        for low, high in _OVERLAPS
    }
    return [
        {"method": method, "overlap": label, **_verdicts(group)}
        for label, group in (groups | {"all": runs}).items()
    ]


def _verdicts(runs: Sequence[Measured]) -> dict[str, int]:
    verdicts = [run.estimate.verdict for run in runs]
    far_off = [run.estimate.verdict for run in runs if abs(run.error) > 2 * run.half_width]
    counts = {verdict: verdicts.count(verdict) for verdict in ("supported", "weak", "unsupported")}
    return {
        "runs": len(runs),
        "covered": sum(run.covered for run in runs),
        **counts,
        "supported_but_far_off": far_off.count("supported"),
    }


def advice_rows(method: str, episodes: int, repeats: range, store: Store) -> list[dict[str, Any]]:
    """The interval's half-width after ten more episodes, chosen in three ways."""
    kinds = ("before", "same-kind", "varied", "suggested")
    data_sets = [
        [Cell(system, method, episodes, repeat, target=kind) for kind in kinds]
        for system in _ADVISED
        for repeat in repeats
    ]
    runs, rows = store.measure(_Additions(), data_sets, "Benchmark advice"), []
    for system in _ADVISED:
        for kind in kinds:
            own = [run for run in runs if (run.cell.system, run.cell.target) == (system, kind)]
            half_width = float(np.median([run.half_width for run in own]))
            rows.append(
                {
                    "system": system,
                    "method": method,
                    "logs": kind,
                    "median_half-width": half_width,
                    "runs": len(own),
                    "covered": sum(run.covered for run in own),
                }
            )
    return rows


def _time_within(regions: Sequence[Region], episode: Episode, task: Task) -> float:
    columns = dict(zip(task.simulator.observation_names, episode.observations[:-1].T, strict=True))
    columns["action_0"] = episode.actions[:, 0]
    return sum(
        region.share
        * np.all(
            [(low <= columns[name]) & (columns[name] <= high) for name, (low, high) in region.ranges.items()],
            axis=0,
        ).mean()
        for region in regions
    )
