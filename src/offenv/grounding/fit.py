"""Correct a simulator by the logs."""

from gymnasium.spaces import Discrete

from offenv.core.protocols import Plant
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.grounding.box.fit import fit_box
from offenv.grounding.box.model import BoxModel
from offenv.grounding.corrected import HeldOutTwins
from offenv.grounding.discrete.fit import fit_discrete
from offenv.grounding.discrete.model import DiscreteModel

Model = BoxModel | DiscreteModel


def fit_model(plant: Plant, logs: Transitions, seed: int) -> tuple[Model, HeldOutTwins]:
    fit = fit_discrete if isinstance(plant.layout.observation_space, Discrete) else fit_box
    return fit(plant, logs, stream(seed, "grounding"))
