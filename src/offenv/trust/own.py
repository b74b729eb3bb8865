"""Real episodes of the policy itself, and how they join the estimate."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.transitions import Transitions

_NEGLIGIBLE = 0.002  # the share of the discounted horizon that an episode may miss and still be whole


@dataclass(frozen=True)
class Combined:
    """The estimate from the model and the policy's own episodes together."""

    value: float
    half_width: float
    weight: float  # of the policy's own episodes
    contradicts: bool


def own_episodes(logs: Transitions, objective: Objective, name: str | None) -> tuple[Array, Array]:
    """Return the logged returns of the policy `name`, and whether each ran to its end or to the horizon."""
    own = np.array([name is not None and controller == name for controller in logs.controllers])
    reached = np.array([Objective(objective.gamma, int(length)).mass for length in logs.lengths[own]])
    ended = logs.terminated[(logs.first_rows + logs.lengths - 1)[own]]
    whole = ended | (reached >= (1 - _NEGLIGIBLE) * objective.mass)
    return logs.returns(objective.gamma, objective.steps)[own], whole


def combine(own: Array, modelled: Array, value: float, half_width: float, confidence: float) -> Combined:
    """Combine the mean of the `own` returns with the model's `value`, each weighted by its precision.

    The model has learnt from these episodes, so the two are not taken as independent. `modelled` are single
    returns in the model. They give the scatter where the episodes show none.
    """
    level, scatter = (1 + confidence) / 2, float(own.std(ddof=1)) if len(own) > 1 else 0.0
    if scatter > 1e-9 * np.abs(own).max():
        own_width = float(stdtrit(len(own) - 1, level)) * scatter / math.sqrt(len(own))
    else:
        # Equal returns do not rule out a rarer outcome, as far off as the model's.
        unseen = (1 - (1 - confidence) ** (1 / len(own))) * abs(own.mean() - value)
        own_width = max(float(ndtri(level)) * modelled.std() / math.sqrt(len(own)), unseen)
    apart = abs(own.mean() - value)
    if apart > half_width + 3 * max(modelled.std(), scatter) / math.sqrt(len(own)):
        return Combined(float(own.mean()), own_width, 1.0, contradicts=True)
    weight = half_width**2 / (half_width**2 + own_width**2) if own_width else 1.0
    return Combined(float(value + weight * (own.mean() - value)), min(half_width, own_width), weight, False)
