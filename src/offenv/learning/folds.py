"""Grouped cross-validation: steps of one episode are correlated, so they are always held out together."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array

MEMBERS = 8  # of every ensemble: enough to measure a spread to about a quarter of itself
_VALIDATION_FOLDS = 4
_FEWEST_GROUPS, _MOST_GROUPS = 16, 48


@dataclass(frozen=True, eq=False)
class Split:
    """Rows gathered into groups, which are held out whole. All fields but `group` have an entry a group.

    A group is some episodes of one controller, or a stretch of an episode when there are very few.
    """

    group: Array  # of each row
    controller_fold: Array  # by controller if there are two or more: does a correction carry over to another?
    network_fold: Array  # by controller if there are three or more, else by episode
    member_fold: Array  # the member whose network does not train on this group
    member_weights: Array  # (members, groups): half-samples, in complementary pairs

    @classmethod
    def of(cls, run: Array, source: Array, rng: np.random.Generator) -> "Split":
        """Split rows, given each one's episode (`run`, in rising order) and controller (`source`)."""
        run, source = (np.unique(labels, return_inverse=True)[1] for labels in (run, source))
        runs, sources = run.max() + 1, source.max() + 1
        if runs < _FEWEST_GROUPS // 2:
            key = run * _FEWEST_GROUPS + np.arange(len(run)) * _FEWEST_GROUPS // len(run)
        elif sources >= _MOST_GROUPS:
            key = source = grouped_folds(source, _MOST_GROUPS, rng)
        else:
            source_of_run = source[np.unique(run, return_index=True)[1]]
            place = _place_within(source_of_run, rng)
            key = source * runs + place[run] % -(-_MOST_GROUPS // sources)
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        # Dealing the groups out source by source gives every fold and half its share of each source.
        dealt = np.argsort(np.lexsort((rng.random(len(first)), source[first])))
        by_run = (
            run[first] % _VALIDATION_FOLDS if 2 < runs < _FEWEST_GROUPS // 2 else dealt % _VALIDATION_FOLDS
        )
        by_source = grouped_folds(source[first], _VALIDATION_FOLDS, rng)
        signs = rng.choice([-1.0, 1.0], (MEMBERS // 2, len(first)))[:, dealt // 2] * (-1.0) ** dealt
        return cls(
            group,
            controller_fold=by_source if sources >= 2 else by_run,
            network_fold=by_source if sources >= 3 else by_run,
            member_fold=dealt % MEMBERS,
            # Not quite zero, so that a member still knows a little of what only the other half holds.
            member_weights=1 + 0.95 * np.stack([signs, -signs], axis=1).reshape(MEMBERS, -1),
        )

    @property
    def groups(self) -> int:
        return len(self.controller_fold)

    @property
    def held_out_by(self) -> Array:
        """For each row, the member that does not train on it."""
        return self.member_fold[self.group]

    @property
    def validator_folds(self) -> tuple[Array, Array]:
        """Return each distinct pair of a controller fold and a network fold, `(2, pairs)`, and each row's."""
        folds = [
            np.unique(each, return_inverse=True)[1] for each in (self.controller_fold, self.network_fold)
        ]
        pairs, of_group = np.unique(folds, axis=1, return_inverse=True)
        return pairs, of_group[self.group]

    def totals(self, values: Array) -> Array:
        """Sum the rows' values within each group."""
        return np.bincount(self.group, values, self.groups)


def _place_within(groups: Array, rng: np.random.Generator) -> Array:
    """Return a random rank of each item within its group."""
    order = np.lexsort((rng.random(len(groups)), groups))
    place = np.empty(len(groups), int)
    place[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return place


def independent_groups(episode: Array, fewest: int) -> Array:
    """Return each row's episode. With under `fewest` episodes, return that many equal stretches instead."""
    return episode if episode.max() + 1 >= fewest else np.arange(len(episode)) * fewest // len(episode)


def grouped_folds(group: Array, folds: int, rng: np.random.Generator | None = None) -> Array:
    """Return each row's fold. Whole groups are dealt to the folds in turn, or at random with `rng`."""
    return (group if rng is None else rng.permutation(group.max() + 1)[group]) % folds


def training_weights(fold: Array, members: int) -> Array:
    """Return `(members, rows)` weights that are 0 on each member's own fold, and 1 elsewhere."""
    return 1.0 * (fold != np.arange(members)[:, None])
