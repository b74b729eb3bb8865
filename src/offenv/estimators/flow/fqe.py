"""`fqe`, fitted Q evaluation: regress Q on r + gamma Q(s', pi), again and again. It uses only the logs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.estimators.flow.bases import fixed_design
from offenv.estimators.flow.batches import RESTARTS, Batches, outputs
from offenv.estimators.flow.conclusion import conclude
from offenv.estimators.flow.steps import check_problem, weighted_steps
from offenv.estimators.problem import Estimator, Problem, RawEstimate
from offenv.learning.game import STEPS_A_ROUND, optimistic_gda
from offenv.learning.network import Networks
from offenv.rollouts.run import Rollouts

_RATE = 2e-3
_MEMORY = 10  # steps that the target lags by; each such stretch carries values back one step of the process
_SWEEPS = 6  # of an episode's discounted length
_FEWEST_STEPS, _MOST_STEPS = 2500, 30_000


def prepare(problem: Problem) -> Estimator:
    check_problem(problem)

    def estimate(policy: Policy, rollouts: Rollouts) -> RawEstimate:
        steps = weighted_steps(problem, policy, rollouts, lifted=False)
        if steps.tabular:  # the iteration's fixed point can be solved for
            table = fixed_design(problem, steps)
            value = steps.mass * table.inflow @ table.solve_values(table.rewards("logged"))
            return conclude([float(value)], table, None, policy, rollouts)

        batches, length = Batches(steps, stream(problem.seed, "fqe")), steps.objective.mass
        rewards = np.array([steps.reward.min(), steps.reward.max()]) / batches.reward_size
        ends, unit = np.outer(rewards, [1, length]), steps.mass**0.5
        limits = [np.full(STEPS_A_ROUND, value, np.float32) for value in (ends.min(), ends.max(), unit)]
        wanted = _SWEEPS * _MEMORY * length
        learnt = optimistic_gda(
            _loss,
            {"q": batches.networks()},
            {"q": _RATE},
            lambda: (batches.draw(), *limits),
            steps=int(np.clip(wanted, _FEWEST_STEPS, _MOST_STEPS)),
            memory=_MEMORY,
            label="Fitting values",
        )
        q, starts = Networks(*learnt["q"]), batches.inputs(steps.starts)
        values = [
            unit * batches.reward_size * float(q.predict(index, starts).mean()) for index in range(RESTARTS)
        ]
        converged = wanted <= 3 * _MOST_STEPS
        return conclude(values, batches.last_layer(0, q), None, policy, rollouts, converged=converged)

    return estimate


def _loss(parameters: Any, average: Any, given: Any) -> jax.Array:
    batch, lowest, highest, unit = given
    following = jnp.clip(unit * outputs(average["q"], batch.following)[0], lowest, highest)
    return jnp.mean(
        (unit * outputs(parameters["q"], batch.now)[0] - batch.reward - batch.carry * following) ** 2
    )
