"""One checked request: a simulator, logs, policies and options, and the estimates that follow from them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from offenv.core.episodes import Logs
from offenv.core.errors import InputError
from offenv.core.options import check_options, check_seed, objective_for
from offenv.core.protocols import Actor
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.estimators.names import check_method, resolve
from offenv.estimators.problem import Doubt, Problem
from offenv.logs.prepare import prepare
from offenv.logs.read import read_logs
from offenv.policies.open import open_policy
from offenv.policies.scale_check import warn_if_unscaled
from offenv.rollouts.recorded import as_rollouts, warn_if_anothers
from offenv.rollouts.run import Rollouts, rehearse, roll_out
from offenv.rollouts.starts import insist_on_sync
from offenv.simulators.open import open_simulator
from offenv.simulators.recorded import AbsentPlant, RecordedSimulator
from offenv.trust.evidence import gather_evidence
from offenv.trust.judge import Case, judge
from offenv.trust.mistakes.search import find_mistakes
from offenv.trust.ranking import Entrant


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


class Study:
    def __init__(self, policies: Mapping[Any, Any], sim: Any, logs: Any, options: Options) -> None:
        """Everything that can be wrong with the input is found here, before any long fit."""
        check_options(options.gamma, options.horizon, options.confidence, options.starts)
        check_method(options.method, options.gamma, options.beta, options.readout)
        self._options, self.seed = options, check_seed(options.seed)
        elsewhere = {}
        if isinstance(sim, RecordedSimulator):
            elsewhere, logs = (
                {name: read_logs(sim.of(name, len(policies) == 1)) for name in policies},
                read_logs(logs),
            )
        self._plant = AbsentPlant(sim, list(elsewhere.values()), logs) if elsewhere else open_simulator(sim)
        self.confidence = float(options.confidence)
        self.objective = objective_for(options.gamma, options.horizon, self._plant.step_limit)
        self._actors: dict[str | None, Actor] = {
            name: open_policy(policy, self._plant.layout, _called(name)) for name, policy in policies.items()
        }
        self.logs = prepare(logs, self._plant)
        if options.starts == "logs":
            insist_on_sync(self._plant, "Starting from the logs")
        self._recorded = {name: self._read_rollouts(name, episodes) for name, episodes in elsewhere.items()}
        for name, actor in self._actors.items():
            if not elsewhere:
                rehearse(actor, self._plant, stream(self.seed, "rehearsal"))
            warn_if_unscaled(actor, self._plant.layout, self.logs, _called(name))

    def _read_rollouts(self, name: str | None, episodes: Logs) -> Rollouts:
        what = f"The rollouts of {_called(name)}"
        try:
            steps = prepare(episodes, self._plant)
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        warn_if_anothers(self._actors[name], steps, what)
        return as_rollouts(steps, self.objective, stream(self.seed, "rollouts"), what)

    def estimate(self, names: Iterable[str | None], logs: Transitions) -> list[tuple[Estimate, Entrant]]:
        """Some of the policies, from some of the logs."""
        options = self._options
        starts = logs.observation[logs.first_rows] if options.starts == "logs" else None
        objective = replace(self.objective, starts=starts)
        problem = Problem(self._plant, logs, objective, self.seed, options.beta, options.readout)
        mistakes = find_mistakes(self._plant, logs, self.seed)
        try:
            found = []
            for case in self._cases(problem, names, mistakes):
                estimate = replace(judge(case, self.confidence), evidence=gather_evidence(case))
                found.append((estimate, Entrant.of(estimate, case.finding)))
        except InputError as error:
            causes = [each.reason for each in mistakes if isinstance(each, Doubt)]
            if not causes:
                raise
            raise InputError(f"{error} This may be why: {causes[0]}") from error
        return found

    def _cases(
        self, problem: Problem, names: Iterable[str | None], mistakes: list[Doubt | str]
    ) -> Iterator[Case]:
        method, prepare_method = resolve(self._options.method, self._plant)
        estimator = prepare_method(problem)
        for name in names:
            actor, rng = self._actors[name], stream(self.seed, "rollouts")
            simulated = self._recorded.get(name) or roll_out(
                actor, self._plant, problem.objective, rng, label="Running the simulator"
            )
            yield Case(problem, actor, name, method, simulated, estimator(actor, simulated), mistakes)


def _called(name: str | None) -> str:
    return "the policy" + f" {name!r}" * (name is not None)
