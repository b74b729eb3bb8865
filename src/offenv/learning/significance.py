"""The one test of significance: an effect counts if it exceeds some number of its standard errors.

Each caller names its own number beside its other constants. It is larger where many columns are tested.
"""

from typing import Any

import numpy as np

from offenv.core.arrays import Array

# For a gain on held-out data, on which a useless correction loses on average, and so very rarely passes.
_HELD_OUT = 1.8


def significant(effect: Any, standard_error: Any, level: float) -> Any:
    """Return whether the effect is above zero by more than `level` standard errors. It takes arrays too."""
    return effect > level * standard_error


def total_and_error(by_group: Array) -> tuple[float, float]:
    """Return the sum over independent groups, and its standard error; infinite with under three groups."""
    if len(by_group) < 3:
        return float(by_group.sum()), np.inf
    return float(by_group.sum()), float(by_group.std(ddof=1) * np.sqrt(len(by_group)))


def clearly_better(loss: Array, incumbent: Array) -> bool:
    """Return whether held-out squared errors, one a group, are significantly below the incumbent's."""
    if len(loss) < 3 or not loss.sum() < incumbent.sum():
        return False
    ratio = loss.sum() / incumbent.sum()
    # Groups differ in size, and so in what there is to gain; only the scatter about a common ratio is noise.
    error = total_and_error(loss - ratio * incumbent)[1]
    return bool(ratio < 0.5 or significant(incumbent.sum() - loss.sum(), error, _HELD_OUT))


def shrinkage(effect: float, standard_error: float, level: float, power: int) -> float:
    """Return the share of an effect to keep: 1 - (level * error / effect)^power, or 0 if not significant.

    With power 2 this is the non-negative garrote (Breiman, 1995).
    """
    if not significant(abs(effect), standard_error, level):
        return 0.0
    return 1 - (level * standard_error / effect) ** power
