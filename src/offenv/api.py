"""The public functions: check the input, choose a method, run it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offenv.core.backtest import Backtest
from offenv.core.comparison import Comparison
from offenv.core.cores import serial_algebra
from offenv.core.errors import InputError
from offenv.core.options import check_folds, check_seed
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.grounding.fit import fit_model
from offenv.grounding.saved import Saved
from offenv.grounding.simulator import GroundedSimulator
from offenv.logs.prepare import prepare
from offenv.parallel.workers import ThisProcess, workers_of
from offenv.rollouts.starts import require_sync
from offenv.simulators.open import open_simulator
from offenv.study import Fold, Options, Study
from offenv.trust.backtest import real_returns, score
from offenv.trust.ranking import rank


def evaluate(
    policy: Any,
    sim: Any,
    logs: Any,
    *,
    gamma: float = 1.0,
    horizon: float | None = None,
    method: str = "auto",
    confidence: float = 0.9,
    seed: int = 0,
    starts: str = "reset",
    name: str | None = None,
    beta: str = "logistic",
    readout: str = "logged",
    quick: bool = False,
    grounded: Any = None,
) -> Estimate:
    """Estimate E[sum over t < horizon of gamma^t r_t] for a policy on the real system.

    Args:
        policy: `policy(obs)` or `policy(obs, rng)` on a batch, or an object with `reset` and `act`.
        sim: A Gymnasium id, a function that makes an environment, or a batched simulator.
        logs: A path, the result of `read_logs`, or a list of episodes of the real system.
        gamma: The discount, from 0 to 1.
        horizon: In steps. None takes the simulator's step limit; with none, or `math.inf`, it is infinite.
        method: "auto" is "grounded" if the simulator can sync, else "beta-dice". See docs/choosing.md.
        confidence: Of the interval.
        seed: One seed gives one result.
        starts: "reset" for the simulator's own starts, or "logs" for the logs' first observations.
        name: The policy's name in the logs, if they hold episodes of it.
        beta: How beta is learnt: "logistic", or by the paper's objective with a "tanh" or "squared" output.
        readout: Whose rewards the paper's variants weigh: the "logged" ones or the "simulator"'s.
        quick: A first look in a few seconds, for screening. Its verdict is never "supported".
        grounded: What `ground` returned for this simulator and these logs, or its file. It is not refitted.

    Raises:
        InputError: The input cannot be used. The message says where, and what to change.
    """
    if not (name is None or isinstance(name, str)):
        raise InputError(f"name is {name!r}. Give the policy's name as text.")
    options = Options(gamma, horizon, method, confidence, seed, starts, beta, readout, quick)
    study = Study({name: policy}, sim, logs, options, grounded)
    return study.estimate([Fold([name])], ThisProcess())[name][0]


def compare(
    policies: Mapping[str, Any],
    sim: Any,
    logs: Any,
    *,
    gamma: float = 1.0,
    horizon: float | None = None,
    method: str = "auto",
    confidence: float = 0.9,
    seed: int = 0,
    starts: str = "reset",
    beta: str = "logistic",
    readout: str = "logged",
    quick: bool = False,
    grounded: Any = None,
    client: Any = None,
) -> Comparison:
    """What `evaluate` gives for each policy, by name, and their ranking. The simulator is grounded once.

    With a Dask `client`, the policies are spread over its workers, and the result is the same.
    """
    options = Options(gamma, horizon, method, confidence, seed, starts, beta, readout, quick)
    workers, study = workers_of(client), Study(_named(policies), sim, logs, options, grounded)
    estimates, entrants = zip(*study.estimate([Fold(list(policies))], workers).values(), strict=True)
    ranking = rank(entrants, study.confidence, stream(study.seed, "ranking"))
    return Comparison(dict(zip(policies, estimates, strict=True)), ranking)


def backtest(
    policies: Mapping[str, Any],
    sim: Any,
    logs: Any,
    *,
    folds: int = 5,
    gamma: float = 1.0,
    horizon: float | None = None,
    method: str = "auto",
    confidence: float = 0.9,
    seed: int = 0,
    starts: str = "reset",
    beta: str = "logistic",
    readout: str = "logged",
    quick: bool = False,
    client: Any = None,
) -> Backtest:
    """Predict each logged policy from the others' episodes, and score that against its own.

    The policies are named as in the logs, and are dealt in turn into at most `folds` groups. Each group is
    held out whole and costs one grounding. The other options are `compare`'s.
    """
    options = Options(gamma, horizon, method, confidence, seed, starts, beta, readout, quick)
    names = list(_named(policies))
    folds = min(check_folds(folds), len(names))
    workers, study = workers_of(client), Study(policies, sim, logs, options)
    returns, groups = real_returns(study.logs, study.objective, names), []
    for held_out in (names[fold::folds] for fold in range(folds)):
        groups.append(
            Fold(held_out, np.flatnonzero([name not in held_out for name in study.logs.controllers]))
        )
    found = study.estimate(groups, workers)
    return score({name: found[name][0] for name in names}, returns, study.confidence)


def ground(sim: Any, logs: Any, *, seed: int = 0) -> GroundedSimulator:
    """The simulator, corrected by the logs: to run, to train on, or to save and reuse."""
    seed, sim = check_seed(seed), open_simulator(sim)
    require_sync(sim, "Grounding")
    transitions = prepare(logs, sim)
    with serial_algebra():
        return GroundedSimulator(sim, Saved.of(sim, fit_model(sim, transitions, seed), transitions))


def _named(policies: Any) -> Mapping[str, Any]:
    if not (isinstance(policies, Mapping) and policies and all(isinstance(name, str) for name in policies)):
        raise InputError(
            'policies must map one or more names to policies, as in {"a": policy_a, "b": policy_b}.'
        )
    return policies
