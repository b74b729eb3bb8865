"""A global search by CMA-ES (Hansen, 2016), since a nominal value may be off by a factor of a hundred."""

import numpy as np
from cmaes import CMA

from offenv.core.arrays import Array
from offenv.grounding.box.identification.space import Space
from offenv.grounding.box.identification.windows import Windows

_POPULATION, _MOST_GENERATIONS = 16, 40
# As shares of a parameter's range. Gauss-Newton is quicker from the last.
_FIRST_SPREAD, _LAST_SPREAD = 0.25, 0.02
_FEWEST_WINDOWS, _MOST_WINDOWS = 2, 12  # in one generation's minibatch
# Errors below this share of the nominal square count alike: in a minibatch a joint may be still.
_COARSE = 0.01


def search_globally(
    windows: Windows, space: Space, allowance: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the best point found, which may be the nominal one, and its errors.

    Each generation is ranked on a fresh minibatch of windows.
    """
    if windows.exact:
        return np.zeros(len(space)), windows.nominal
    per_window = _POPULATION * windows.cost * windows.draws
    size = min(
        int(np.clip(allowance / _MOST_GENERATIONS / per_window, _FEWEST_WINDOWS, _MOST_WINDOWS)), len(windows)
    )
    # The library needs two dimensions or more, so a lone parameter gets an idle partner.
    search = CMA(
        np.zeros(max(len(space), 2)),
        _FIRST_SPREAD,
        seed=int(rng.integers(2**31)),
        population_size=_POPULATION,
    )
    floor = _COARSE * windows.mean_squares(windows.nominal)
    for _ in range(min(int(allowance / size / per_window), _MOST_GENERATIONS)):
        asked = np.array([search.ask() for _ in range(_POPULATION)])
        wanted = asked[:, : len(space)]
        points = np.clip(wanted, space.low, space.high)
        errors = windows.errors(space.values(points), rng.choice(len(windows), size, replace=False))
        # Until the errors' correlation is known, a window counts as one observation against the prior.
        losses = windows.loss(errors, floor) / windows.steps + space.penalty(points)
        losses += losses.std() * np.sum((wanted - points) ** 2, axis=1) / _FIRST_SPREAD**2
        search.tell(list(zip(asked, losses.tolist(), strict=True)))
        if points.std(axis=0).max() < _LAST_SPREAD:
            break
    point = np.clip(search.mean[: len(space)], space.low, space.high)
    errors = windows.errors(space.values(point[None]))[0]
    gain = (windows.loss(windows.nominal) - windows.loss(errors)) / windows.steps - space.penalty(point)
    return (point, errors) if gain > 0 else (np.zeros(len(space)), windows.nominal)
