"""A doubly robust correction of the bias that grounding leaves.

By the simulation lemma, the real value less the model's is the occupancy-weighted sum of the model's one-step
errors in value. It is estimated here to first order, with cross-fitting, as in doubly robust off-policy
evaluation (Jiang and Li, 2016; Kallus and Uehara, 2020).
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import in_background
from offenv.estimators.beta import fit_beta
from offenv.estimators.problem import Problem
from offenv.estimators.value import fit_value
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.learning.folds import Split
from offenv.learning.significance import shrinkage, total_and_error
from offenv.rollouts.occupancy import Occupancy

_CLEAR = 3.0  # standard errors; correcting a smaller bias would add more noise than it removes


@dataclass(frozen=True)
class BiasCorrection:
    """The estimated bias of the corrected simulator. `shrunk` is the part of it that is applied."""

    bias: float  # real minus grounded
    standard_error: float

    @property
    def shrunk(self) -> float:
        return self.bias * shrinkage(self.bias, self.standard_error, _CLEAR, power=2)


def doubly_robust_correction(
    problem: Problem, held_out: OutOfFoldPredictions, occupancy: Occupancy, rng: np.random.Generator
) -> BiasCorrection:
    """Estimate the sum of beta * [(r - r_model) + gamma * (V(s', t + 1) - V(s'_model, t + 1))] over the logs.

    Beta is the ratio of the policy's occupancy in the model to the logs' distribution. V is the policy's
    value function in the model, and is 0 on termination.
    """
    logs, spec, objective = problem.logs, problem.sim.spec, problem.objective
    real = (logs.next_observation, logs.reward, logs.terminated)
    simulated = (held_out.observation, *_outcomes(problem, held_out))
    if all(
        np.allclose(own[held_out.rows], other, 1e-5, 1e-9) for own, other in zip(real, simulated, strict=True)
    ):
        return BiasCorrection(0.0, 0.0)

    # Both fits spend most of their time compiling, which uses one core.
    fitted_value = in_background(partial(fit_value, spec, occupancy, objective, rng.spawn(1)[0]))
    occupancy_ratio = fit_beta(spec, logs, occupancy, objective, rng, problem.beta)
    value = fitted_value()
    predicted = np.isin(occupancy_ratio.rows, held_out.rows)
    rows, later = occupancy_ratio.rows[predicted], occupancy_ratio.times[predicted] + 1
    position = np.searchsorted(held_out.rows, rows)

    def target(observation: Array, reward: Array, ending: Array) -> Array:
        return reward + objective.gamma * (1 - ending) * value(observation, later)

    expected = np.mean(
        [target(*(part[position] for part in draw)) for draw in zip(*simulated, strict=True)], axis=0
    )
    scores = occupancy_ratio.weights[predicted] * (target(*(part[rows] for part in real)) - expected)
    split = Split.of(logs.episode[held_out.rows], np.zeros(len(held_out.rows), int), rng)
    bias, error = total_and_error(split.totals(np.bincount(position, scores, len(held_out.rows))))
    return BiasCorrection(bias, error) if np.isfinite(error) else BiasCorrection(0.0, abs(bias))


def _outcomes(problem: Problem, held_out: OutOfFoldPredictions) -> tuple[Array, Array]:
    """Return each draw's reward and chance of termination."""
    if held_out.reward is not None and held_out.termination_chance is not None:
        return held_out.reward, held_out.termination_chance
    start, action = problem.logs.observation[held_out.rows], problem.logs.action[held_out.rows]
    scored = np.array([problem.sim.score(start, action, reached) for reached in held_out.observation], float)
    return scored[:, 0], scored[:, 1]
