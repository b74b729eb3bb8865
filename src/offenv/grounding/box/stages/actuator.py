"""The actuator stage: a delay, backlash, a lag and a gain between the command and the simulator."""

import math
from dataclasses import dataclass
from typing import Self

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec
from offenv.grounding.box.actuator import Actuator
from offenv.grounding.box.data import FitData
from offenv.grounding.box.extrapolation import driven_by
from offenv.grounding.box.manifold import ObservationManifold
from offenv.grounding.box.search import best_candidate
from offenv.grounding.box.stage import Stage
from offenv.grounding.box.staggered import StaggeredActuator
from offenv.grounding.box.validation import helps_over_many_steps
from offenv.storage.archive import stored


@stored(
    "actuator", "delay", "lag", "gain", "backlash", primed="holds_first_command", overdrives="passes_limits"
)
@dataclass(frozen=True)
class ActuatorStage(Actuator, Stage):
    """All ensemble members share one actuator. It acts everywhere: it does not fade away from the logs."""

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        actuator = best_candidate(data).actuator
        stage = cls(**vars(actuator))
        # The search gave no credit for error that a linear term explains, which may be the parameters' own.
        if actuator.direct or ("parameters" in data.changes and not helps_over_many_steps(data, stage)):
            return None
        data.applied = actuator.applied_along(data.logs, data.spec.action_space)
        return stage

    @property
    def changes(self) -> tuple[str, ...]:
        return ("action", "observation") if self.passes_limits else ("action",)

    def describe(self) -> list[str]:
        phrases = [f"a {self.delay:.2g}-step delay"] if self.delay else []
        if self.backlash:
            phrases.append(f"backlash of {self.backlash:.1%} of the action's range")
        if self.lag:
            phrases.append(f"a {-1 / math.log(self.lag):.2g}-step actuator lag")
        if self.gain != 1:
            phrases.append(
                f"an action gain of {self.gain:.2g}{' past its limits' if self.passes_limits else ''}"
            )
        return phrases

    def wrap(self, sim: BatchedSimulator, manifold: ObservationManifold) -> BatchedSimulator:
        return driven_by(self, sim, manifold)

    def reset(self, n: int, spec: EnvSpec) -> StaggeredActuator:
        return StaggeredActuator(self, spec.action_space, n)

    def restart(self, state: StaggeredActuator, rows: Array) -> None:
        state.restart(rows)

    def act(self, state: StaggeredActuator, action: Array) -> Array:
        return state.apply(action)
