"""What a model's parameter stage found, in the forms that users take away."""

from offenv.core.parameters import FittedParameter
from offenv.grounding.box.model import BoxModel
from offenv.grounding.box.stages.parameters import ParameterStage
from offenv.grounding.fit import Model


def fitted_parameters(model: Model, confidence: float) -> dict[str, FittedParameter]:
    """Return each group, followed by its members, and each parameter that has no group."""
    stage = _stage(model)
    return {} if stage is None else {each.name: each.at(confidence) for each in stage.findings}


def fitted_values(model: Model) -> dict[str, float]:
    """Return the best fit, by the names that the simulator takes."""
    stage = _stage(model)
    return {} if stage is None else dict(zip(stage.names, stage.values.tolist(), strict=True))


def has_identified_physics(model: Model) -> bool:
    """Return whether the logs have tested the simulator's parameters, or identified an actuator."""
    stages = model.stages if isinstance(model, BoxModel) else ()
    return any(isinstance(stage, ParameterStage) or "action" in stage.changes for stage in stages)


def other_corrections(model: BoxModel) -> list[str]:
    """Name what the later stages do on top of the parameters."""
    later = [stage for stage in model.stages if stage.changes and not isinstance(stage, ParameterStage)]
    phrases = [phrase for stage in later for phrase in stage.describe()]
    return phrases or [f"a change to the {what}" for stage in later for what in stage.changes]


def _stage(model: Model) -> ParameterStage | None:
    stages = model.stages if isinstance(model, BoxModel) else ()
    return next((stage for stage in stages if isinstance(stage, ParameterStage)), None)
