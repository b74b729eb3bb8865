"""The error that no correction explains, added back to rollouts in blocks taken from the logs."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.residual_fit import Rows
from offenv.learning.scaling import Scaling
from offenv.learning.spread import Spread
from offenv.learning.whitening import autocorrelation, whiten, whitening_taps

_LAGS = 30
_LONGEST_BLOCK = 1000.0
_ROUGHENING = 0.2  # the rate of the running mean
_WORTH_MATCHING = 0.5  # the range of roughness over the logs
# As shares of the logged rows, ranked by roughness: where a block may begin, and how far it may stray.
_NEIGHBOURHOOD, _LARGEST_MISMATCH = 0.2, 0.2
_DRAWS = 8
_MOST_AVERAGED = 16
_CLEAR = 4.0  # standard errors by which the real noise must differ from a random simulator's


@dataclass(frozen=True, eq=False)
class Noise:
    samples: Array  # (rows, columns), divided by their spread
    following: Array  # the row after each; the last of a run leads back to its first
    halves: Array  # (members, rows): where each member's blocks may begin
    actions: Array  # each row's discrete action, or zeros
    block: float  # mean length
    spread: Spread
    limit: Array
    roughness: Array  # (rows,)

    @classmethod
    def fit(
        cls, left: Array, share: Array, circumstances: Array, actions: Array, rows: Rows, shortest: float
    ) -> "Noise | None":
        """`share` scales each column of `left`, the held-out errors. Blocks are at least `shortest`."""
        left = left * share
        if not left.any():
            return None
        spread = _spread_of(left - left.mean(axis=0), circumstances, rows)
        size = spread(circumstances)
        samples = (left - left.mean(axis=0)) / size
        samples -= samples.mean(axis=0)
        following = np.arange(1, len(left) + 1)
        ends = np.flatnonzero(np.append(rows.position[1:] == 0, True))
        following[ends] = ends - rows.position[ends]
        halves = rows.split.halves[:, rows.split.unit] > 1
        halves |= ~halves.any(axis=1, keepdims=True)
        block = max(shortest, *(_block_length(column, rows.position) for column in samples.T))
        limit, roughness = np.abs(left).max(axis=0), _roughness_along(size, rows.position)
        return cls(samples.astype(np.float32), following, halves, actions, block, spread, limit, roughness)

    def scaled(self, rows: Array, size: Array) -> Array:
        """`size` is from `spread`."""
        return np.clip(self.samples[rows] * size, -self.limit, self.limit)


class Blocks:
    """Picks the logged rows whose noise each copy gets next.

    Errors in calm and in violent motion differ in their rhythm as well as their size. So a block comes from
    where the logs were about as rough as the copy is, and gives way to another if the two drift apart.
    """

    def __init__(self, noise: Noise) -> None:
        self._noise = noise
        # White noise is matched by action: if one is sometimes lost, the sign depends on which it was.
        self._kinds = int(noise.actions.max()) + 1 if noise.block == 1 else 1
        self._matched = noise.block > 1 and np.ptp(noise.roughness) > _WORTH_MATCHING
        self._ordered = np.sort(noise.roughness)
        self._ranks = self._rank(noise.roughness)
        self._units = Scaling.of(noise.samples).spread
        member, row = np.nonzero(noise.halves)
        key = member * self._kinds + noise.actions[row] % self._kinds
        self._pool = row[np.lexsort((self._ranks[row], key))]
        self._edges = np.append(0, np.cumsum(np.bincount(key, minlength=len(noise.halves) * self._kinds)))

    def advance(
        self, rows: Array, members: Array, actions: Array, roughness: Array, rng: np.random.Generator
    ) -> Array:
        """`rows` are the last ones, or -1 at the start."""
        key = members * self._kinds + np.minimum(actions, self._kinds - 1)
        first, end = self._edges[key], self._edges[key + 1]
        unseen = first == end
        first = np.where(unseen, self._edges[members * self._kinds], first)
        end = np.where(unseen, self._edges[(members + 1) * self._kinds], end)
        following = self._noise.following[rows]
        if self._matched:
            rank = self._rank(roughness)
            lowest = np.clip(rank - _NEIGHBOURHOOD / 2, 0, 1 - _NEIGHBOURHOOD)
            first, width = first + (lowest * (end - first)).astype(int), _NEIGHBOURHOOD * (end - first)
            end = first + np.maximum(width.astype(int), 1)
            apart = np.flatnonzero(np.abs(self._ranks[following] - rank) > _LARGEST_MISMATCH)
            following[apart] = self._most_like(following[apart], first[apart], end[apart], rng)
        anew = (rows < 0) | (rng.random(len(rows)) * self._noise.block < 1)
        return np.where(anew, self._pool[rng.integers(first, end)], following)

    def _rank(self, roughness: Array) -> Array:
        return np.searchsorted(self._ordered, roughness) / len(self._ordered)

    def _most_like(self, rows: Array, first: Array, end: Array, rng: np.random.Generator) -> Array:
        """The nearest in value of a few draws, so that a lasting disturbance carries on across the change."""
        drawn, samples = self._pool[rng.integers(first, end, (_DRAWS, len(rows)))], self._noise.samples
        distance = np.sum(((samples[drawn] - samples[rows]) / self._units) ** 2, axis=-1)
        return drawn[distance.argmin(axis=0), np.arange(len(rows))]


def _spread_of(errors: Array, circumstances: Array, rows: Rows) -> Spread:
    """A lasting disturbance moves the state, which then seems to set its size. Its fresh part shows if so."""
    spread = Spread.fit(circumstances, errors, rows.split)
    if not spread.coefficients.any():
        return spread
    fresh = np.column_stack([whiten(whitening_taps(column, rows.position, 2), column) for column in errors.T])
    varies = Spread.fit(circumstances, fresh, rows.split).coefficients.any(axis=0)
    return spread if varies.all() else Spread.fit(circumstances, errors * varies, rows.split)


def roughen(before: Array, size: Array, beginning: Array) -> Array:
    """Roughness: a running mean of the logarithm of the errors' expected size."""
    return before + np.where(beginning, 1, _ROUGHENING) * (np.log(size).mean(axis=1) - before)


def _roughness_along(size: Array, position: Array) -> Array:
    roughness, order = np.zeros(len(size)), np.argsort(position, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(position))[:-1]):
        roughness[rows] = roughen(roughness[rows - 1], size[rows], position[rows] == 0)
    return roughness


def _block_length(series: Array, position: Array) -> float:
    """Long enough to keep the variance of a long sum to about 5%; one for white noise.

    Longer blocks than needed would only copy more of the logs' own luck.
    """
    correlation = autocorrelation(series, position, _LAGS)[1:]
    pairs = np.array([np.count_nonzero(position >= lag) for lag in range(1, _LAGS + 1)])
    correlation[np.abs(correlation) * np.sqrt(pairs) < 4] = 0
    if not correlation.any():
        return 1.0
    length = 40 * np.arange(1, _LAGS + 1) @ np.abs(correlation) / max(1 + 2 * correlation.sum(), 0.1)
    return float(np.clip(length, 2, _LONGEST_BLOCK))


def _log_ratio_score(found: Array, expected: Array) -> float:
    """In standard errors. Sums of squares are skewed, so a plain t statistic would see quiet too readily."""
    if len(found) < 3 or not (found.any() and expected.any()):
        return 0.0 if found.any() == expected.any() else np.inf * np.sign(found.sum() - expected.sum())
    relative_error = np.std(found / found.sum() - expected / expected.sum(), ddof=1) * np.sqrt(len(found))
    return float(np.log(found.sum() / expected.sum()) / max(relative_error, 1e-6))


def match_variance(left: Array, own: Array, repeats: int, rows: Rows, most: int) -> tuple[Array, int]:
    """The share of `left` to add, and how many twins to average, for the noise to be the real system's.

    `left` is the real step less the mean of `repeats` twins, so it holds the real noise and a little of
    the simulator's. `own` is the simulator's variance at each row. Adding all of `left` back would count
    noise twice.
    """
    squares = (left - left.mean(axis=0)) ** 2
    real, simulated = np.maximum((squares - own / repeats).mean(axis=0), 0), own.mean(axis=0)
    expected = own * (1 + 1 / repeats)
    sureness = np.array(
        [_log_ratio_score(*map(rows.split.totals, pair)) for pair in zip(squares.T, expected.T, strict=True)]
    )
    quieter = sureness < -_CLEAR
    averaged = 1
    if quieter.any():
        ratio = simulated[quieter] / np.maximum(real[quieter], simulated[quieter] / _MOST_AVERAGED)
        averaged = min(int(np.ceil(ratio.max())), most)
    louder = (sureness > _CLEAR) | (real > 4 * simulated)
    wanted = np.where(quieter | louder, real, simulated)
    missing = np.maximum(wanted - simulated / averaged, 0)
    return np.sqrt(missing / np.maximum(squares.mean(axis=0), 1e-300)), averaged
