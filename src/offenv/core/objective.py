"""The quantity being estimated."""

import math
from dataclasses import dataclass, replace

from offenv.core.arrays import Array
from offenv.core.errors import InputError

# An infinite horizon is cut where the discounted weight still to come is this share of the whole.
_NEGLIGIBLE_TAIL = 1e-4
MOST_STEPS = 100_000
_NEGLIGIBLE = 0.002  # the share of the discounted horizon that an episode may miss and still be whole


@dataclass(frozen=True, eq=False)
class Objective:
    """E[sum over t < horizon of gamma^t r_t], from `starts` or else from the simulator's reset."""

    gamma: float
    horizon: int | None  # None is infinite
    starts: Array | None = None

    @property
    def steps(self) -> int:
        """How many steps a rollout needs."""
        if self.gamma == 1:
            assert self.horizon is not None
            return self.horizon
        useful = math.ceil(math.log(_NEGLIGIBLE_TAIL) / math.log(self.gamma)) if self.gamma else 1
        return useful if self.horizon is None else min(useful, self.horizon)

    @property
    def mass(self) -> float:
        """The discounted number of steps in an episode that never terminates."""
        horizon = math.inf if self.horizon is None else self.horizon
        return horizon if self.gamma == 1 else (1 - self.gamma**horizon) / (1 - self.gamma)

    def reached_by(self, lengths: Array) -> Array:
        """Return whether episodes of these lengths run to the horizon, or as good as."""
        masses = lengths if self.gamma == 1 else (1 - self.gamma**lengths) / (1 - self.gamma)
        return masses >= (1 - _NEGLIGIBLE) * self.mass

    def timeless_if_far(self) -> "Objective":
        """Without a horizon that discounting hides, where time would only add noise."""
        return replace(self, horizon=None) if self.steps < (self.horizon or 0) else self


def objective_for(gamma: float, horizon: float | None, step_limit: int | None) -> Objective:
    """Resolve the options into an objective, refusing one whose episodes would be too long."""
    steps = step_limit if horizon is None else None if math.isinf(horizon) else int(horizon)
    if steps is None and gamma == 1:
        why = "the simulator has no step limit" if horizon is None else "the horizon is infinite"
        raise InputError(
            f"gamma is 1 and {why}, so the return may have no end. Give a horizon in steps, or gamma below 1."
        )
    objective = Objective(float(gamma), steps)
    if objective.steps > MOST_STEPS:
        raise InputError(
            f"With this gamma and horizon an episode needs {objective.steps:,} steps, and the limit is "
            f"{MOST_STEPS:,}. Give a shorter horizon or a smaller gamma."
        )
    return objective
