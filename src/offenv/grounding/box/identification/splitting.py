"""Choose the groups of like parameters that held-out logs ask to be told apart."""

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.identification.gauss_newton import GaussNewton
from offenv.grounding.box.identification.quadratic import Quadratic
from offenv.grounding.box.identification.space import Space
from offenv.grounding.box.identification.windows import SMALLEST_GAIN
from offenv.learning.significance import significant

_CLEAR = 1.0  # standard errors; the prior ties like parameters together, so a needless split does little harm
_TRIED, _MOST_GROUPS = 5, 3  # each group that is split makes the Jacobian dearer
_SHORT = 0.4  # of a step; one that moves a single group overshoots, since the others do not follow it


def choose_splits(fit: GaussNewton, model: Quadratic, tied: Space) -> Space:
    """Split the groups whose differences, fitted without a fold, predict that fold better.

    `fit` and its `model` are in a space where every candidate is split, at a point where none differs yet.
    Only the groups with the highest score statistics are replayed.
    """
    windows = fit.windows
    groups = sorted(fit.space.split, key=lambda group: (-_score(model, tied, group), group))[:_TRIED]
    errors = np.empty((len(groups), 2, *fit.errors.shape), fit.errors.dtype)
    for fold in np.unique(windows.fold):
        others, out = model.on(windows.fold[fit.linearised] != fold), np.flatnonzero(windows.fold == fold)
        points = fit.point + np.concatenate([_steps(others, tied, group) for group in groups])
        found = windows.errors(fit.space.values(points), out)
        errors[:, :, :, out] = found.reshape(len(groups), 2, *found.shape[1:])
    gains = {
        group: max(windows.excess(fit.errors, each) for each in both)
        for group, both in zip(groups, errors, strict=True)
    }
    least = SMALLEST_GAIN * windows.rows / 2
    clear = [group for group in groups if gains[group][0] > least and significant(*gains[group], _CLEAR)]
    return tied.splitting(*sorted(clear, key=lambda group: -gains[group][0])[:_MOST_GROUPS])


def _score(model: Quadratic, tied: Space, group: str) -> float:
    """Return twice the fall in the loss that the model expects of a step with one group split."""
    restricted = model.restricted(tied.splitting(group))
    step = restricted.step()
    return float(step @ restricted.precision @ step)


def _steps(model: Quadratic, tied: Space, group: str) -> Array:
    """Return the Gauss-Newton step with one group split, and a short step of that group's differences."""
    space = tied.splitting(group)
    step, own = model.restricted(space).step(), space.group == group
    return np.array([step, _SHORT * own * (step - step[own].mean())]) @ space.within(model.space)
