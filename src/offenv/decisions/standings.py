"""From a comparison and real outcomes to each policy's standing."""

import math
from collections.abc import Sequence

import numpy as np

from offenv.core.arrays import Array
from offenv.core.comparison import Comparison
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.core.standings import Batch, Outcome, Risk, Standing
from offenv.core.trials import Trials
from offenv.core.words import counted
from offenv.decisions.posterior import Posterior, infer
from offenv.decisions.prior import Prior, Range
from offenv.decisions.sequences import confidence_sequence, range_assumed

GivenRange = tuple[float | None, float | None]

_LIKELY, _POSSIBLE = 0.5, 0.1  # chances of termination; judgements
_RISK_WEIGHT = 2  # the predicted chance of termination counts as this many episodes


def assess(
    comparison: Comparison, batches: tuple[Batch, ...], given: GivenRange, seed: int
) -> tuple[Trials, Posterior]:
    """Work from the comparison and all the outcomes, so that their order and grouping do not matter."""
    prior, names, estimates = Prior.of(comparison), list(comparison), list(comparison.values())
    outcomes: dict[str, list[Outcome]] = {name: [] for name in names}
    for outcome in (each for batch in batches for each in batch.outcomes):
        outcomes[outcome.policy].append(outcome)
    returns = [np.array([each.value for each in own], float) for own in outcomes.values()]
    limits, alpha = _limits(prior, given, np.concatenate(returns)), 1 - estimates[0].confidence

    posterior = infer(prior, returns, limits, stream(seed, "trials"))
    draws = posterior.draws
    values, quantiles = draws.mean(axis=0), np.quantile(draws, [alpha / 2, 0.5, 1 - alpha / 2], axis=0)
    # At a limit, only one tail is left, and it can pull the mean out of a narrow interval.
    lows, highs = np.minimum(quantiles[0], values), np.maximum(quantiles[2], values)
    wins = draws == draws.max(axis=1, keepdims=True)
    chances = np.mean(wins / wins.sum(axis=1, keepdims=True), axis=0)
    judged = prior.supported | np.array([len(own) > 0 for own in returns])

    standings = {}
    for at, (name, estimate) in enumerate(comparison.items()):
        alone = confidence_sequence(returns[at], alpha, limits, prior.span)
        standings[name] = Standing(
            float(values[at]),
            (float(lows[at]), float(highs[at])),
            float(chances[at]),
            tuple(returns[at].tolist()),
            alone if len(returns[at]) and math.isfinite(alone[1] - alone[0]) else None,
            *_risk(estimate, outcomes[name], quantiles[:, at], float(prior.errors[at])),
            bool(judged[at]),
        )
    best = int(np.argmax(np.where(judged, values, -np.inf) if judged.any() else values))
    trials = Trials(
        standings,
        best=names[best] if judged.any() else None,
        clear=bool(judged[best] and chances[best] >= 1 - alpha),
        proven=_is_proven(best, returns, alpha, limits, prior.span),
        regret=float(np.mean(draws.max(axis=1) - draws[:, best])),
        notes=tuple(filter(None, map(_contradiction, names, estimates, standings.values()))),
        return_range=given,
        assumed_range=None if math.isfinite(limits[1] - limits[0]) else range_assumed(limits, prior.span),
        comparison=comparison,
        batches=batches,
    )
    return trials, posterior


def _limits(prior: Prior, given: GivenRange, returns: Array) -> Range:
    """Return the user's limits, or else those that clipped the comparison, unless a return is past them."""
    (low, high), seen = prior.limits, [*returns.tolist(), *(end for end in given if end is not None)]
    low = low if all(x >= low or math.isclose(x, low) for x in seen) else -math.inf
    high = high if all(x <= high or math.isclose(x, high) for x in seen) else math.inf
    return low if given[0] is None else given[0], high if given[1] is None else given[1]


def _is_proven(best: int, returns: Sequence[Array], alpha: float, limits: Range, span: Range) -> bool:
    """Whether the leader's confidence sequence is above all the others, with a Bonferroni correction."""
    if len(returns) < 2 or not all(map(len, returns)):
        return False
    ends = [confidence_sequence(own, alpha / len(returns), limits, span) for own in returns]
    return all(ends[best][0] > high for at, (_, high) in enumerate(ends) if at != best)


def _risk(estimate: Estimate, own: list[Outcome], after: Array, error: float) -> tuple[float | None, Risk]:
    """Return the chance that the next episode terminates, and a word for it.

    `after` is the posterior's lower end, median and upper end.
    """
    flags = [each.terminated for each in own if each.terminated is not None]
    predicted = None if estimate.verdict == "unsupported" else estimate.termination_probability
    # A model that is wrong about the return cannot vouch that a policy is safe.
    low, high = estimate.interval
    lowest = min((each.value for each in own if each.terminated is None), default=math.inf)
    usual = min((estimate.quantiles or {}).values(), default=-math.inf)
    doubted = after[0] < low - error or after[1] > high + error
    doubted = doubted or lowest < usual - (estimate.value - low) - error
    if predicted is None or (doubted and predicted < _LIKELY):
        if not flags or (doubted and len(flags) < len(own) and not any(flags)):
            return None, "unknown"
        predicted = 0.5
    chance = (_RISK_WEIGHT * predicted + sum(flags)) / (_RISK_WEIGHT + len(flags))
    return chance, "likely" if chance >= _LIKELY else "possible" if chance >= _POSSIBLE else "unlikely"


def _contradiction(name: str, estimate: Estimate, standing: Standing) -> str | None:
    (low, high), (lower, upper) = estimate.interval, standing.interval
    if not standing.returns or estimate.verdict == "unsupported":
        return None
    mean = float(np.mean(standing.returns))
    if low <= mean <= high or (lower <= high and low <= upper):
        return None
    return (
        f"The comparison predicted {estimate.value:.4g} for {name}, against a mean of {mean:.4g} in "
        f"{counted(len(standing.returns), 'trial')}. Check that the returns have the same units, gamma and "
        "horizon. If they do, trust its other predictions less."
    )
