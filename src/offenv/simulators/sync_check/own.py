"""Syncing a copy to its own observation must change nothing."""

import math

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec
from offenv.simulators.random_actions import actions_at, shape_of
from offenv.simulators.sync_check.runs import Run, row_count, run

_RUN_UP = 8  # steps before the sync, in which hidden state builds up
_FOLLOW = 2  # steps after it, in which damage shows
_FEWEST_ROWS = 8
_SEED = 0


def changed_by_own_sync(sim: BatchedSimulator) -> list[int]:
    """The outputs that change, worst first: column numbers, with the reward after the last column."""
    spec, rows = sim.spec, row_count(sim)
    is_box = isinstance(spec.observation_space, Box)
    rng = np.random.default_rng(_SEED)
    shape = (_RUN_UP + _FOLLOW, rows, *shape_of(spec.action_space))
    # Held actions make smooth paths, on which noise stands out; pushing one way makes damage systematic.
    levels = np.broadcast_to(rng.uniform(0.6, 0.95, shape[1:]), shape) if is_box else rng.random(shape)
    actions = actions_at(spec.action_space, levels)

    plain = run(sim, actions, _SEED)
    end = int(np.sum(plain.stepped.mean(axis=1) >= 0.5))
    at = max(end - _FOLLOW, min(end - 1, 3))
    if not is_box:  # a finished copy is synced to a stand-in, which may shift the others' random draws
        at = min(at, int(plain.stepped.all(axis=1).sum()) - 1)
    actions = actions[:end]
    repeatable = np.allclose(run(sim, actions, _SEED).observation, plain.observation[: end + 1], 1e-9, 0)

    def synced(offset: Array | None = None) -> Run:
        def targets(step: int, rows: slice, own: Array) -> Array | None:
            if step != at:
                return None
            return own if offset is None else own + offset[rows]

        return run(sim, actions, _SEED, targets)

    own = synced()
    kept = plain.stepped[at] & own.stepped[at]
    if not is_box:
        differs = (own.observation[at + 1 :] != plain.observation[at + 1 : end + 1]).any(axis=0)[kept]
        # A misread state, which syncing makes the true one, may change a minority of the rows.
        return [0] if repeatable and differs.mean() - 1 / math.sqrt(len(differs)) > 0.25 else []

    blur = _blur(spec, plain, at, kept)
    seen = plain.observation[at]
    nearby = np.clip(seen + blur * rng.standard_normal(seen.shape), *_range(plain))
    try:
        blurred = synced(nearby - seen)
    except InputError:  # it takes only observations that it could have made
        blurred, repeatable = own, False

    # With equal seeds each row can be compared; without, only the means. Above 1 is beyond excuse.
    excess = np.zeros(len(blur) + 1)
    for step in range(at, end):
        kept = plain.stepped[step] & own.stepped[step] & blurred.stepped[step]
        if kept.sum() < _FEWEST_ROWS:
            break
        expected, got, got_blurred = (_outcome(spec, r, at, step)[kept] for r in (plain, own, blurred))
        size = np.abs(np.column_stack([plain.observation[at], plain.reward[step]])[kept]).mean(axis=0)
        negligible = 0.02 * np.abs(expected).mean(axis=0) + 1e-5 * size + 1e-9
        change, excusable = got - expected, np.abs(got_blurred - got)
        if repeatable:
            typical = np.median(np.abs(change), axis=0)
            excess = np.maximum(excess, typical / (4 * np.quantile(excusable, 0.75, axis=0) + negligible))
            allowed = 1.5 * excusable.mean(axis=0)
        else:
            allowed = np.append(2 * blur, np.inf) + 2 * np.abs((got_blurred - got).mean(axis=0))
        chance = 6 * change.std(axis=0) / math.sqrt(len(change))
        excess = np.maximum(excess, np.abs(change.mean(axis=0)) / (np.maximum(chance, allowed) + negligible))
    changed = [int(column) for column in np.argsort(-excess) if excess[column] > 1]
    return changed or _scrambled(plain, own, at)


def _outcome(spec: EnvSpec, result: Run, at: int, step: int) -> Array:
    """How far each column has moved since the sync, and the reward."""
    moved = spec.difference(result.observation[step + 1], result.observation[at])
    return np.column_stack([moved, result.reward[step]])


def _range(result: Run) -> tuple[Array, Array]:
    return result.observation.min(axis=(0, 1)), result.observation.max(axis=(0, 1))


def _blur(spec: EnvSpec, plain: Run, at: int, kept: Array) -> Array:
    """How far noise or rounding may put each column from the truth. A sync may move the state that much."""
    order = min(at, 3)
    path = plain.observation[at - order : at + 1, kept]
    if order == 0:
        return path[0].std(axis=0)
    # Differences remove a smooth path and multiply the variance of white noise by a known factor.
    rough = np.diff(spec.difference(path[1:], path[:-1]), order - 1, axis=0)[0]
    noise = 1.25 * np.abs(rough).mean(axis=0) / math.sqrt(math.comb(2 * order, order))
    gaps = np.diff(np.sort(plain.observation[: at + 1, kept].reshape(-1, path.shape[-1]), axis=0), axis=0)
    resolution = np.where(gaps > 0, gaps, np.inf).min(axis=0)
    return noise + np.where(np.isfinite(resolution), resolution / 2, 0) + 1e-6 * np.abs(path).max(axis=(0, 1))


def _scrambled(plain: Run, own: Run, at: int) -> list[int]:
    """Columns that stop following their own last value, as swapped ones do. This needs no equal seeds."""

    def persistence(result: Run) -> Array:
        before, after = (x - x.mean(axis=0) for x in result.observation[at : at + 2, result.stepped[at]])
        spread = np.sqrt((before**2).sum(axis=0) * (after**2).sum(axis=0))
        return np.where(spread > 1e-18, (before * after).sum(axis=0) / (spread + 1e-300), np.nan)

    rows = min(plain.stepped[at].sum(), own.stepped[at].sum())
    if rows < _FEWEST_ROWS:
        return []
    usual, synced = (np.arctanh(np.clip(persistence(result), -0.99, 0.99)) for result in (plain, own))
    lost = np.flatnonzero(
        (usual > 1) & (synced < usual / 2) & (usual - synced > 5 * math.sqrt(2 / (rows - 3)))
    )
    return lost.tolist() if len(lost) >= 2 else []
