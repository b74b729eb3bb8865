"""Ground a simulator with Box observations: fit the stages in order. docs/method.md explains each."""

import math
from dataclasses import replace

import numpy as np

from offenv.core.budget import Budget
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.grounding.alternatives import Alternatives, Validator
from offenv.grounding.box.data import FitData
from offenv.grounding.box.discrepancy import DiscrepancyStage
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
) -> tuple[BoxModel, OutOfFoldPredictions, Alternatives]:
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
    model = BoxModel(data.manifold, data.steps.features, support, tuple(data.stages))
    return model, _out_of_fold(data), _alternatives(data, model)


def _alternatives(data: FitData, model: BoxModel) -> Alternatives:
    def replacing(others: dict[type, Stage]) -> BoxModel:
        stages = {type(stage): stage for stage in model.stages} | others
        return replace(model, stages=tuple(stages[kind] for kind in STAGES if kind in stages))

    rivals = [replacing(data.rivals)] if data.rivals else []
    if (discrepancy := DiscrepancyStage.fit(data)) is not None:
        # Fading a correction is a guess that it ends where the logs do. This rival makes the other guess.
        unfaded = replace(model.support, reach=math.inf)
        rivals.append(replace(model, support=unfaded, stages=(discrepancy, *model.stages)))
    members = data.steps.rows.split.validator_folds[1]
    validator = Validator.by_rows(replacing(data.validators), data.logs, data.steps.kept, members)
    physics = replace(model, stages=tuple(stage for stage in model.stages if not stage.learnt))
    return Alternatives(
        tuple(rivals), validator, physics if len(physics.stages) < len(model.stages) else None
    )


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
    return OutOfFoldPredictions(steps.kept, observation, *outcomes, members=steps.rows.split.held_out_by)
