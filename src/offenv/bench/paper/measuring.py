"""Measure the cells of one experiment, doing once whatever several of them share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

from offenv.bench.cells import Cell, Measured, Store, options_of
from offenv.bench.paper.experiment import Experiment
from offenv.bench.task import Task
from offenv.core.episodes import Logs
from offenv.core.objective import Objective
from offenv.core.progress import stage
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.estimators.names import resolve
from offenv.estimators.problem import Memo, Problem
from offenv.logs.prepare import prepare
from offenv.policies.open import open_policy
from offenv.rollouts.run import Rollouts, roll_out
from offenv.simulators.open import open_simulator
from offenv.trust.judge import Case, judge
from offenv.trust.mistakes.search import find_mistakes

_CONFIDENCE = 0.9


class _Target:
    """A policy and the simulator. Its rollouts there owe nothing to the logs, so data sets share them."""

    def __init__(self, task: Task) -> None:
        self.plant = open_simulator(task.simulator)
        self.actor = open_policy(task.policy, self.plant.layout)
        self.objective = Objective(task.gamma, int(task.horizon))

    @cached_property
    def simulated(self) -> Rollouts:
        return roll_out(self.actor, self.plant, self.objective, stream(0, "rollouts"))


@dataclass(frozen=True, eq=False)
class _Shared:
    by_all: Memo
    by_data_set: Memo
    by_target: Memo  # within a data set


def measure_cells(experiment: Experiment, cells: Iterable[Cell], store: Store) -> dict[Cell, Measured]:
    def data_set(cell: Cell) -> tuple[object, ...]:
        return cell.repeat, cell.episodes, cell.gap, cell.delta

    ordered = sorted(dict.fromkeys(cells), key=lambda cell: (data_set(cell), cell.target))
    measured, by_all = {}, Memo({})
    with stage(experiment.title, len(ordered)) as advance:
        for _, of_data_set in groupby(ordered, data_set):
            by_data_set = Memo({})
            for _, of_target in groupby(of_data_set, lambda cell: cell.target):
                shared = _Shared(by_all, by_data_set, Memo({}))
                for cell in of_target:
                    measured[cell] = store.cell(cell, partial(_measure, experiment, cell, shared, store))
                    advance(1)
    return measured


def _measure(experiment: Experiment, cell: Cell, shared: _Shared, store: Store) -> Measured:
    assert cell.gap is not None and cell.delta is not None and cell.target is not None
    task = experiment.tasks(cell.gap, cell.delta)[cell.target]
    target = shared.by_all.once(cell.target, partial(_Target, task))

    def transitions() -> Transitions:
        logs = shared.by_data_set.once("logs", partial(experiment.logs, task, cell.episodes, cell.seed))
        # Where targets differ in their goal, the simulator's `score` gives each its own rewards.
        unscored = Logs(replace(episode, rewards=None) for episode in logs)
        return prepare(unscored if target.plant.can_score else logs, target.plant)

    options = options_of(cell.method, task.gamma)
    problem = Problem(
        target.plant,
        shared.by_target.once("logs", transitions),
        target.objective,
        cell.seed,
        options["beta"],
        options["readout"],
        shared.by_data_set,
        shared.by_target,
    )
    method, prepare_method = resolve(options["method"], target.plant)
    finding = prepare_method(problem)(target.actor, target.simulated)
    mistakes = shared.by_data_set.once(
        "mistakes", partial(find_mistakes, target.plant, problem.logs, cell.seed)
    )
    estimate = judge(
        Case(problem, target.actor, None, method, target.simulated, finding, mistakes), _CONFIDENCE
    )
    truth = store.truth((cell.system, cell.gap, cell.target), partial(task.truth, experiment.truth_episodes))
    return Measured(cell, estimate, *truth)
