"""Values and rows that are missing from an episode, and the pieces that they leave."""

from dataclasses import replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode
from offenv.logs.clock import with_final_time
from offenv.logs.notes import is_few

_JITTERS = 6  # times the median distance of a step from the usual one


def rows_dropped(stamps: Array, most: int) -> Array:
    """How many rows a steady clock skips after each stamp but the last. A gap of over `most` is a pause."""
    steps, none = np.diff(stamps), np.zeros(max(len(stamps) - 1, 0), int)
    if len(steps) < 3 or not steps.max() > 1.5 * steps.min():
        return none
    usual = np.quantile(steps, 0.5, method="lower")
    if not usual > 0:
        return none
    long = steps > usual + max(usual / 2, _JITTERS * np.median(np.abs(steps - usual)))
    # A stamp that is only late, or from a coarse clock, has a short step beside its long one.
    short = np.pad(steps < usual / 2, 1)
    long &= ~short[:-2] & ~short[2:]
    spacing = np.diff(np.flatnonzero(long))
    rounded = len(spacing) > 1 and spacing.max() < 10 and np.ptp(spacing) <= 1
    if rounded or not is_few(int(long.sum()), len(steps)):
        return none
    skipped = np.round(steps / usual) - 1
    return np.where(long & (steps <= (most + 1) * usual), skipped, 0).astype(int)


def with_holes(episode: Episode, dropped: Array, next_observations: Array | None) -> Episode:
    """Puts steps of NaN where rows were dropped, so that the episode keeps its true length."""
    after = np.repeat(np.arange(len(dropped)), dropped) + 1
    observations = np.insert(episode.observations, after, np.nan, axis=0)
    kept = np.append(0, np.cumsum(dropped + 1))  # where each old row now is
    if next_observations is not None:
        broken = np.flatnonzero(dropped)
        observations[kept[broken] + 1] = next_observations[broken]
    times = episode.times
    return replace(
        episode,
        observations=observations,
        actions=np.insert(episode.actions, after, np.nan, axis=0),
        rewards=None if episode.rewards is None else np.insert(episode.rewards, after, np.nan),
        terminations=np.insert(episode.terminations, after, False),
        times=None if times is None else np.interp(np.arange(len(observations)), kept, times),
    )


def split_at_missing(episode: Episode) -> list[Episode]:
    """The runs of steps that have their observation, action and reward. All but the last are cut off."""
    unseen = _has_nan(episode.observations)
    broken = unseen[:-1] | _has_nan(episode.actions)
    if episode.rewards is not None:
        broken |= np.isnan(episode.rewards)
    if not broken.any() and not unseen[-1]:
        return [episode]
    pieces = []
    for start, stop in np.flatnonzero(np.diff(np.pad(~broken, 1))).reshape(-1, 2):
        observations = episode.observations[start : stop + 1]
        times = None if episode.times is None else episode.times[start : stop + 1]
        known = not unseen[stop] and (stop < len(episode) or episode.final_observation_known)
        if not known:
            observations = np.concatenate([observations[:-1], observations[-2:-1]])
            times = None if times is None else with_final_time(times[:-1])
        piece = replace(
            episode,
            observations=observations,
            actions=episode.actions[start:stop],
            rewards=None if episode.rewards is None else episode.rewards[start:stop],
            terminations=episode.terminations[start:stop],
            times=times,
            final_observation_known=bool(known),
            source=f"{episode.source}, from step {start}" if start else episode.source,
        )
        pieces.append(piece)
    return pieces


def _has_nan(rows: Array) -> Array:
    return np.asarray(np.isnan(rows).reshape(len(rows), -1).any(axis=1))
