"""One checked request: a simulator, logs, policies and options, and the estimates that follow from them."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import serial_algebra, usable_cores
from offenv.core.episodes import Logs
from offenv.core.errors import InputError
from offenv.core.options import check_options, check_seed, objective_for
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.estimators.names import check_method, resolve
from offenv.estimators.problem import Doubt, Estimator, Memo, Problem
from offenv.grounding.simulator import grounding_in
from offenv.logs.prepare import prepare
from offenv.logs.read import read_logs
from offenv.parallel.workers import Workers, in_order
from offenv.policies.open import open_policy, recognised
from offenv.policies.scale_check import warn_if_unscaled
from offenv.rollouts.recorded import as_rollouts, warn_if_anothers
from offenv.rollouts.run import Rollouts, dry_run, hurried, roll_out
from offenv.rollouts.starts import require_sync
from offenv.simulators.open import open_simulator
from offenv.simulators.recorded import AbsentSimulator, RecordedSimulator
from offenv.simulators.trace import trace
from offenv.trust.evidence import gather_evidence
from offenv.trust.judge import Case, judge
from offenv.trust.mistakes.search import find_mistakes
from offenv.trust.ranking import ErrorComponents

Name = str | None


@dataclass(frozen=True)
class Options:
    gamma: float
    horizon: float | None
    method: str
    confidence: float
    seed: int
    starts: str
    beta: str
    readout: str
    quick: bool


@dataclass(frozen=True, eq=False)
class Fold:
    """Some of the policies, to be estimated from some of the episodes."""

    names: Sequence[Name]
    episodes: Array | None = None  # None is all


@dataclass(eq=False)
class _Groundwork:
    """What no policy affects. It is done on one worker and sent to the others."""

    episodes: Array | None
    mistakes: list[Doubt | str]
    kept: dict[Hashable, Any]


class Study:
    def __init__(
        self, policies: Mapping[Any, Any], sim: Any, logs: Any, options: Options, grounded: Any = None
    ) -> None:
        """Everything that can be wrong with the input is found here, before any long fit."""
        check_options(options.gamma, options.horizon, options.confidence, options.starts, options.quick)
        check_method(options.method, options.gamma, options.beta, options.readout)
        usable_cores()
        self._options, self.seed = options, check_seed(options.seed)
        elsewhere = {}
        if isinstance(sim, RecordedSimulator):
            elsewhere, logs = (
                {name: read_logs(sim.of(name, len(policies) == 1)) for name in policies},
                read_logs(logs),
            )
            sim = AbsentSimulator(sim, list(elsewhere.values()), logs)
        self._sim, self._policies = sim, {name: recognised(policy) for name, policy in policies.items()}
        self._simulator = self._open_simulator()
        self.confidence = float(options.confidence)
        self.objective = objective_for(options.gamma, options.horizon, self._simulator.step_limit)
        self._actors = self._open_actors()
        self.logs = prepare(logs, self._simulator)
        if options.starts == "logs":
            require_sync(self._simulator, "Starting from the logs")
        self._recorded = {name: self._read_rollouts(name, episodes) for name, episodes in elsewhere.items()}
        for name, policy in self._actors.items():
            if not elsewhere:
                dry_run(policy, self._simulator, stream(self.seed, "rehearsal"))
            warn_if_unscaled(policy, self._simulator.spec, self.logs, _called(name))
        self._given: dict[Hashable, Any] = {}
        if grounded is not None:
            if options.method not in ("auto", "grounded"):
                raise InputError(f"The method {options.method!r} uses no grounded simulator. Leave one out.")
            self._given["grounding"] = grounding_in(grounded, self._simulator, self.logs)
        self._latest: tuple[_Groundwork, Problem, Estimator] | None = None

    def _open_simulator(self) -> BatchedSimulator:
        if isinstance(self._sim, AbsentSimulator):
            return self._sim
        sim = open_simulator(self._sim)
        return hurried(sim) if self._options.quick else sim

    def _open_actors(self) -> dict[Name, Policy]:
        spec = self._simulator.spec
        return {name: open_policy(policy, spec, _called(name)) for name, policy in self._policies.items()}

    def _read_rollouts(self, name: Name, episodes: Logs) -> Rollouts:
        what = f"The rollouts of {_called(name)}"
        try:
            steps = prepare(episodes, self._simulator)
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        warn_if_anothers(self._actors[name], steps, what)
        return as_rollouts(steps, self.objective, stream(self.seed, "rollouts"), what)

    def estimate(
        self, folds: Sequence[Fold], workers: Workers
    ) -> dict[Name, tuple[Estimate, ErrorComponents]]:
        study = workers.share(self)
        laid = in_order(
            workers, [(Study._lay, study, fold.episodes) for fold in folds], "Learning from the logs"
        )
        calls = [
            (Study._estimate, study, groundwork, name)
            for fold, groundwork in zip(folds, map(workers.share, laid), strict=True)
            for name in fold.names
        ]
        return dict(zip((call[-1] for call in calls), in_order(workers, calls, "Policies"), strict=True))

    def _lay(self, episodes: Array | None) -> _Groundwork:
        with serial_algebra():
            groundwork = _Groundwork(episodes, [], dict(self._given))
            groundwork.mistakes = find_mistakes(self._simulator, self._problem(groundwork).logs, self.seed)
            with _blaming(groundwork.mistakes):
                self._prepared(groundwork)
            return groundwork

    def _estimate(self, groundwork: _Groundwork, name: Name) -> tuple[Estimate, ErrorComponents]:
        with serial_algebra(), _blaming(groundwork.mistakes):
            (problem, estimator), policy = self._prepared(groundwork), self._actors[name]
            simulated = self._recorded.get(name) or roll_out(
                policy,
                self._simulator,
                problem.objective,
                stream(self.seed, "rollouts"),
                label="Running the simulator",
            )
            method, raw = resolve(self._options.method, self._simulator)[0], estimator(policy, simulated)
            case = Case(problem, policy, name, method, simulated, raw, groundwork.mistakes)
            estimate = replace(judge(case, self.confidence), evidence=gather_evidence(case))
            return estimate, ErrorComponents.of(estimate, raw)

    def _problem(self, groundwork: _Groundwork) -> Problem:
        logs, options = self.logs, self._options
        if groundwork.episodes is not None:
            logs = logs.beginnings(groundwork.episodes, len(logs))
        starts = logs.observation[logs.first_rows] if options.starts == "logs" else None
        objective, kept = replace(self.objective, starts=starts), Memo(groundwork.kept)
        return Problem(
            self._simulator,
            logs,
            objective,
            self.seed,
            options.beta,
            options.readout,
            kept,
            quick=options.quick,
        )

    def _prepared(self, groundwork: _Groundwork) -> tuple[Problem, Estimator]:
        if self._latest is None or self._latest[0] is not groundwork:
            problem = self._problem(groundwork)
            self._latest = groundwork, problem, resolve(self._options.method, self._simulator)[1](problem)
        return self._latest[1:]

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens the simulator and the policies for itself, and checks that they are the same."""
        with warnings.catch_warnings(action="ignore"):
            once, again = self._traces(self._simulator), self._traces(self._open_simulator())
        repeatable = {name: each for name, each in once.items() if np.array_equal(each, again[name])}
        return vars(self) | {"_simulator": None, "_actors": None, "_latest": None, "traces": repeatable}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with warnings.catch_warnings(action="ignore"):  # the sender has shown them
            self._simulator = self._open_simulator()
            self._actors = self._open_actors()
        found = self._traces(self._simulator)
        for name, expected in state["traces"].items():
            if found[name].shape != expected.shape or not np.allclose(found[name], expected, 1e-3, 1e-4):
                raise InputError(
                    f"On a worker, the simulator or {_called(name)} behaves differently. Give workers the "
                    "same files and packages, and make every change to the simulator in the function that "
                    "makes it."
                )

    def _traces(self, sim: BatchedSimulator) -> dict[Name, Array]:
        return {} if self._recorded else {name: trace(sim, a) for name, a in self._actors.items()}


@contextmanager
def _blaming(mistakes: list[Doubt | str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        causes = [each.reason for each in mistakes if isinstance(each, Doubt)]
        if not causes:
            raise
        raise InputError(f"{error} This may be why: {causes[0]}") from error


def _called(name: Name) -> str:
    return "the policy" + f" {name!r}" * (name is not None)
