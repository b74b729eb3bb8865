"""One checked request: a simulator, logs, policies and options, and the estimates that follow from them."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offenv.checks.mistakes import find_mistakes
from offenv.checks.screening import screen, with_mistakes
from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.cores import serial_algebra, usable_cores
from offenv.core.diagnostics import Diagnostic
from offenv.core.episodes import Logs
from offenv.core.errors import InputError
from offenv.core.objective import objective_for
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.estimators.contributions import contributions
from offenv.estimators.names import check_method, resolve
from offenv.estimators.problem import Estimator, Problem
from offenv.estimators.simulated import simulate_and_estimate
from offenv.grounding.choice import require_fittable
from offenv.grounding.simulator import saved_in
from offenv.logs.prepare import prepare
from offenv.logs.read import read_logs
from offenv.parallel.workers import Workers, in_order
from offenv.policies.open import open_policy, recognised
from offenv.policies.scale_check import warn_if_unscaled
from offenv.rollouts.recorded import as_rollouts, warn_if_anothers
from offenv.rollouts.run import Rollouts, dry_run
from offenv.rollouts.starts import require_sync
from offenv.rollouts.user_metrics import open_metrics
from offenv.simulators.open import open_simulator
from offenv.simulators.recorded import AbsentSimulator, RecordedSimulator
from offenv.simulators.trace import trace
from offenv.trust.advice import MOST_REGIONS
from offenv.trust.calibration import Calibration
from offenv.trust.conditions import Columns, open_columns
from offenv.trust.evaluation import Evaluation
from offenv.trust.evidence import gather_evidence
from offenv.trust.ranking import ErrorComponents
from offenv.trust.sensitivity import parameters_to_pin
from offenv.trust.verdict import finalize

Name = str | None


@dataclass(frozen=True, eq=False)
class Fold:
    """Some of the policies, to be estimated from some of the episodes."""

    names: Sequence[Name]
    episodes: Array | None = None  # None is all


@dataclass(eq=False)
class Fit:
    """The work on one fold's logs that no policy affects. It is done on one worker and sent to the others."""

    episodes: Array | None
    mistakes: list[Diagnostic]  # in the set-up, and faults in the logs
    fits: dict[str, Any]


class Study:
    """One checked request. `evaluate`, `compare` and `backtest` all run through it."""

    def __init__(
        self,
        policies: Mapping[Any, Any],
        sim: Any,
        logs: Any,
        options: Mapping[str, Any],
        grounded: Any = None,
    ) -> None:
        """Open and check the input, so that a fault is found before any long fit."""
        check_method(options)
        usable_cores()
        self._options, self.seed = {**options, "calibration": None}, options["seed"]
        self._calibration = None if options["calibration"] is None else Calibration.of(options["calibration"])
        self._budget = Budget.of(options["quick"], options["max_rollouts"], options["min_rollouts"])
        self._chosen, elsewhere = options["parameters"], {}
        if isinstance(sim, RecordedSimulator):
            if self._chosen:
                raise InputError(
                    "Files of rollouts have no parameters to fit. Leave `parameters` out, or pass the "
                    "simulator itself."
                )
            elsewhere, logs = (
                {name: read_logs(sim.of(name, len(policies) == 1)) for name in policies},
                read_logs(logs),
            )
            sim = AbsentSimulator(sim, list(elsewhere.values()), logs)
        self._sim, self._policies = sim, {name: recognised(policy) for name, policy in policies.items()}
        saved, saved_name = None, None
        if grounded is not None:
            if options["method"] not in ("auto", "grounded", "beta-dice"):
                raise InputError(
                    f"The method {options['method']!r} uses no grounded simulator. Leave one out."
                )
            saved, saved_name = saved_in(grounded)
            self._chosen = saved.choice(self._chosen, saved_name)
        self._simulator = (
            self._open_simulator() if saved is None or elsewhere else saved.open(sim, saved_name)
        )
        if self._chosen and not elsewhere:
            require_sync(self._simulator, "Fitting `parameters`")
            require_fittable(self._simulator, self._chosen)
        if self._calibration is not None:
            self._calibration.require_method(resolve(options["method"], self._simulator)[0])
        self.objective = objective_for(options["gamma"], options["horizon"], self._simulator.step_limit)
        self._opened, self._metrics = self._open_policies(), open_metrics(options["metrics"], self._simulator)
        screened = screen(logs, self._simulator)
        self.logs = screened.logs
        self._open_columns()
        if options["starts"] == "logs":
            require_sync(self._simulator, "Starting from the logs")
        self._recorded = {name: self._read_rollouts(name, episodes) for name, episodes in elsewhere.items()}
        for name, policy in self._opened.items():
            if not elsewhere:
                dry_run(policy, self._simulator, stream(self.seed, "rehearsal"), self._metrics)
            warn_if_unscaled(policy, self._simulator.spec, screened.logs, _called(name))
        self._given: dict[str, Any] = {}
        if saved is not None:
            grounding, screened = saved.grounding_for(
                self._simulator, screened, saved_name, self.seed, self._budget
            )
            self._given["grounding"] = grounding
            if saved.traces is not None:
                self._given["traces"] = saved.traces
        self.logs, self._faults, self._uncut = screened.logs, screened.diagnostics, screened.uncut
        self._latest: tuple[Fit, Problem, Estimator] | None = None

    def _open_simulator(self) -> BatchedSimulator:
        if isinstance(self._sim, AbsentSimulator):
            return self._sim
        return open_simulator(self._sim, self._chosen)

    def _open_policies(self) -> dict[Name, Policy]:
        spec = self._simulator.spec
        return {name: open_policy(policy, spec, _called(name)) for name, policy in self._policies.items()}

    def _open_columns(self) -> Columns | None:
        by = self._options["by"]
        return None if by is None else open_columns(by, self._simulator.spec, self.logs)

    def _read_rollouts(self, name: Name, episodes: Logs) -> Rollouts:
        what = f"The rollouts of {_called(name)}"
        try:
            steps = prepare(episodes, self._simulator)
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        warn_if_anothers(self._opened[name], steps, what)
        return as_rollouts(steps, self.objective, self._metrics, stream(self.seed, "rollouts"), what)

    def estimate(
        self, folds: Sequence[Fold], workers: Workers
    ) -> dict[Name, tuple[Estimate, ErrorComponents]]:
        """Fit each fold's logs once, and then estimate each of its policies."""
        study = workers.share(self)
        fits = fit_each(study, [fold.episodes for fold in folds], workers)
        calls = [
            (Study.estimate_one, study, fit, name)
            for fold, fit in zip(folds, fits, strict=True)
            for name in fold.names
        ]
        return dict(zip((call[-1] for call in calls), in_order(workers, calls, "Policies"), strict=True))

    def fit(self, episodes: Array | None) -> Fit:
        with serial_algebra():
            fit = Fit(episodes, [], dict(self._given))
            mistakes = find_mistakes(
                self._simulator, self._uncut or self._problem(fit).logs, self.seed, self._budget
            )
            fit.mistakes = with_mistakes(self._faults, mistakes)
            with naming_likely_cause(fit.mistakes):
                self._prepared(fit)
            return fit

    def open(self, policy: Any) -> Policy:
        """Check a policy that was made after the study was."""
        return open_policy(policy, self._simulator.spec)

    def problem(self, fit: Fit) -> Problem:
        return self._prepared(fit)[0]

    def require_grounding(self, purpose: str) -> None:
        if self._options["method"] not in ("auto", "grounded"):
            raise InputError(f"{purpose} runs in the grounded simulator. Leave the method out.")
        require_sync(self._simulator, purpose)

    def estimate_one(
        self, fit: Fit, name: Name, policy: Policy | None = None
    ) -> tuple[Estimate, ErrorComponents]:
        """Estimate the policy `name`, or else the one that is given."""
        with serial_algebra(), naming_likely_cause(fit.mistakes):
            (problem, estimator), policy = self._prepared(fit), policy or self._opened[name]
            method = resolve(self._options["method"], self._simulator)[0]
            if (simulated := self._recorded.get(name)) is None:
                simulated, raw = simulate_and_estimate(problem, policy, method, estimator)
            else:
                raw = estimator(policy, simulated)
            evaluation = Evaluation(problem, policy, name, method, simulated, raw, fit.mistakes)
            estimate = finalize(evaluation, self._options["confidence"], self._calibration)
            estimate = replace(estimate, evidence=gather_evidence(evaluation))
            if fit.episodes is None:  # a backtest's folds only score their predictions
                estimate = replace(
                    estimate,
                    contributions=contributions(problem, policy, simulated, raw, estimate),
                    log_next=(*parameters_to_pin(evaluation, estimate), *estimate.log_next)[:MOST_REGIONS],
                )
            return estimate, ErrorComponents.of(estimate, raw)

    def _problem(self, fit: Fit) -> Problem:
        logs, options = self.logs, self._options
        if fit.episodes is not None:
            logs = logs.beginnings(fit.episodes, len(logs))
        starts = logs.observation[logs.first_rows] if options["starts"] == "logs" else None
        objective, beta, readout = replace(self.objective, starts=starts), options["beta"], options["readout"]
        return Problem(
            *(self._simulator, logs, objective, self.seed, beta, readout, self._budget, fit.fits),
            policies=self._opened,
            metrics=self._metrics,
            by=self._open_columns(),
        )

    def _prepared(self, fit: Fit) -> tuple[Problem, Estimator]:
        if self._latest is None or self._latest[0] is not fit:
            problem = self._problem(fit)
            self._latest = fit, problem, resolve(self._options["method"], self._simulator)[1](problem)
        return self._latest[1:]

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens the simulator and the policies for itself, and checks that they are the same."""
        with warnings.catch_warnings(action="ignore"):
            once, again = self._traces(self._simulator), self._traces(self._open_simulator())
        repeatable = {name: each for name, each in once.items() if np.array_equal(each, again[name])}
        return (
            vars(self)
            | dict.fromkeys(("_simulator", "_opened", "_metrics", "_latest"))
            | {"traces": repeatable}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        with warnings.catch_warnings(action="ignore"):  # the sender has shown them
            self._simulator = self._open_simulator()
            self._opened = self._open_policies()
            self._metrics = open_metrics(self._options["metrics"], self._simulator)
        found = self._traces(self._simulator)
        for name, expected in state["traces"].items():
            if found[name].shape != expected.shape or not np.allclose(found[name], expected, 1e-3, 1e-4):
                raise InputError(
                    f"On a worker, the simulator or {_called(name)} behaves differently. Give workers the "
                    "same files and packages, and make every change to the simulator in the function that "
                    "makes it."
                )

    def _traces(self, sim: BatchedSimulator) -> dict[Name, Array]:
        return {} if self._recorded else {name: trace(sim, a) for name, a in self._opened.items()}


def fit_each(study: Any, episodes: Sequence[Array | None], workers: Workers) -> list[Any]:
    """Fit each set of episodes, and share the fits. `study` is a `Study` that the workers share already."""
    fits = in_order(workers, [(Study.fit, study, each) for each in episodes], "Learning from the logs")
    return [workers.share(fit) for fit in fits]


@contextmanager
def naming_likely_cause(mistakes: list[Diagnostic]) -> Iterator[None]:
    """Add the first mistake that was found in the set-up to the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        causes = [each.message for each in mistakes if each.severity != "note"]
        if not causes:
            raise
        raise InputError(f"{error} This may be why: {causes[0]}") from error


def _called(name: Name) -> str:
    return "the policy" if name is None else f"the policy {name!r}"
