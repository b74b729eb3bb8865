"""More than a mean: how single episodes turn out, and whether the ensemble agrees on that."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offenv.core.diagnostics import Diagnostic
from offenv.rollouts.run import Rollouts, member_spread

_LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_TAIL = 0.1
_SPLIT = 0.25  # the members' standard deviation, as a share of the return's scale or of certainty


def outcomes(rollouts: Rollouts) -> dict[str, Any]:
    """Return the fields of an `Estimate` that describe single episodes."""
    returns = np.sort(rollouts.returns)
    in_tail = np.clip(_TAIL * len(returns) - np.arange(len(returns)), 0, 1)
    return {
        "termination_probability": float(rollouts.terminated.mean()),
        "quantiles": dict(zip(_LEVELS, np.quantile(returns, _LEVELS).tolist(), strict=True)),
        "lower_tail_mean": float(np.average(returns, weights=in_tail)),
    }


def split_ensemble(rollouts: Rollouts, scale: float) -> Iterator[Diagnostic]:
    """Warn if the members disagree: an average of success and failure is a return that none expects."""
    members = [rollouts.members == member for member in np.unique(rollouts.members)]
    chances = np.array([rollouts.terminated[own].mean() for own in members])
    ending = int(np.sum(chances > 0.5))
    if member_spread(1.0 * rollouts.terminated, rollouts.members) > _SPLIT and 0 < ending < len(members):
        yield Diagnostic(
            "split-ensemble",
            f"The ensemble is split: in {ending} of {len(members)} corrected simulators most episodes "
            f"terminate, and in the others most do not ({chances.min():.0%} to {chances.max():.0%}).",
        )
    elif member_spread(rollouts.returns, rollouts.members) > _SPLIT * scale > 0:
        values = [rollouts.returns[own].mean() for own in members]
        yield Diagnostic(
            "split-ensemble",
            f"The ensemble is split: corrected simulators that fit the logs alike give returns from "
            f"{min(values):.3g} to {max(values):.3g}.",
        )
