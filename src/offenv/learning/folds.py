"""Ways to hold rows out, and the test that a correction must pass on them."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array

MEMBERS = 8
_JUDGES = 4
_FEWEST_UNITS, _MOST_UNITS = 16, 48


@dataclass(frozen=True, eq=False)
class Split:
    """Rows are gathered into units, which are held out whole. All fields but `unit` are by unit."""

    unit: Array
    far_fold: Array  # holds out whole sources: does a correction carry over to another one?
    near_fold: Array  # the same, unless there are so few sources that each is a world of its own
    member_fold: Array  # the member that does not train on this unit
    halves: Array  # (members, units) weights: random halves in complementary pairs

    @classmethod
    def of(cls, run: Array, source: Array, rng: np.random.Generator) -> "Split":
        """`run` numbers each row's sequence, in order; `source` numbers what produced it."""
        run, source = (np.unique(labels, return_inverse=True)[1] for labels in (run, source))
        runs, sources = run.max() + 1, source.max() + 1
        if runs < _FEWEST_UNITS // 2:
            key = run * _FEWEST_UNITS + np.arange(len(run)) * _FEWEST_UNITS // len(run)
        elif sources >= _MOST_UNITS:
            key = source = rng.permutation(sources)[source] % _MOST_UNITS
        else:
            source_of_run = source[np.unique(run, return_index=True)[1]]
            place = _place_within(source_of_run, rng)
            key = source * runs + place[run] % -(-_MOST_UNITS // sources)
        _, first, unit = np.unique(key, return_index=True, return_inverse=True)
        # Dealing the units out source by source gives every fold and half its share of each source.
        dealt = np.argsort(np.lexsort((rng.random(len(first)), source[first])))
        by_run = run[first] % _JUDGES if 2 < runs < _FEWEST_UNITS // 2 else dealt % _JUDGES
        by_source = rng.permutation(source.max() + 1)[source[first]] % _JUDGES
        signs = rng.choice([-1.0, 1.0], (MEMBERS // 2, len(first)))[:, dealt // 2] * (-1.0) ** dealt
        return cls(
            unit,
            far_fold=by_source if sources >= 2 else by_run,
            near_fold=by_source if sources >= 3 else by_run,
            member_fold=dealt % MEMBERS,
            # Not quite zero, so that a member still knows a little of what only the other half holds.
            halves=1 + 0.95 * np.stack([signs, -signs], axis=1).reshape(MEMBERS, -1),
        )

    @property
    def units(self) -> int:
        return len(self.far_fold)

    def totals(self, values: Array) -> Array:
        return np.bincount(self.unit, values, self.units)


def _place_within(groups: Array, rng: np.random.Generator) -> Array:
    """A random rank of each item within its group."""
    order = np.lexsort((rng.random(len(groups)), groups))
    place = np.empty(len(groups), int)
    place[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return place


def t_statistic(by_unit: Array) -> float:
    """How many standard errors the units' mean is from zero."""
    if len(by_unit) < 3 or not by_unit.any():
        return 0.0
    error = by_unit.std(ddof=1) / np.sqrt(len(by_unit))
    return float(by_unit.mean() / max(error, 1e-9 * np.abs(by_unit).max()))


def clearly_better(loss: Array, incumbent: Array) -> bool:
    """Whether held-out squared errors, one a unit, beat the incumbent's by more than luck.

    A useless correction loses on held-out data on average, so it very rarely passes.
    """
    if len(loss) < 3 or not loss.sum() < incumbent.sum():
        return False
    ratio = loss.sum() / incumbent.sum()
    # Units differ in size, and so in what there is to gain; only the scatter about a common ratio is luck.
    luck = np.std(loss - ratio * incumbent, ddof=1) * np.sqrt(len(loss))
    return bool(ratio < 0.5 or incumbent.sum() - loss.sum() > 1.8 * luck)
