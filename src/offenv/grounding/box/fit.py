"""Ground a simulator with Box observations: fit the stages in order. docs/method.md explains each."""

import numpy as np

from offenv.core.budget import Budget
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.grounding.box.data import FitData
from offenv.grounding.box.model import BoxModel
from offenv.grounding.box.stage import Stage
from offenv.grounding.box.stages.actuator import ActuatorStage
from offenv.grounding.box.stages.noise import NoiseStage
from offenv.grounding.box.stages.parameters import ParameterStage
from offenv.grounding.box.stages.residual import ResidualStage
from offenv.grounding.box.stages.reward import RewardStage
from offenv.grounding.box.stages.sensors import SensorStage
from offenv.grounding.box.stages.termination import TerminationStage
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.learning.support import Support
from offenv.learning.whitening import whiten, whitening_taps

# Each is fitted to what those before it leave, so the ones with the fewest numbers come first.
STAGES: list[type[Stage]] = [
    ParameterStage,
    ActuatorStage,
    SensorStage,
    ResidualStage,
    NoiseStage,
    TerminationStage,
    RewardStage,
]
_DRAWS = 4  # of each out-of-fold prediction; their mean has a quarter of the noise's variance


def fit_box(
    sim: BatchedSimulator, logs: Transitions, budget: Budget, rng: np.random.Generator
) -> tuple[BoxModel, OutOfFoldPredictions]:
    """Fit each stage to the simulator's one-step prediction errors, and keep those that the logs ask for.

    Also return the model's cross-fitted predictions of the logs, for the doubly robust correction.
    """
    data = FitData(sim, logs, budget, rng)
    for kind in STAGES:
        if (stage := kind.fit(data)) is not None:
            data.stages.append(stage)
            data.sim = stage.wrap(data.sim, data.manifold)
            data.changes.update(stage.changes)
    support = Support.of(data.steps.rows.state_action, rng)
    return BoxModel(data.manifold, data.steps.features, support, tuple(data.stages)), _out_of_fold(data)


def _out_of_fold(data: FitData) -> OutOfFoldPredictions:
    """Sample out-of-fold next observations: take off each step's innovation, and add one from the model.

    The part of a residual that earlier residuals foretold stays in, as the model's noise would carry it too.
    """
    steps, mean = data.steps, data.steps.residual.mean(axis=0)
    centred = steps.residual - mean
    innovation = np.column_stack(
        [whiten(whitening_taps(each, steps.rows.position, 8), each) for each in centred.T]
    )
    new_share = np.sqrt(innovation.var(axis=0) / np.maximum(centred.var(axis=0), 1e-300))
    draws = []
    for draw in range(_DRAWS if steps.residual.any() else 1):
        repeat = draw % steps.repeats
        measured = data.manifold.plus(
            data.spec, steps.real, new_share * steps.draw_noise(repeat) - innovation - mean
        )
        chance = steps.termination_chance
        draws.append((measured,) if chance is None else (measured, steps.reward, chance(repeat, measured)))
    observation, *outcomes = (np.array(column, float) for column in zip(*draws, strict=True))
    members, cause_found = (
        steps.rows.split.held_out_by,
        bool(data.changes & {"parameters", "action", "observation"}),
    )
    return OutOfFoldPredictions(steps.kept, observation, *outcomes, members=members, cause_found=cause_found)
