"""The bias that grounding leaves, to first order, measured on held-out steps and their twins."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.estimators.beta import fit_beta
from offenv.estimators.problem import Problem
from offenv.estimators.value import fit_value
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.learning.folds import Split
from offenv.rollouts.occupancy import Occupancy

_CLEAR = 3.0  # standard errors; a smaller bias may well be luck, and is not worth the noise it brings


@dataclass(frozen=True)
class PairedCorrection:
    bias: float  # real minus grounded
    standard_error: float

    @property
    def shrunk(self) -> float:
        return self.bias * max(0.0, 1 - (_CLEAR * self.standard_error / self.bias) ** 2) if self.bias else 0.0


def paired_correction(
    problem: Problem, twins: OutOfFoldPredictions, occupancy: Occupancy, rng: np.random.Generator
) -> PairedCorrection:
    """sum of beta * [(r - r_twin) + gamma * (V(s', t + 1) - V(s'_twin, t + 1))], V being 0 on termination."""
    logs, spec, objective = problem.logs, problem.sim.spec, problem.objective
    real = (logs.next_observation, logs.reward, logs.terminated)
    simulated = (twins.observation, *_outcomes(problem, twins))
    if all(
        np.allclose(own[twins.rows], other, 1e-5, 1e-9) for own, other in zip(real, simulated, strict=True)
    ):
        return PairedCorrection(0.0, 0.0)

    beta = fit_beta(spec, logs, occupancy, objective, rng, problem.beta)
    value = fit_value(spec, occupancy, objective, rng)
    twinned = np.isin(beta.rows, twins.rows)
    rows, later = beta.rows[twinned], beta.times[twinned] + 1
    twin = np.searchsorted(twins.rows, rows)

    def worth(observation: Array, reward: Array, ending: Array) -> Array:
        return reward + objective.gamma * (1 - ending) * value(observation, later)

    expected = np.mean(
        [worth(*(part[twin] for part in draw)) for draw in zip(*simulated, strict=True)], axis=0
    )
    scores = beta.weights[twinned] * (worth(*(part[rows] for part in real)) - expected)
    split = Split.of(logs.episode[twins.rows], np.zeros(len(twins.rows), int), rng)
    by_unit = split.totals(np.bincount(twin, scores, len(twins.rows)))
    if split.units < 3:
        return PairedCorrection(0.0, abs(float(by_unit.sum())))
    return PairedCorrection(float(by_unit.sum()), float(by_unit.std(ddof=1) * np.sqrt(split.units)))


def _outcomes(problem: Problem, twins: OutOfFoldPredictions) -> tuple[Array, Array]:
    """Each draw's reward and chance of termination."""
    if twins.reward is not None and twins.termination_chance is not None:
        return twins.reward, twins.termination_chance
    start, action = problem.logs.observation[twins.rows], problem.logs.action[twins.rows]
    scored = np.array([problem.sim.score(start, action, reached) for reached in twins.observation], float)
    return scored[:, 0], scored[:, 1]
