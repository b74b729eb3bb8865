"""Choose the groups of like parameters that held-out logs ask to be told apart."""

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.identification.gauss_newton import GaussNewton
from offenv.grounding.box.identification.quadratic import Quadratic
from offenv.grounding.box.identification.space import Space
from offenv.learning.significance import significant

_CLEAR = 1.5  # standard errors; a useless split loses on held-out windows, and so rarely passes
_MOST_GROUPS = 3  # each one makes the Jacobian dearer


def choose_splits(fit: GaussNewton, model: Quadratic, tied: Space) -> Space:
    """Split the groups whose differences, fitted without a fold, predict that fold better.

    `fit` and its `model` are in a space where every candidate is split, at a point where none differs yet.
    """
    windows, groups = fit.windows, sorted(fit.space.split)
    errors = np.empty((len(groups), *fit.errors.shape), fit.errors.dtype)
    for fold in np.unique(windows.fold):
        others, out = model.on(windows.fold[fit.linearised] != fold), np.flatnonzero(windows.fold == fold)
        points = fit.point + np.array([_differences(others, tied, group) for group in groups])
        errors[:, :, out] = windows.errors(fit.space.values(points), out)
    gains = {group: windows.excess(fit.errors, each) for group, each in zip(groups, errors, strict=True)}
    clear = [group for group in groups if significant(*gains[group], _CLEAR)]
    return tied.splitting(*sorted(clear, key=lambda group: -gains[group][0])[:_MOST_GROUPS])


def _differences(model: Quadratic, tied: Space, group: str) -> Array:
    """Return the Gauss-Newton step with one group split, less all that it would move without the split."""
    space = tied.splitting(group)
    step, own = model.restricted(space).step(), space.group == group
    return own * (step - step[own].mean()) @ space.within(model.space)
