"""Resets that nothing marks, in rows that would otherwise be read as one long episode."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, warn
from offenv.core.words import counted
from offenv.logs.clock import pauses
from offenv.logs.rows import Rows

_ROWS = 200_000  # that are looked at
_FEWEST_ROWS = 20
_SUDDEN = 5.0  # times a column's usual roughness
_TURNS = np.array([2 * np.pi, 360.0])


def refuse_unmarked_resets(rows: Rows, groups: list[Array], certain: bool) -> None:
    """Jumps at even intervals are resets. So are any, if `certain`; otherwise those get a warning."""
    looked_at = np.searchsorted(np.cumsum([len(group) for group in groups]), _ROWS) + 1
    jumps, lengths = [], []
    for group in groups[:looked_at]:
        starts = _jumps(rows.values["observation"][group[:_ROWS]])
        if "time" in rows.values:  # a pause ends the episode anyway
            starts = starts[~pauses(np.diff(rows.values["time"][group[:_ROWS]]))[starts - 1]]
        jumps += rows.numbers[group[starts]].tolist()
        lengths += np.diff([0, *starts]).tolist()
        if len(starts) == 1 and 2 * starts[0] == len(group):
            lengths.append(int(starts[0]))
    if not jumps:
        return
    length = int(np.bincount(lengths).argmax())
    even = len(lengths) > 1 and length > 5 and np.mean(np.mod(lengths, length) == 0) >= 0.75
    said = (
        f"{rows.path}: the observation jumps {counted(len(jumps), 'time')} where nothing marks the end of an "
        f"episode, at rows {', '.join(map(str, jumps[:5]))}{', ...' if len(jumps) > 5 else ''}. "
    )
    if even:
        said += f"If episodes are {length} steps long, pass episode_length={length}."
    else:
        said += "If episodes start there, give their episode_length, or mark them in an episode column."
    said += " If the jumps are real, pass episode=[]."
    if even or certain:
        raise InputError(said)
    if "time" not in rows.values:  # a clock that runs on says that it is one episode
        warn(said)


def _jumps(observations: Array) -> Array:
    """The rows that many columns reach by a step unlike the steps around it, and that they then stay near."""
    if len(observations) < _FEWEST_ROWS:
        return np.zeros(0, int)
    steps = np.diff(observations, axis=0)
    around = np.pad(steps, ((1, 1), (0, 0)), mode="reflect")
    before, after = around[:-2], around[2:]
    surprise = np.abs(steps - (before + after) / 2)
    usual = np.quantile(surprise, 0.8, axis=0)
    moving = np.mean(steps != 0, axis=0) > 0.5  # a goal jumps whenever it likes
    sudden = surprise > _SUDDEN * usual + 1e-6 * np.abs(observations).max(axis=0)
    sudden &= np.abs(steps) > 2 * np.maximum(np.abs(before), np.abs(after))  # a glitch comes straight back
    sudden &= np.abs(steps) > 0.2 * observations.std(axis=0)
    sudden &= (np.abs(np.abs(steps)[..., None] / _TURNS - 1) > 0.1).all(axis=-1)
    share = sudden[:, moving].sum(axis=1) / max(moving.sum(), 1)
    # A bounce flips half of the columns too, but does not lead back to where the file began.
    from_start = np.linalg.norm(
        (observations - observations[0])[:, moving] / observations[:, moving].std(axis=0), axis=1
    )
    return 1 + np.flatnonzero((share > 0.5) | ((share > 0.3) & (from_start[1:] < 0.8 * from_start[:-1])))
