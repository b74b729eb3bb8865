"""What an interval is made of."""

import math
from dataclasses import dataclass, field

from offenv.core.words import listed

# The parts, by the names that results give them. docs/trust.md says how each is measured.
PARTS = {
    "resampling": "resampled logs",
    "rivals": "rival models",
    "held_out": "misses on held-out controllers",
    "estimator": "the estimator's own error",
    "extrapolation": "steps beyond the logs",
    "doubt": "what makes it unsupported",
    "rollouts": "rollout noise",
}
_SLIGHT = 0.1  # a part under this share of the whole is not named, since it widens it by under 1%


@dataclass(frozen=True)
class Uncertainty:
    """The error of the model's value, before the policy's own real episodes are joined to it.

    Attributes:
        parts: Independent standard errors, by source.
        degrees_of_freedom: Of their total.
        scale: How much of a return is at stake. An interval is wide or narrow against this.
        calibration: The factor that a backtest has put on the interval; 1 without one.
    """

    parts: dict[str, float] = field(hash=False)
    degrees_of_freedom: float
    scale: float
    calibration: float = 1.0

    @property
    def standard_error(self) -> float:
        """The parts together, before calibration."""
        return math.hypot(*self.parts.values())

    def __str__(self) -> str:
        sizes = sorted(self.parts.items(), key=lambda part: -part[1])
        named = [f"{PARTS.get(name, name)} {x:.2g}" for name, x in sizes if x > _SLIGHT * self.standard_error]
        scaled = "" if self.calibration == 1 else f" Calibration scales it by {self.calibration:.2g}."
        return f"The standard error comes from {listed(named)}.{scaled}" if named else ""
