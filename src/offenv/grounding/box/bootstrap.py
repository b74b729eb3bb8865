"""A stationary block bootstrap (Politis and Romano, 1994) of the residuals that no correction explains.

Residuals are divided by a fitted model of their size, and blocks are matched on recent volatility.
"""

from dataclasses import dataclass, replace

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.regression_fit import Rows
from offenv.learning.noise_scale import NoiseScale
from offenv.learning.scaling import Scaling
from offenv.learning.significance import significant
from offenv.learning.whitening import autocorrelation, whiten, whitening_taps
from offenv.storage.archive import stored

_LAGS, _LONGEST_BLOCK = 30, 1000.0  # steps of autocorrelation that set a block's length, and its limit
_CORRELATED = 4.0  # standard errors from zero at which an autocorrelation counts; many are tested
_VOLATILITY_RATE = 0.2  # of its running mean, so it spans about five steps
_WORTH_MATCHING = 0.5  # the least range of volatility over the logs: a factor of 1.6 in the noise's size
# As shares of the logged rows, ranked by volatility: where a block may begin, and how far it may stray.
_NEIGHBOURHOOD, _LARGEST_MISMATCH = 0.2, 0.2
_DRAWS = 8  # candidates for a new block, when one has strayed


@stored(
    "bootstrap",
    "samples",
    "following",
    "actions",
    "block",
    "limit",
    halves="member_rows",
    spread="scale",
    roughness="volatility",
)
@dataclass(frozen=True, eq=False)
class ResidualBootstrap:
    """The logs' standardised residuals, and what is needed to resample them."""

    samples: Array  # (rows, columns), divided by their `scale`
    following: Array  # the row after each; the last of a run leads back to its first
    member_rows: Array  # (members, rows): where each member's blocks may begin
    actions: Array  # each row's discrete action, or zeros
    block: float  # mean length
    scale: NoiseScale
    limit: Array
    volatility: Array  # (rows,)

    @classmethod
    def fit(
        cls, residuals: Array, covariates: Array, actions: Array, rows: Rows, shortest: float
    ) -> "ResidualBootstrap | None":
        """Fit to held-out residuals, `(rows, columns)`. The mean block has at least `shortest` steps."""
        if not residuals.any():
            return None
        scale = _fit_scale(residuals - residuals.mean(axis=0), covariates, rows)
        size = scale(covariates)
        samples = (residuals - residuals.mean(axis=0)) / size
        samples -= samples.mean(axis=0)
        following = np.arange(1, len(residuals) + 1)
        ends = np.flatnonzero(np.append(rows.position[1:] == 0, True))
        following[ends] = ends - rows.position[ends]
        member_rows = rows.split.member_weights[:, rows.split.group] > 1
        member_rows |= ~member_rows.any(axis=1, keepdims=True)
        block = max(shortest, *(_block_length(column, rows.position) for column in samples.T))
        limit, volatility = np.abs(residuals).max(axis=0), _volatility_along(size, rows.position)
        return cls(
            samples.astype(np.float32), following, member_rows, actions, block, scale, limit, volatility
        )

    def shrunk(self, share: float) -> "ResidualBootstrap":
        """Return the same noise at this share of its size."""
        return replace(self, samples=share * self.samples, limit=share * self.limit)

    def scaled(self, rows: Array, size: Array) -> Array:
        """Return the residuals of these logged rows, at a `size` that `scale` gave."""
        return np.clip(self.samples[rows] * size, -self.limit, self.limit)


class BlockSampler:
    """Picks the logged rows whose noise each copy gets next.

    Errors in calm and in violent motion differ in their rhythm as well as their size. So a block comes from
    where the logs had about the copy's volatility, and gives way to another if the two drift apart.
    """

    def __init__(self, noise: ResidualBootstrap) -> None:
        self._noise = noise
        # White noise is matched by action: if one is sometimes lost, the sign depends on which it was.
        self._kinds = int(noise.actions.max()) + 1 if noise.block == 1 else 1
        self._matched = noise.block > 1 and np.ptp(noise.volatility) > _WORTH_MATCHING
        self._ordered = np.sort(noise.volatility)
        self._ranks = self._rank(noise.volatility)
        self._units = Scaling.of(noise.samples).std
        member, row = np.nonzero(noise.member_rows)
        key = member * self._kinds + noise.actions[row] % self._kinds
        self._pool = row[np.lexsort((self._ranks[row], key))]
        self._edges = np.append(
            0, np.cumsum(np.bincount(key, minlength=len(noise.member_rows) * self._kinds))
        )

    def advance(
        self, rows: Array, members: Array, actions: Array, volatility: Array, rng: np.random.Generator
    ) -> Array:
        """Return each copy's next row, given its last one, or -1 at the start."""
        key = members * self._kinds + np.minimum(actions, self._kinds - 1)
        first, end = self._edges[key], self._edges[key + 1]
        unseen = first == end
        first = np.where(unseen, self._edges[members * self._kinds], first)
        end = np.where(unseen, self._edges[(members + 1) * self._kinds], end)
        following = self._noise.following[rows]
        if self._matched:
            rank = self._rank(volatility)
            lowest = np.clip(rank - _NEIGHBOURHOOD / 2, 0, 1 - _NEIGHBOURHOOD)
            first, width = first + (lowest * (end - first)).astype(int), _NEIGHBOURHOOD * (end - first)
            end = first + np.maximum(width.astype(int), 1)
            apart = np.flatnonzero(np.abs(self._ranks[following] - rank) > _LARGEST_MISMATCH)
            following[apart] = self._most_like(following[apart], first[apart], end[apart], rng)
        anew = (rows < 0) | (rng.random(len(rows)) * self._noise.block < 1)
        return np.where(anew, self._pool[rng.integers(first, end)], following)

    def _rank(self, volatility: Array) -> Array:
        return np.searchsorted(self._ordered, volatility) / len(self._ordered)

    def _most_like(self, rows: Array, first: Array, end: Array, rng: np.random.Generator) -> Array:
        """Pick the nearest in value of a few draws, so that a lasting disturbance carries on."""
        drawn, samples = self._pool[rng.integers(first, end, (_DRAWS, len(rows)))], self._noise.samples
        distance = np.sum(((samples[drawn] - samples[rows]) / self._units) ** 2, axis=-1)
        return drawn[distance.argmin(axis=0), np.arange(len(rows))]


def _fit_scale(errors: Array, covariates: Array, rows: Rows) -> NoiseScale:
    """Fit the noise's scale. Keep its dependence on the state only in columns whose innovations show it too.

    A lasting disturbance moves the state, which would then only seem to set its size.
    """
    scale = NoiseScale.fit(covariates, errors, rows.split)
    if not scale.coefficients.any():
        return scale
    innovations = np.column_stack(
        [whiten(whitening_taps(column, rows.position, 2), column) for column in errors.T]
    )
    varies = NoiseScale.fit(covariates, innovations, rows.split).coefficients.any(axis=0)
    return scale if varies.all() else NoiseScale.fit(covariates, errors * varies, rows.split)


def update_volatility(before: Array, size: Array, beginning: Array) -> Array:
    """Update the volatility: a running mean of the logarithm of the residuals' expected size."""
    return before + np.where(beginning, 1, _VOLATILITY_RATE) * (np.log(size).mean(axis=1) - before)


def _volatility_along(size: Array, position: Array) -> Array:
    volatility, order = np.zeros(len(size)), np.argsort(position, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(position))[:-1]):
        volatility[rows] = update_volatility(volatility[rows - 1], size[rows], position[rows] == 0)
    return volatility


def _block_length(series: Array, position: Array) -> float:
    """Return a mean block length that keeps the variance of a long sum to about 5%; one for white noise.

    Longer blocks than needed would only copy more of the logs' own sampling error.
    """
    correlation = autocorrelation(series, position, _LAGS)[1:]
    pairs = np.array([np.count_nonzero(position >= lag) for lag in range(1, _LAGS + 1)])
    correlation[~significant(np.abs(correlation), 1 / np.sqrt(np.maximum(pairs, 1)), _CORRELATED)] = 0
    if not correlation.any():
        return 1.0
    length = 40 * np.arange(1, _LAGS + 1) @ np.abs(correlation) / max(1 + 2 * correlation.sum(), 0.1)
    return float(np.clip(length, 2, _LONGEST_BLOCK))
