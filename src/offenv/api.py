"""The public functions: check the input, choose a method, run it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from offenv.core.errors import InputError
from offenv.core.options import check_options, check_seed, objective_for
from offenv.core.protocols import Actor
from offenv.core.results import Comparison, Estimate
from offenv.core.seeds import stream
from offenv.estimators.names import check_method, resolve
from offenv.estimators.problem import Problem
from offenv.logs.prepare import prepare
from offenv.policies.open import open_policy
from offenv.rollouts.run import rehearse, roll_out
from offenv.rollouts.starts import insist_on_sync
from offenv.simulators.open import open_simulator
from offenv.trust.judge import judge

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
    return _estimate(
        {name: policy}, sim, logs, gamma, horizon, method, confidence, seed, starts, beta, readout
    )[0]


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
    """What `evaluate` gives for each policy, by name. The simulator is grounded once for all of them."""
    if not (isinstance(policies, Mapping) and policies and all(isinstance(name, str) for name in policies)):
        raise InputError(
            'policies must map one or more names to policies, as in {"a": policy_a, "b": policy_b}.'
        )
    estimates = _estimate(
        policies, sim, logs, gamma, horizon, method, confidence, seed, starts, beta, readout
    )
    return Comparison(dict(zip(policies, estimates, strict=True)))


def ground(sim: Any, logs: Any, *, seed: int = 0) -> "GroundedSimulator":
    """The simulator, corrected by the logs: to run, to save, or to train on."""
    from offenv.grounding.fit import fit_model
    from offenv.grounding.simulator import grounded_simulator

    seed, plant = check_seed(seed), open_simulator(sim)
    insist_on_sync(plant, "Grounding")
    transitions = prepare(logs, plant)
    model, _ = fit_model(plant, transitions, seed)
    return grounded_simulator(plant, model, transitions.observation, transitions.action)


def _estimate(
    policies: Mapping[Any, Any],
    sim: Any,
    logs: Any,
    gamma: float,
    horizon: float | None,
    method: str,
    confidence: float,
    seed: int,
    starts: str,
    beta: str,
    readout: str,
) -> list[Estimate]:
    check_options(gamma, horizon, confidence, starts)
    check_method(method, gamma, beta, readout)
    seed, plant = check_seed(seed), open_simulator(sim)
    objective = objective_for(gamma, horizon, plant.step_limit)
    actors: dict[str | None, Actor] = {
        name: open_policy(policy, plant.layout, "the policy" if name is None else f"the policy {name!r}")
        for name, policy in policies.items()
    }
    transitions = prepare(logs, plant)
    if starts == "logs":
        insist_on_sync(plant, "Starting from the logs")
        objective = replace(objective, starts=transitions.observation[transitions.first_rows])
    for actor in actors.values():
        rehearse(actor, plant, stream(seed, "rehearsal"))

    problem = Problem(plant, transitions, objective, seed, beta, readout)
    method, prepare_method = resolve(method, plant)
    estimator = prepare_method(problem)
    estimates = []
    for name, actor in actors.items():
        simulated = roll_out(actor, plant, objective, stream(seed, "rollouts"), label="Running the simulator")
        estimates.append(
            judge(problem, estimator(actor, simulated), simulated, method, float(confidence), name)
        )
    return estimates
