"""Measure the cells of one experiment, through the public functions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from offenv.api import evaluate, ground
from offenv.bench.cells import GUIDED, Cell, Measured, options_of
from offenv.bench.paper.experiment import Experiment
from offenv.bench.store import Key, Store
from offenv.bench.task import Task
from offenv.core.episodes import Logs
from offenv.core.results import Estimate
from offenv.grounding.simulator import GroundedSimulator
from offenv.simulators.open import open_simulator


def measure_cells(experiment: Experiment, cells: Iterable[Cell], store: Store) -> dict[Cell, Measured]:
    ordered = sorted(dict.fromkeys(cells), key=lambda cell: (_data_set(cell), cell.target))
    measured = store.measure(_Cells(experiment), [[cell] for cell in ordered], experiment.title)
    return {each.cell: each for each in measured}


def _data_set(cell: Cell) -> tuple[object, ...]:
    return cell.repeat, cell.episodes, cell.gap, cell.delta


class _Cells:
    """Keeps the latest data set and its groundings, which cells share. They come in that order."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._data_set, self._logs = experiment, (), Logs([])
        self._grounded: dict[bool, GroundedSimulator] = {}  # by whether parameters are fitted

    def truth_key(self, cell: Cell) -> Key:
        return cell.system, cell.gap, cell.target

    def truth(self, cell: Cell) -> tuple[float, float]:
        return self._task(cell).truth(self._experiment.truth_episodes)

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        return [self._estimate(cell) for cell in cells]

    def _task(self, cell: Cell) -> Task:
        assert cell.gap is not None and cell.delta is not None and cell.target is not None
        return self._experiment.tasks(cell.gap, cell.delta)[cell.target]

    def _estimate(self, cell: Cell) -> Estimate:
        task = self._task(cell)
        options, sim = options_of(cell.method, task.gamma, may_be_guided=True), open_simulator(task.simulator)
        if self._data_set != _data_set(cell):
            self._data_set, self._grounded = _data_set(cell), {}
            self._logs = self._experiment.logs(task, cell.episodes, cell.seed)
            if sim.can_score:  # targets may differ in their goal, and so in their rewards
                self._logs = Logs(replace(episode, rewards=None) for episode in self._logs)
        grounds = options["method"] in ("auto", "grounded") and not options["quick"] and sim.can_sync
        if grounds or cell.method == GUIDED:
            options["grounded"] = self._grounding(task, cell.seed, options.get("parameters"))
        options |= {"gamma": task.gamma, "horizon": task.horizon, "seed": cell.seed}
        return evaluate(task.policy, task.simulator, self._logs, **options)

    def _grounding(self, task: Task, seed: int, parameters: Any) -> GroundedSimulator:
        if (fitted := parameters is None) not in self._grounded:
            self._grounded[fitted] = ground(task.simulator, self._logs, seed=seed, parameters=parameters)
        return self._grounded[fitted]
