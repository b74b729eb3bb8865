"""A global search along one coordinate at a time, since a nominal value may be off a hundredfold.

Few of a model's values are far off, so the search moves few. One that moved them all at once would leave
those that matter little wherever chance put them, and a low torque limit is a local minimum.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from offenv.core.arrays import Array
from offenv.grounding.box.identification.space import Space
from offenv.grounding.box.identification.windows import Windows
from offenv.learning.significance import significant

_VALUES = 5  # of each coordinate in a sweep, spread over its whole range
_PLANNED_SWEEPS, _MOST_SWEEPS = 3, 8
_FEWEST_WINDOWS, _MOST_WINDOWS = 2, 12  # in one sweep's minibatch
_MOVES = 4  # the most promising of a sweep, which are then tried on all the windows
_CLEAR = 1.0  # standard errors by which a move must gain
# Errors below this share of the present square count alike: in a minibatch a joint may be still.
_COARSE = 0.05
_LINE_SEARCH_REPLAYS = 16


def search_globally(
    windows: Windows, space: Space, point: Array, errors: Array, allowance: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Sweep from a point with these errors, until no move gains. Return the point reached, and its errors."""
    end, replay = windows.spent + allowance, windows.cost * windows.draws
    per_window, checks = (_VALUES + 1) * len(space) * replay, _MOVES * len(windows) * replay
    size = np.clip((allowance / _PLANNED_SWEEPS - checks) / per_window, _FEWEST_WINDOWS, _MOST_WINDOWS)
    for _ in range(0 if windows.exact else _MOST_SWEEPS):
        before, minibatch = point, rng.permutation(len(windows))[: int(size)]
        for coordinate, value in _promising_moves(windows, space, point, errors, minibatch, rng):
            moved = np.where(np.arange(len(space)) == coordinate, value, point)
            found = windows.errors(space.values(moved[None]))[0]
            gain, error = windows.excess(errors, found)
            # Until the errors' correlation is known, a window counts as one observation against the prior.
            gain -= windows.steps * (space.penalty(moved) - space.penalty(point))
            if significant(gain, error, _CLEAR):
                point, errors = moved, found
        if point is before or windows.spent + size * per_window > end:
            break
    return point, errors


def best_single_change(windows: Windows, space: Space, point: Array) -> Array:
    """Return the best point that leaves all but one coordinate nominal, by Brent's method.

    That coordinate is the one whose value in `point`, which must not be all nominal, fits best alone.
    """
    moved = np.flatnonzero(point)
    alone = np.diag(point)[moved]
    at = moved[np.argmin(windows.loss(windows.errors(space.values(alone))))]
    direction = 1.0 * (np.arange(len(space)) == at)

    def loss(value: float) -> float:
        return float(windows.loss(windows.errors(space.values(value * direction[None]))[0]))

    bounds = (0, space.high[at]) if point[at] > 0 else (space.low[at], 0)
    found: Any = minimize_scalar(loss, bounds=bounds, options={"maxiter": _LINE_SEARCH_REPLAYS})
    return found.x * direction


def _promising_moves(
    windows: Windows, space: Space, point: Array, errors: Array, minibatch: Array, rng: np.random.Generator
) -> list[tuple[int, float]]:
    """Return the coordinates whose change gains most on the minibatch, best first, each with its value."""
    shares = (np.arange(_VALUES)[:, None] + rng.uniform(0.2, 0.8, len(space))) / _VALUES
    values = np.vstack([np.zeros(len(space)), space.low + shares * (space.high - space.low)])
    points = np.where(np.eye(len(space), dtype=bool), values[..., None], point).reshape(-1, len(space))
    points = np.vstack([points, point])
    floor = _COARSE * windows.mean_squares(errors)
    losses = windows.loss(windows.errors(space.values(points), minibatch), floor)
    objective = losses / windows.steps + space.penalty(points)
    gains = (objective[-1] - objective[:-1]).reshape(values.shape)
    best = np.argsort(-gains.max(axis=0), kind="stable")[:_MOVES]
    return [(int(at), float(values[gains[:, at].argmax(), at])) for at in best if gains[:, at].max() > 0]
