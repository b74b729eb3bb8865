"""Real episodes of the policy itself, and how they join the estimate."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic, verdict_of
from offenv.core.objective import Objective
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.core.words import counted
from offenv.estimators.closed_loop import paired_miss, whole_episodes
from offenv.rollouts.metrics import logged_metrics
from offenv.rollouts.paired import paired_returns
from offenv.trust.evaluation import Evaluation
from offenv.trust.interval import Range, answered, half_width

_ENOUGH_EPISODES = 5  # for an answer to rest on them alone
_MOST_RUNS = 256  # of the model, from their starts
_NEARLY_ALL = 0.9  # of the weight


@dataclass(frozen=True)
class Combined:
    """The estimate from the model and the policy's own episodes together."""

    value: float
    half_width: float
    weight: float  # of the policy's own episodes
    contradicts: bool
    episodes: int

    @property
    def rests_on_them(self) -> bool:
        """Whether the real episodes carry the answer, so that doubts about the model do not matter."""
        return self.weight > _NEARLY_ALL and self.episodes >= _ENOUGH_EPISODES


def _is_own(logs: Transitions, name: str | None) -> Array:
    """Return whether each episode is of the policy `name`, and has a known return."""
    return np.array([name is not None and each == name for each in logs.controllers]) & logs.return_known


def own_episodes(logs: Transitions, objective: Objective, name: str | None) -> tuple[Array, Array]:
    """Return the logged returns of the policy `name`, and whether each ran to its end or to the horizon."""
    own = _is_own(logs, name)
    return logs.returns(objective.gamma, objective.steps)[own], whole_episodes(logs, objective)[own]


def own_metrics(evaluation: Evaluation) -> dict[str, Array]:
    """Return the observable metrics of the policy's own episodes, or nothing if those cannot be used."""
    problem, logs = evaluation.problem, evaluation.problem.logs
    own = _is_own(logs, evaluation.name)
    usable = evaluation.raw.uses_logs and verdict_of(evaluation.mistakes) != "unsupported"
    if not (usable and own.any() and whole_episodes(logs, problem.objective)[own].all()):
        return {}
    return logged_metrics(problem.metrics, logs.beginnings(np.flatnonzero(own), len(logs)), problem.objective)


def with_own_episodes(model: Estimate, evaluation: Evaluation, possible: Range) -> Estimate:
    """Combine the model's estimate with the returns of the policy's own episodes, if they can be used."""
    problem, raw, mistakes = evaluation.problem, evaluation.raw, evaluation.mistakes
    logs, others = problem.logs, list(model.diagnostics)
    own, whole = own_episodes(logs, problem.objective, model.name)
    if not len(own) or model.uncertainty is None:
        return model
    own_ones = _is_own(logs, model.name)
    episodes = tuple(logs.numbers[own_ones].tolist())
    held = f"The logs hold {counted(len(own), 'episode')} of {model.name!r} itself"
    reach = half_width(model.uncertainty, model.confidence)
    if whole.all():
        held += f", with a mean return of {own.mean():.4g}"
        model = replace(model, own_returns=tuple(own.tolist()))
    else:  # the whole ones alone would be those that terminated: no fair sample
        held += f", but {np.sum(~whole)} stop before the horizon, so their returns are not used"
    if not (whole.all() and raw.uses_logs) or verdict_of(mistakes) == "unsupported":
        unused = Diagnostic("own-episodes-unused", f"{held}.", "note", episodes)
        return answered(model, model.value, reach, possible, [*others, unused])

    modelled, starts = (
        (raw.rollouts or evaluation.simulated).returns,
        logs.observation[logs.first_rows[own_ones]],
    )
    both = combine(
        own, modelled, model.value, reach, model.confidence, _from_their_starts(evaluation, starts)
    )
    if both.weight > _NEARLY_ALL:
        model = replace(model, termination_probability=None, quantiles=None, lower_tail_mean=None)
    if both.rests_on_them:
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


def _from_their_starts(evaluation: Evaluation, starts: Array) -> Array | None:
    """Return the model's returns from each of the starts, `(starts, repeats)`, if it can begin there."""
    problem, sim = evaluation.problem, evaluation.raw.sim or evaluation.problem.sim
    if evaluation.raw.rollouts is None or not sim.can_sync:
        return None
    runs = min(len(evaluation.raw.rollouts.returns), _MOST_RUNS)
    repeats = max(runs // len(starts), 2)

    def begin(episodes: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        first = starts[episodes // repeats]
        return sim.sync(sim.reset(len(episodes), rng)[0], first), first

    rng = stream(problem.seed, "own starts")
    returns = paired_returns(evaluation.policy, sim, problem.objective, repeats * len(starts), begin, rng)
    return returns.reshape(len(starts), repeats)


def combine(
    own: Array,
    modelled: Array,
    value: float,
    half_width: float,
    confidence: float,
    expected: Array | None = None,
) -> Combined:
    """Combine the mean of the `own` returns with the model's `value`, each weighted by its precision.

    The model has learnt from these episodes, so the two are not taken as independent. `modelled` are single
    returns in the model. They give the scatter where the episodes show none. `expected` are the model's from
    each episode's own start, which tell an error of the model from the luck of the starts.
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
        return Combined(float(own.mean()), own_width, 1.0, True, len(own))
    # Real returns have no bias, so a miss that their noise clearly does not explain is the model's error.
    missed, noise = paired_miss(
        own, (modelled - modelled.mean() + value)[None] if expected is None else expected
    )
    half_width = max(half_width, float(ndtri(level)) * math.sqrt(max(missed**2 - 2 * noise**2, 0)))
    weight = half_width**2 / (half_width**2 + own_width**2) if own_width else 1.0
    return Combined(
        float(value + weight * (own.mean() - value)), min(half_width, own_width), weight, False, len(own)
    )
