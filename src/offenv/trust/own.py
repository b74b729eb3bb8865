"""Real episodes of the policy itself, and how they join the estimate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.objective import Objective
from offenv.core.results import Estimate
from offenv.core.transitions import Transitions
from offenv.core.words import counted
from offenv.estimators.closed_loop import whole_episodes
from offenv.estimators.problem import Problem
from offenv.trust.interval import Range, answered, half_width

_ENOUGH_EPISODES = 5  # for an answer to rest on them alone
_NEARLY_ALL = 0.9  # of the weight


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
    own &= logs.return_known
    return logs.returns(objective.gamma, objective.steps)[own], whole_episodes(logs, objective)[own]


def with_own_episodes(
    model: Estimate,
    problem: Problem,
    modelled: Array,
    possible: Range,
    mistakes: Sequence[Diagnostic],
    *,
    usable: bool,
) -> Estimate:
    """Combine the model's estimate with the returns of the policy's own episodes, if they can be used."""
    logs, others = problem.logs, list(model.diagnostics)
    own, whole = own_episodes(logs, problem.objective, model.name)
    if not len(own) or model.uncertainty is None:
        return model
    episodes = tuple(
        logs.numbers[np.array([each == model.name for each in logs.controllers]) & logs.return_known].tolist()
    )
    held = f"The logs hold {counted(len(own), 'episode')} of {model.name!r} itself"
    reach = half_width(model.uncertainty, model.confidence)
    if whole.all():
        held += f", with a mean return of {own.mean():.4g}"
        model = replace(model, own_returns=tuple(own.tolist()))
    else:  # the whole ones alone would be those that terminated: no fair sample
        held += f", but {np.sum(~whole)} stop before the horizon, so their returns are not used"
    if not (usable and whole.all()):
        unused = Diagnostic("own-episodes-unused", f"{held}.", "note", episodes)
        return answered(model, model.value, reach, possible, [*others, unused])

    both = combine(own, modelled, model.value, reach, model.confidence)
    if both.weight > _NEARLY_ALL:
        model = replace(model, termination_probability=None, quantiles=None, lower_tail_mean=None)
    if both.weight > _NEARLY_ALL and len(own) >= _ENOUGH_EPISODES:
        # The answer no longer rests on the model, so what is doubtful about that does not count against it.
        others = [
            each
            if each.severity == "note" or each in mistakes
            else replace(each, message=f"Of the model: {each.message}", severity="note")
            for each in others
        ]
    if both.contradicts:
        message = (
            f"{held}, which contradicts the model's {model.value:.4g}. The estimate is theirs alone. Check "
            "that the name means the same policy."
        )
        found = Diagnostic(
            "own-episodes-contradict", message, "fatal" if len(own) == 1 else "warning", episodes
        )
    else:
        message = (
            f"{held}. They have {both.weight:.0%} of the weight, and the model's {model.value:.4g} the rest."
        )
        found = Diagnostic("own-episodes", message, "note", episodes)
    return answered(model, both.value, both.half_width, possible, [found, *others])


def combine(own: Array, modelled: Array, value: float, half_width: float, confidence: float) -> Combined:
    """Combine the mean of the `own` returns with the model's `value`, each weighted by its precision.

    If the two are further apart than their errors explain, the excess is the model's: real returns have no
    bias. The model has learnt from these episodes, so the two are not taken as independent. `modelled` are
    single returns in the model. They give the scatter where the episodes show none.
    """
    level, scatter = (1 + confidence) / 2, float(own.std(ddof=1)) if len(own) > 1 else 0.0
    if scatter > 1e-9 * np.abs(own).max():
        own_width = float(stdtrit(len(own) - 1, level)) * scatter / math.sqrt(len(own))
    else:
        # Equal returns do not rule out a rarer outcome, as far off as the model's.
        unseen = (1 - (1 - confidence) ** (1 / len(own))) * abs(own.mean() - value)
        own_width = max(float(ndtri(level)) * modelled.std() / math.sqrt(len(own)), unseen)
    apart = abs(own.mean() - value)
    noise = max(modelled.std(), scatter) / math.sqrt(len(own))
    if apart > half_width + 3 * noise:
        return Combined(float(own.mean()), own_width, 1.0, contradicts=True)
    # The method of moments, as in a random-effects meta-analysis (DerSimonian and Laird, 1986).
    noise = scatter / math.sqrt(len(own)) if scatter > 1e-9 * np.abs(own).max() else noise
    half_width = max(half_width, float(ndtri(level)) * math.sqrt(max(apart**2 - noise**2, 0)))
    weight = half_width**2 / (half_width**2 + own_width**2) if own_width else 1.0
    return Combined(float(value + weight * (own.mean() - value)), min(half_width, own_width), weight, False)
