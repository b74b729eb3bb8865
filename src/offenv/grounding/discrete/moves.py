"""The real transition probabilities: the simulator's, plus pooled effects, updated by each cell's counts."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln, logit

from offenv.core.arrays import Array
from offenv.grounding.discrete.cells import Cells, find
from offenv.grounding.discrete.effects import Effect, effects
from offenv.grounding.discrete.table import TransitionTable
from offenv.learning.folds import MEMBERS, Split
from offenv.learning.significance import clearly_better
from offenv.learning.sparse import SparseFit, fit_sparse

_ALL = 0.999
# (how many logged steps the prior is worth, the share of cells thought to differ from it)
_PRIORS = [(strength, share) for strength in (0.3, 1, 3, 10, 30, 100) for share in (0.05, _ALL)]
_UNHEARD_OF = 1e-4
_MORE_EFFECTS, _RIDGE = 2, 1.0  # for the rival; the ridge is worth about one logged step
_LOOSE_PRIORS = (3, 10, 30, 100)  # the rival takes the first that is not clearly worse


@dataclass(frozen=True, eq=False)
class Moves:
    """The fitted transition probabilities of the entries `keys`."""

    keys: Array
    members: Array  # (members, entries) probabilities
    cross_fitted: Array  # the same, each without its own member fold
    unshrunk: Array  # the same, with more effects, and more weight on each cell's own counts
    used: list[tuple[float, Effect]]  # the pooled effects that were kept, with their shares
    counted: bool  # each cell's own counts were used as well


def fit_moves(simulated: TransitionTable, cells: Cells, logged: Array, split: Split) -> Moves:
    """Fit the real transition probabilities. `logged` is the key of each logged step."""
    candidates = effects(simulated, cells, logged)
    grams = _pooled_grams(simulated, cells, candidates, logged, split)
    pooled = fit_sparse(grams, len(logged), np.array([each.selection_penalty for each in candidates]), split)
    kept, fuller = pooled.members.any(axis=0) | pooled.cross_fitted.any(axis=0), _fuller(grams, pooled, split)
    active = np.flatnonzero(kept | fuller.any(axis=0))
    keys = np.unique(np.concatenate([simulated.keys, logged, *(candidates[i].table.keys for i in active)]))
    cell = np.unique(cells.split(keys)[0], return_inverse=True)[1]
    base, entry = simulated.at(keys), find(keys, logged)[0]
    shifts = np.array([candidates[i].table.at(keys) - base for i in active]).reshape(len(active), len(keys))

    def prior(coefficients: Array) -> Array:
        # A negative share takes randomness out of the simulator, and may overshoot zero.
        clipped = np.maximum(base + coefficients[active] @ shifts, 0)
        return clipped / np.maximum(np.bincount(cell, clipped), 1e-300)[cell]

    def counts(group_weights: Array) -> Array:
        return np.bincount(entry, group_weights[split.group], len(keys))

    others = [1.0 * (split.member_fold != member) for member in range(MEMBERS)]
    held_out = [(prior(c), counts(w)) for c, w in zip(pooled.cross_fitted, others, strict=True)]
    own_member = split.held_out_by

    def held_out_loss(prior_setting: tuple[float, float] | None) -> Array:
        tables = np.array([_updated(*pair, cell, prior_setting) for pair in held_out])
        squares = np.array([np.bincount(cell, table**2) for table in tables])
        return split.totals(1 - 2 * tables[own_member, entry] + squares[own_member, cell[entry]])

    losses = [held_out_loss(prior_setting) for prior_setting in _PRIORS]
    best = int(np.argmin(np.sum(losses, axis=1)))
    prior_setting = _PRIORS[best] if clearly_better(losses[best], held_out_loss(None)) else None
    everything = counts(np.ones(split.groups))
    members = [
        _updated(prior(coefficients), counts(half), cell, prior_setting, everything)
        for coefficients, half in zip(pooled.members, split.member_weights, strict=True)
    ]
    chosen, loose = held_out_loss(prior_setting), _LOOSE_PRIORS[-1]
    loose = next(
        (x for x in _LOOSE_PRIORS if not clearly_better(chosen, losses[_PRIORS.index((x, _ALL))])), loose
    )
    unshrunk = [
        _mean_of(prior(coefficients), counts(half), cell, loose)
        for coefficients, half in zip(fuller, split.member_weights, strict=True)
    ]
    shares = pooled.members.mean(axis=0)
    return Moves(
        keys,
        np.array(members),
        np.array([_updated(*pair, cell, prior_setting) for pair in held_out]),
        np.array(unshrunk),
        [(float(shares[i]), candidates[i]) for i in np.flatnonzero(kept)],
        prior_setting is not None,
    )


def _fuller(grams: Array, pooled: SparseFit, split: Split) -> Array:
    """Refit each member's shares with the next best effects too, whether or not they are significant."""
    whole, used = grams.sum(axis=0), pooled.overall != 0

    def shares(gram: Array, used: Array) -> Array:
        found, square = np.zeros(len(used)), gram[:-1, :-1][used][:, used]
        found[used] = np.linalg.solve(square + _RIDGE * np.eye(len(square)), gram[:-1, -1][used])
        return found

    def loss(used: Array) -> float:
        return -float(shares(whole, used) @ whole[:-1, -1])

    for _ in range(_MORE_EFFECTS):
        used = min((used | each for each in np.eye(len(used), dtype=bool)), key=loss)
    return np.array([shares(np.tensordot(half, grams, 1), used) for half in split.member_weights])


def _pooled_grams(
    simulated: TransitionTable, cells: Cells, candidates: list[Effect], logged: Array, split: Split
) -> Array:
    """Set up least squares for the effects' shares, on the indicator of the real outcome (the Brier score).

    Where states are amounts, it is on the indicator's running sum (the ranked probability score), for which a
    far miss is worse than a near one.
    """
    tables = [simulated, *(effect.table for effect in candidates)]
    visited, logged_cell = np.unique(cells.split(logged)[0], return_inverse=True)
    keys = np.unique(np.concatenate([logged, *(t.keys[t.entries_of(cells, visited)[0]] for t in tables)]))
    cell, entry = find(visited, cells.split(keys)[0])[0], find(keys, logged)[0]
    ordinal, firsts = _is_ordinal(simulated, cells), np.searchsorted(cell, cell)

    def scored(values: Array) -> Array:
        return np.cumsum(values) - (np.cumsum(values) - values)[firsts] if ordinal else values

    base, *others = (scored(table.at(keys)) for table in tables)
    shifts = np.column_stack(others) - base[:, None]
    grams = []
    for group in range(split.groups):
        visits = np.bincount(logged_cell[split.group == group], minlength=len(visited))[cell]
        hits = scored(np.bincount(entry[split.group == group], minlength=len(keys)))[visits > 0]
        block, visits = np.column_stack([shifts[visits > 0], -base[visits > 0]]), visits[visits > 0]
        block[:, -1] += hits / visits
        grams.append(block.T @ (visits[:, None] * block))
        grams[-1][-1, -1] += np.sum(hits - hits**2 / visits)
    return np.array(grams)


def _is_ordinal(simulated: TransitionTable, cells: Cells) -> bool:
    """Whether most cells lead to one of three or more states in a row, as when the state is a count."""
    cell, outcome = cells.split(simulated.keys)
    in_a_row = (cell[2:] == cell[:-2]) & (outcome[2:] // 2 - outcome[:-2] // 2 == 2)
    return len(np.unique(cell[2:][in_a_row])) > len(np.unique(cell)) / 2


def _updated(
    prior: Array,
    counts: Array,
    cell: Array,
    prior_setting: tuple[float, float] | None,
    evidence: Array | None = None,
) -> Array:
    """Return the posterior mean, if a cell either follows the prior exactly or is a Dirichlet draw around it.

    `evidence`, if not `counts`, decides between the two.
    """
    if prior_setting is None:
        return prior
    strength, share = prior_setting
    evidence = counts if evidence is None else evidence
    seen = np.flatnonzero(evidence)
    chance, hits, visits = prior[seen] + _UNHEARD_OF, evidence[seen], np.bincount(cell, evidence)
    # Under the Dirichlet an outcome that the prior rules out is merely unusual.
    spread = strength * prior[seen] + 0.1
    log_odds = np.bincount(
        cell[seen], gammaln(spread + hits) - gammaln(spread) - hits * np.log(chance), len(visits)
    )
    total = strength + 0.1 * (1 + np.bincount(cell[seen], minlength=len(visits)))
    differs = expit(logit(share) + log_odds + gammaln(total) - gammaln(total + visits))[cell]
    return prior + differs * (_mean_of(prior, counts, cell, strength) - prior)


def _mean_of(prior: Array, counts: Array, cell: Array, strength: float) -> Array:
    """Return the mean of a Dirichlet posterior, whose prior is worth `strength` logged steps in each cell."""
    return (strength * prior + counts) / (strength + np.bincount(cell, counts))[cell]
