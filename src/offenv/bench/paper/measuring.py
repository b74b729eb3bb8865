"""Measure the cells of one experiment, doing once whatever several of them share."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

from offenv.bench.cells import Cell, Measured, options_of
from offenv.bench.paper.experiment import Experiment
from offenv.bench.store import Key, Store
from offenv.bench.task import Task
from offenv.core.episodes import Logs
from offenv.core.objective import Objective
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.estimators.names import resolve
from offenv.estimators.problem import Memo, Problem
from offenv.logs.prepare import prepare
from offenv.policies.open import open_policy
from offenv.rollouts.run import Rollouts, hurried, roll_out
from offenv.simulators.open import open_simulator
from offenv.trust.judge import Case, judge
from offenv.trust.mistakes.search import find_mistakes

_CONFIDENCE = 0.9


class _Target:
    """A policy and the simulator. Its rollouts there owe nothing to the logs, so data sets share them."""

    def __init__(self, task: Task, quick: bool) -> None:
        sim = open_simulator(task.simulator)
        self.sim = hurried(sim) if quick else sim
        self.policy = open_policy(task.policy, self.sim.spec)
        self.objective = Objective(task.gamma, int(task.horizon))

    @cached_property
    def simulated(self) -> Rollouts:
        return roll_out(self.policy, self.sim, self.objective, stream(0, "rollouts"))


def measure_cells(experiment: Experiment, cells: Iterable[Cell], store: Store) -> dict[Cell, Measured]:
    ordered = sorted(dict.fromkeys(cells), key=lambda cell: (_data_set(cell), cell.target))
    measured = store.measure(_Cells(experiment), [[cell] for cell in ordered], experiment.title)
    return {each.cell: each for each in measured}


def _data_set(cell: Cell) -> tuple[object, ...]:
    return cell.repeat, cell.episodes, cell.gap, cell.delta


class _Cells:
    """Keeps the work on the latest data set and target, since cells come in that order."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._by_all = experiment, Memo({})
        self._latest: dict[str, tuple[Hashable, Memo]] = {}

    def truth_key(self, cell: Cell) -> Key:
        return cell.system, cell.gap, cell.target

    def truth(self, cell: Cell) -> tuple[float, float]:
        return self._task(cell).truth(self._experiment.truth_episodes)

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]:
        return [self._estimate(cell) for cell in cells]

    def _task(self, cell: Cell) -> Task:
        assert cell.gap is not None and cell.delta is not None and cell.target is not None
        return self._experiment.tasks(cell.gap, cell.delta)[cell.target]

    def _memo(self, level: str, key: Hashable) -> Memo:
        if level not in self._latest or self._latest[level][0] != key:
            self._latest[level] = key, Memo({})
        return self._latest[level][1]

    def _estimate(self, cell: Cell) -> Estimate:
        task = self._task(cell)
        options = options_of(cell.method, task.gamma)
        quick = options["quick"]
        target = self._by_all.once((cell.target, quick), partial(_Target, task, quick))
        by_data_set = self._memo(f"data set, quick {quick}", _data_set(cell))
        by_target = self._memo(f"target, quick {quick}", (_data_set(cell), cell.target))
        logs = by_data_set.once("logs", partial(self._experiment.logs, task, cell.episodes, cell.seed))
        if target.sim.can_score:  # targets may differ in their goal, and so in their rewards
            logs = Logs(replace(episode, rewards=None) for episode in logs)
        problem = Problem(
            target.sim,
            by_target.once("logs", partial(prepare, logs, target.sim)),
            target.objective,
            cell.seed,
            options["beta"],
            options["readout"],
            by_data_set,
            by_target,
            quick,
        )
        method, prepare_method = resolve(options["method"], target.sim)
        raw = prepare_method(problem)(target.policy, target.simulated)
        mistakes = by_data_set.once("mistakes", partial(find_mistakes, target.sim, problem.logs, cell.seed))
        return judge(Case(problem, target.policy, None, method, target.simulated, raw, mistakes), _CONFIDENCE)
