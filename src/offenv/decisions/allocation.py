"""Where real episodes do the most to find the best policy."""

import math

import numpy as np

from offenv.core.arrays import Array

_ROUNDS = 100  # a larger budget is dealt several episodes at a time
# log E[max(Z - z, 0)] for a standard normal Z, less its leading term of -z^2 / 2.
_SCORES = np.linspace(0, 30, 601)
_LOSSES = np.array(
    [
        math.log(1 / math.sqrt(2 * math.pi) - z * math.erfc(z / math.sqrt(2)) / 2 * math.exp(z * z / 2))
        for z in _SCORES
    ]
)


def allocate(draws: Array, noise: Array, budget: int) -> dict[int, int]:
    """Return the episodes for each policy that gets any, the most informative first.

    This is a greedy knowledge gradient with correlated beliefs. A design's worth is the expected gain from
    changing the choice after it, summed over the leader's rivals.

    Args:
        draws: Of the policies' expected returns, `(draws, policies)`.
        noise: The variance of each policy's single returns.
    """
    if len(noise) == 1:
        return {0: budget}
    means, covariance = draws.mean(axis=0), np.cov(draws.T)
    leader = int(np.argmax(means))
    rivals = np.arange(len(means)) != leader
    gaps = (means[leader] - means)[rivals]
    moved = np.full(len(gaps), 1e-12 * noise.min())  # the variance of the change in each gap, by the design
    episodes: dict[int, int] = {}
    step = math.ceil(budget / _ROUNDS)
    while left := budget - sum(episodes.values()):
        # One noisy episode may be worth nothing where several are worth much, so each is tried in bulk too.
        sizes = np.unique(np.minimum(step * 4 ** np.arange(4), left))
        shifts = covariance[:, rivals] - covariance[:, [leader]]
        variances = np.diag(covariance) + noise / sizes[:, None]
        after = _log_worth(gaps, moved + shifts**2 / variances[..., None])
        rates = (np.exp(after - after.max()) - np.exp(_log_worth(gaps, moved) - after.max())) / sizes[:, None]
        at = int(np.argmax(rates.max(axis=0)))
        episodes[at] = episodes.get(at, 0) + int(sizes[0])
        moved = moved + shifts[at] ** 2 / variances[0, at]
        covariance = covariance - np.outer(covariance[at], covariance[at]) / variances[0, at]
    return episodes


def _log_worth(gaps: Array, variances: Array) -> Array:
    """In logarithms, since a clear leader leaves a worth too small for a float."""
    scores = gaps / np.sqrt(variances)
    each = np.log(variances) / 2 - scores**2 / 2 + np.interp(scores, _SCORES, _LOSSES)
    return np.logaddexp.reduce(each, axis=-1)
