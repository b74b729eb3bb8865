"""The public functions: check the input, choose a method, run it."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

import gymnasium
import numpy as np

from offenv.checks.mistakes import find_mistakes
from offenv.checks.screening import screen, with_mistakes
from offenv.core.backtest import Backtest
from offenv.core.budget import FULL
from offenv.core.comparison import Comparison
from offenv.core.cores import serial_algebra
from offenv.core.errors import InputError, warn
from offenv.core.options import (
    BacktestOptions,
    GroundOptions,
    Options,
    TuneOptions,
    check_options,
    lists_options,
)
from offenv.core.protocols import PolicyWithMemory, Simulator
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.core.tuning import Tuning
from offenv.decisions.scoring import PolicyMaker
from offenv.decisions.search import SearchSpace
from offenv.decisions.tuning import tune_settings
from offenv.grounding.choice import require_fittable
from offenv.grounding.fit import fit_model
from offenv.grounding.saved import Saved
from offenv.grounding.simulator import GroundedSimulator
from offenv.grounding.traces import replay_traces
from offenv.logs.read import Source
from offenv.parallel.dask_workers import workers_of
from offenv.parallel.workers import ThisProcess
from offenv.policies.adapter import Adapter
from offenv.rollouts.starts import require_sync
from offenv.simulators.open import open_simulator
from offenv.simulators.recorded import RecordedSimulator
from offenv.study import Fold, Study, naming_likely_cause
from offenv.trust.backtest import mean_return, real_returns, score
from offenv.trust.ranking import rank

if TYPE_CHECKING:
    from distributed import Client

PolicyLike = Callable[..., Any] | PolicyWithMemory | Adapter | str | PathLike[str]
SimulatorLike = str | Callable[..., gymnasium.Env | Simulator] | Simulator | gymnasium.vector.VectorEnv
Grounded = GroundedSimulator | str | PathLike[str] | None


@lists_options(Options)
def evaluate(
    policy: PolicyLike,
    sim: SimulatorLike | RecordedSimulator,
    logs: Source,
    *,
    name: str | None = None,
    grounded: Grounded = None,
    **options: Unpack[Options],
) -> Estimate:
    """Estimate a policy's return on the real system: E[sum over t < horizon of gamma^t r_t].

    This is off-policy evaluation with the help of a simulator. docs/method.md explains the default method.
    Input that cannot be used raises an `InputError`, which says where, and what to change.

    Args:
        policy: `policy(obs)` or `policy(obs, rng)` on a batch, an object with `reset` and `act`, or a model.
        sim: A Gymnasium id, a function that makes an environment, or a batched simulator.
        logs: A path, the result of `read_logs`, or a list of episodes of the real system.
        name: The policy's name in the logs, if they hold episodes of it.
        grounded: What `ground` returned for this simulator and these logs, or its file. It is not refitted.
            With the method "beta-dice", it takes the simulator's place as the guide of the weights.
    """
    study = Study({_name(name): policy}, sim, logs, check_options(options), grounded)
    return study.estimate([Fold([name])], ThisProcess())[name][0]


@lists_options(Options)
def compare(
    policies: Mapping[str, PolicyLike],
    sim: SimulatorLike | RecordedSimulator,
    logs: Source,
    *,
    grounded: Grounded = None,
    client: "Client | None" = None,
    **options: Unpack[Options],
) -> Comparison:
    """Estimate each policy's real return, as `evaluate` does, and rank them. The logs are fitted once.

    Args:
        policies: The policies by name. A name that the logs also have ties a policy to those episodes.
        client: A Dask client, over whose workers the policies are spread. The result is the same.
    """
    checked = check_options(options)
    workers, study = workers_of(client), Study(_named(policies), sim, logs, checked, grounded)
    estimates, errors = zip(*study.estimate([Fold(list(policies))], workers).values(), strict=True)
    ranking = rank(errors, checked["confidence"], stream(checked["seed"], "ranking"))
    return Comparison(dict(zip(policies, estimates, strict=True)), ranking)


@lists_options(BacktestOptions)
def backtest(
    policies: Mapping[str, PolicyLike],
    sim: SimulatorLike | RecordedSimulator,
    logs: Source,
    *,
    client: "Client | None" = None,
    **options: Unpack[BacktestOptions],
) -> Backtest:
    """Predict each logged policy from the others' episodes, and score that against its own.

    Args:
        policies: Named as in the logs. They are dealt in turn into at most `folds` groups. Each group is
            held out whole, and costs one grounding.
        client: A Dask client, as for `compare`.
    """
    checked, names = check_options(options, BacktestOptions), list(_named(policies))
    workers, study = workers_of(client), Study(policies, sim, logs, checked)
    returns, folds = real_returns(study.logs, study.objective, names), []
    for fold in range(count := min(checked["folds"], len(names))):
        held_out = names[fold::count]
        folds.append(
            Fold(held_out, np.flatnonzero([name not in held_out for name in study.logs.controllers]))
        )
    found = study.estimate(folds, workers)
    return score({name: found[name][0] for name in names}, returns, checked["confidence"])


@lists_options(TuneOptions)
def tune(
    make_policy: Callable[..., PolicyLike],
    settings: Mapping[str, Any],
    sim: SimulatorLike,
    logs: Source,
    *,
    name: str | None = None,
    client: "Client | None" = None,
    **options: Unpack[TuneOptions],
) -> Tuning:
    """Search a controller's settings for a higher real return, and keep the start unless that is clear.

    The search runs in a simulator grounded on half the episodes. The gain is measured on the other half.

    Args:
        make_policy: Takes each setting by name, as a float, and returns a policy.
        settings: Each setting's (start, low, high), by name.
        name: The name in the logs of the policy with the starting settings, if they hold episodes of it.
        client: A Dask client, over whose workers the search is spread. The result is the same.
    """
    checked, space, maker = (
        check_options(options, TuneOptions),
        SearchSpace.of(settings),
        PolicyMaker(make_policy),
    )
    workers, study = workers_of(client), Study({_name(name): maker(space.start)}, sim, logs, checked)
    study.require_grounding("Tuning")
    return tune_settings(study, maker, space, name, checked, workers)


@lists_options(GroundOptions)
def ground(sim: SimulatorLike, logs: Source, **options: Unpack[GroundOptions]) -> GroundedSimulator:
    """Correct a simulator by the logs: to run, to train on, or to save and reuse.

    The logs are checked as `evaluate` checks them. A likely mistake in the set-up, such as other units, is
    raised as an `InputWarning` and kept in the result's `diagnostics`.

    Args:
        sim: A simulator that can be synced to an observation.
        logs: A path, the result of `read_logs`, or a list of episodes of the real system.
    """
    checked = check_options(options, GroundOptions)
    seed, chosen = checked["seed"], checked["parameters"]
    base = open_simulator(sim, chosen)
    require_sync(base, "Grounding")
    require_fittable(base, chosen)
    screened = screen(logs, base)
    transitions = screened.logs
    with serial_algebra():
        mistakes = with_mistakes(
            screened.diagnostics, find_mistakes(base, screened.uncut or transitions, seed, FULL)
        )
        for each in mistakes:
            if each.severity != "note":
                warn(f"{each.message} Until then, do not rely on this grounded simulator.")
        with naming_likely_cause(mistakes):
            grounding = fit_model(base, transitions, seed, FULL)
        traces = replay_traces(base, grounding, transitions, seed, FULL)
        return GroundedSimulator(base, Saved.of(base, grounding, screened, mistakes, chosen, traces))


def logged_return(
    name: str, policies: Mapping[str, PolicyLike], sim: Any, logs: Source, **options: Any
) -> tuple[float, float]:
    """Return a logged controller's real mean return and its half-width, for a gate to compare with."""
    checked = check_options(options)
    study = Study(policies, sim, logs, checked)
    return mean_return(study.logs, study.objective, name, checked["confidence"])


def _name(name: str | None) -> str | None:
    if not (name is None or isinstance(name, str)):
        raise InputError(f"name is {name!r}. Give the policy's name as text.")
    return name


def _named(policies: Mapping[str, PolicyLike]) -> Mapping[str, PolicyLike]:
    if not (isinstance(policies, Mapping) and policies and all(isinstance(name, str) for name in policies)):
        raise InputError(
            'policies must map one or more names to policies, as in {"a": policy_a, "b": policy_b}.'
        )
    return policies
