"""The real reward of each entry of a table, for a simulator with no `score`."""

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.discrete.cells import Cells, find
from offenv.grounding.discrete.moves import Moves
from offenv.grounding.discrete.table import TransitionTable
from offenv.learning.folds import MEMBERS, Split, training_weights
from offenv.learning.significance import clearly_better
from offenv.learning.sparse import fit_sparse, group_grams

_STRENGTHS = (0.01, 0.3, 1, 3, 10, 30)
_LOOSE = 3  # the strength of the prior for the unshrunk shifts
_MOST_INDICATORS = 32


def simulated_rewards(simulated: TransitionTable, cells: Cells, moves: Moves) -> Array:
    """Guess what the simulator would pay for each entry, including those that it never produces.

    The result is `(entries, 3)`: the guess, and then the simulator's mean reward by cell and by outcome.
    """
    cell, outcome = cells.split(moves.keys)
    place, possible = find(simulated.keys, moves.keys)
    own, weight = simulated.reward[place], simulated.probability[place] * possible
    by_cell = _mean_by(cell, own, weight, np.zeros(len(own)))
    by_outcome = _mean_by(outcome, own, weight, by_cell)
    if np.allclose(by_outcome[possible], own[possible]):
        guess = by_outcome
    else:  # what it pays for the action taken instead, if that is how the outcome comes about
        # Or else its trend with the next state, as where each unit sold pays the same.
        further = outcome // 2 - _mean_by(cell, outcome // 2, weight, outcome // 2)
        slope = weight @ (further * (own - by_cell)) / max(weight @ further**2, 1e-300)
        guess = _with_effects(moves, by_cell + slope * further, 1e-9)
    return np.column_stack([np.where(possible, own, guess), by_cell, by_outcome])


def blend_shift(simulated: TransitionTable, moves: Moves, guess: Array, entry: Array, reward: Array) -> Array:
    """Return the shift in each entry's reward that the effects imply, or zeros if the logs disagree.

    An action that is taken instead may reach the same state and be paid otherwise.
    """
    obeyed = max(1 - sum(share for share, _ in moves.used), 0) * simulated.at(moves.keys)
    shift = (_with_effects(moves, guess, obeyed + 1e-9) - guess) * (obeyed > 0)
    shift[np.abs(shift) <= 1e-6 * np.abs(guess).max()] = 0
    error = reward - guess[entry]
    return shift * (np.sum((error - shift[entry]) ** 2) < np.sum(error**2))


def _with_effects(moves: Moves, reward: Array, weight: Array | float) -> Array:
    """The mean of `reward` and of what each effect pays, by how often each brings the entry about."""
    total, mass = weight * reward, weight
    for share, effect in moves.used:
        paid = effect.table.reward[find(effect.table.keys, moves.keys)[0]]
        chance = max(share, 0) * effect.table.at(moves.keys) * np.isfinite(paid)
        total, mass = total + chance * np.nan_to_num(paid), mass + chance
    return total / mass


def fit_shifts(cells: Cells, keys: Array, guesses: Array, entry: Array, reward: Array, split: Split) -> Array:
    """Fit the real reward less the guess: by pooled regression, and then by cell and by entry.

    The result is `(3, members, entries)`: each member's fit, the cross-fitted ones, and the unshrunk ones.
    """
    error = reward - guesses[entry, 0]
    shifts = np.zeros((3, MEMBERS, len(keys)))
    if np.abs(error).max() <= 1e-6 * np.abs(reward).max():
        return shifts
    cell, outcome = cells.split(keys)
    state, action = np.divmod(cell, cells.actions)
    plain = [np.ones(len(keys)), guesses[:, 0], guesses[:, 1:] - guesses[:, :1], outcome % 2]
    plain = np.column_stack([*plain, outcome // 2 - state, state, action])
    indicators = [_indicators(labels, entry) for labels in (action, state, outcome)]
    features = np.column_stack([plain, *indicators])
    selection_penalty = np.where(np.arange(features.shape[1]) < plain.shape[1], 0.0, 6.0)
    pooled = fit_sparse(group_grams(features[entry], error, split), len(error), selection_penalty, split)
    shifts += np.array([pooled.members, pooled.cross_fitted, pooled.members]) @ features.T

    others = training_weights(split.member_fold, MEMBERS)
    weights = np.array([split.member_weights, others, split.member_weights])[..., split.group]
    own_member = split.held_out_by
    for labels in (cell, keys):
        group = np.unique(labels, return_inverse=True)[1]
        sums, sizes = (
            np.apply_along_axis(
                lambda row, group=group: np.bincount(group[entry], row, group.max() + 1), -1, values
            )
            for values in (weights * (error - shifts[..., entry]), weights)
        )
        left, at = error - shifts[1, own_member, entry], (1, own_member, group[entry])
        losses = [split.totals((left - sums[at] / (sizes[at] + strength)) ** 2) for strength in _STRENGTHS]
        best = int(np.argmin(np.sum(losses, axis=1)))
        if clearly_better(losses[best], split.totals(left**2)):
            shifts[:2] += (sums / (sizes + _STRENGTHS[best]))[:2, :, group]
        shifts[2] += (sums[2] / (sizes[2] + _LOOSE))[:, group]
    return shifts


def _mean_by(labels: Array, values: Array, weight: Array, otherwise: Array) -> Array:
    group = np.unique(labels, return_inverse=True)[1]
    mass = np.bincount(group, weight)[group]
    return np.where(
        mass > 0, np.bincount(group, weight * values)[group] / np.maximum(mass, 1e-300), otherwise
    )


def _indicators(labels: Array, entry: Array) -> Array:
    names, counts = np.unique(labels[entry], return_counts=True)
    return labels[:, None] == names[np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]]
