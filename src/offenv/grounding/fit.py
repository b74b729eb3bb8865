"""Correct a simulator by the logs."""

from dataclasses import dataclass

from gymnasium.spaces import Discrete

from offenv.core.budget import Budget
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.grounding.alternatives import Alternatives
from offenv.grounding.box.fit import fit_box
from offenv.grounding.box.model import BoxModel
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.grounding.discrete.fit import fit_discrete
from offenv.grounding.discrete.model import DiscreteModel
from offenv.grounding.sample import Sample, sample_of

Model = BoxModel | DiscreteModel


@dataclass(frozen=True, eq=False)
class Grounding:
    model: Model
    held_out: OutOfFoldPredictions  # of the sample's rows
    alternatives: Alternatives
    sample: Sample | None  # None is all the logs


def fit_model(sim: BatchedSimulator, logs: Transitions, seed: int, budget: Budget) -> Grounding:
    """Fit the correction that suits the simulator's kind of observation."""
    discrete = isinstance(sim.spec.observation_space, Discrete)
    sample = None if discrete else sample_of(logs, stream(seed, "sample"), quick=budget.quick)
    return fit_sample(sim, logs, sample, seed, budget)


def fit_sample(
    sim: BatchedSimulator, logs: Transitions, sample: Sample | None, seed: int, budget: Budget
) -> Grounding:
    """Fit it to a sample of the logs that has been chosen already."""
    fit = fit_discrete if isinstance(sim.spec.observation_space, Discrete) else fit_box
    return Grounding(
        *fit(sim, sample.of(logs) if sample else logs, budget, stream(seed, "grounding")), sample
    )
