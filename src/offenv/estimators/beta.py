"""Beta: the weights that make the logs look like the policy's occupancy in a simulator."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.spec import EnvSpec, indices
from offenv.core.transitions import Transitions
from offenv.learning.folds import grouped_folds, independent_groups
from offenv.learning.ratio import FOLDS, TANH_CAP, fit_log_ratio
from offenv.rollouts.occupancy import Occupancy

_ENTRIES = 60_000
_CANDIDATES = 150_000  # pairs of a row and a time that are scored, of which `_ENTRIES` are kept
_TRAINING_ROWS = 20_000  # from each side
_NUMBERS_AT_ONCE = 4_000_000


@dataclass(frozen=True, eq=False)
class Beta:
    """The occupancy ratio, as weights on logged steps.

    For any f, `sum(weights * f(logs[rows], times))` estimates the occupancy's own sum of f. A row may appear
    with several times, or not at all. With an infinite horizon every time is 0.
    """

    rows: Array
    times: Array
    weights: Array  # positive; they sum to the occupancy's mass
    found: float  # the share of that mass which the weights had before scaling: near 0 without overlap


def fit_beta(
    spec: EnvSpec,
    logs: Transitions,
    occupancy: Occupancy,
    objective: Objective,
    rng: np.random.Generator,
    form: str = "logistic",
) -> Beta:
    """Estimate the ratio of the occupancy to the logs' distribution, at each logged step.

    It is found by counting if observations and actions are both discrete, and otherwise by a classifier.
    `form` names its objective and last layer, as in `fit_log_ratio`.
    """
    states, actions = spec.observation_space, spec.action_space
    timed = objective.horizon is not None
    if isinstance(states, Discrete) and isinstance(actions, Discrete):
        logged, simulated = (
            indices(states, steps.observation) * int(actions.n) + indices(actions, steps.action)
            for steps in (logs, occupancy)
        )
        rows, times, shares = _by_counting(
            logged, simulated, occupancy, timed, rng, TANH_CAP if form == "tanh" else np.inf
        )
    else:
        rows, times, shares = _by_regression(spec, logs, occupancy, timed, rng, form)
    found = float(shares.sum())
    return Beta(rows, times, shares * (occupancy.weight.sum() / found), found)


def _by_counting(
    logged: Array, simulated: Array, occupancy: Occupancy, timed: bool, rng: np.random.Generator, cap: float
) -> tuple[Array, Array, Array]:
    """Share each cell's mass equally among its logged rows, and deal the cell's times out to them."""
    names, cells = np.unique(np.concatenate([logged, simulated]), return_inverse=True)
    logged, simulated = cells[: len(logged)], cells[len(logged) :]
    weight = occupancy.weight / occupancy.weight.sum()
    mass = np.bincount(simulated, weight, len(names))
    share = np.minimum(mass[logged] / np.bincount(logged)[logged], cap / len(logged))
    rows = np.flatnonzero(share > 0)
    if len(rows) == 0:  # nothing in common, so nothing to prefer
        times = occupancy.time[occupancy.draw(len(logged), rng)] * timed
        return np.arange(len(logged)), times, np.full(len(logged), 1e-12 / len(logged))
    if not timed:
        return rows, np.zeros(len(rows), int), share[rows]

    copies = 1 + (share * max(_ENTRIES - len(rows), 0)).astype(int)
    rows = rng.permutation(np.repeat(rows, copies[rows]))
    rows = rows[np.argsort(logged[rows], kind="stable")]
    cell = logged[rows]
    sizes = np.bincount(cell, minlength=len(names))
    rank = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[cell]
    quantile = (rank + rng.random(len(rows))) / sizes[cell]
    order = np.lexsort((occupancy.time, simulated))
    picked = np.searchsorted(np.cumsum(weight[order]), np.cumsum(mass)[cell] - quantile * mass[cell])
    return rows, occupancy.time[order[np.minimum(picked, len(order) - 1)]], share[rows] / copies[rows]


def _by_regression(
    spec: EnvSpec, logs: Transitions, occupancy: Occupancy, timed: bool, rng: np.random.Generator, form: str
) -> tuple[Array, Array, Array]:
    """Learn the ratio by telling simulated steps from logged ones. Return rows, times and their shares."""
    last = max(int(occupancy.time.max()), 1)

    def points(steps: Transitions | Occupancy, rows: Array, times: Array) -> Array:
        # The logarithm spreads out the first steps, where the occupancy changes fastest.
        clock = [times / last, np.log1p(times)] if timed else []
        encoded = spec.encode(steps.observation[rows], steps.action[rows])
        return np.column_stack([encoded, *clock]).astype(np.float32)

    def some_times(n: int) -> Array:
        return occupancy.time[occupancy.draw(n, rng)] * timed

    simulated = occupancy.draw(_TRAINING_ROWS, rng)
    logged = np.resize(rng.permutation(len(logs)), _TRAINING_ROWS)
    top = points(occupancy, simulated, occupancy.time[simulated])
    log_ratio = fit_log_ratio(
        top,
        grouped_folds(occupancy.episode[simulated], FOLDS),
        points(logs, logged, some_times(len(logged))),
        grouped_folds(independent_groups(logs.episode, FOLDS), FOLDS, rng)[logged],
        rng,
        form,
    )

    copies = int(np.clip(_CANDIDATES // len(logs), 1, 2 * last)) if timed else 1
    rows = np.tile(np.arange(len(logs)), copies)
    # Every row gets one time from each stretch of the horizon.
    times = rng.permuted(np.sort(some_times(len(rows))).reshape(copies, -1), axis=1).ravel()
    pieces = np.array_split(np.arange(len(rows)), -(-len(rows) * top.shape[1] // _NUMBERS_AT_ONCE))
    scores = np.concatenate([log_ratio(points(logs, rows[piece], times[piece])) for piece in pieces])
    shares = np.exp(np.clip(scores, -40, 40)) / len(rows)
    kept, shares = thin(shares, max(len(logs), _ENTRIES), rng)
    return rows[kept], times[kept], shares


def thin(weights: Array, most: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Keep at most `most` positions, and give them new weights that leave every weighted sum unbiased.

    This is priority sampling: heavy entries all stay as they are, and light ones stand in for each other.
    """
    if len(weights) <= most:
        return np.arange(len(weights)), weights
    priority = weights / (1 - rng.random(len(weights)))
    threshold = np.partition(priority, -most - 1)[-most - 1]
    kept = np.flatnonzero(priority > threshold)
    return kept, np.maximum(weights[kept], threshold)
