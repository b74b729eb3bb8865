"""The public functions: check the input, choose a method, run it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from offenv.core.backtest import Backtest
from offenv.core.comparison import Comparison
from offenv.core.errors import InputError
from offenv.core.options import check_folds, check_seed
from offenv.core.progress import stage
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.logs.prepare import prepare
from offenv.rollouts.starts import insist_on_sync
from offenv.simulators.open import open_simulator
from offenv.study import Options, Study
from offenv.trust.backtest import real_returns, score
from offenv.trust.ranking import rank

if TYPE_CHECKING:
    from offenv.grounding.simulator import GroundedSimulator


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

    Raises:
        InputError: The input cannot be used. The message says where, and what to change.
    """
    if not (name is None or isinstance(name, str)):
        raise InputError(f"name is {name!r}. Give the policy's name as text.")
    options = Options(gamma, horizon, method, confidence, seed, starts, beta, readout)
    study = Study({name: policy}, sim, logs, options)
    return study.estimate([name], study.logs)[0][0]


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
) -> Comparison:
    """What `evaluate` gives for each policy, by name, and their ranking. The simulator is grounded once."""
    options = Options(gamma, horizon, method, confidence, seed, starts, beta, readout)
    study = Study(_named(policies), sim, logs, options)
    estimates, entrants = zip(*study.estimate(policies, study.logs), strict=True)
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
) -> Backtest:
    """Predict each logged policy from the others' episodes, and score that against its own.

    The policies are named as in the logs, and are dealt in turn into at most `folds` groups. Each group is
    held out whole and costs one grounding. The other options are `evaluate`'s.
    """
    options = Options(gamma, horizon, method, confidence, seed, starts, beta, readout)
    names = list(_named(policies))
    folds = min(check_folds(folds), len(names))
    study = Study(policies, sim, logs, options)
    returns, estimates = real_returns(study.logs, study.objective, names), {}
    with stage("Backtest", folds) as advance:
        for held_out in (names[fold::folds] for fold in range(folds)):
            others = np.flatnonzero([name not in held_out for name in study.logs.controllers])
            found = study.estimate(held_out, study.logs.beginnings(others, len(study.logs)))
            estimates |= {name: estimate for name, (estimate, _) in zip(held_out, found, strict=True)}
            advance(1)
    return score({name: estimates[name] for name in names}, returns, study.confidence)


def ground(sim: Any, logs: Any, *, seed: int = 0) -> "GroundedSimulator":
    """The simulator, corrected by the logs: to run, to save, or to train on."""
    from offenv.grounding.fit import fit_model
    from offenv.grounding.simulator import grounded_simulator

    seed, plant = check_seed(seed), open_simulator(sim)
    insist_on_sync(plant, "Grounding")
    transitions = prepare(logs, plant)
    model, _ = fit_model(plant, transitions, seed)
    return grounded_simulator(plant, model, transitions.observation, transitions.action)


def _named(policies: Any) -> Mapping[str, Any]:
    if not (isinstance(policies, Mapping) and policies and all(isinstance(name, str) for name in policies)):
        raise InputError(
            'policies must map one or more names to policies, as in {"a": policy_a, "b": policy_b}.'
        )
    return policies
