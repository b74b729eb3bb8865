"""A table's rows into episodes."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode
from offenv.core.errors import InputError
from offenv.logs.clock import with_final_time
from offenv.logs.grouping import end_marks, group_rows, with_length
from offenv.logs.jumps import refuse_unmarked_resets
from offenv.logs.names import listed, quoted
from offenv.logs.options import Reading
from offenv.logs.rows import Rows

_STREAMS = " If the columns are logged at different rates, align them with period=."


def episodes_of(rows: Rows, reading: Reading, flat: bool) -> list[Episode]:
    closing = _empty(rows, "action")
    _require_finite(rows, "observation", np.zeros(len(rows), bool))
    _require_finite(rows, "action", closing)
    if "next_observation" in rows.values:
        own, following = rows.names["observation"], rows.names["next_observation"]
        if len(own) != len(following):
            raise InputError(
                f"{rows.path}: the observation has {len(own)} columns ({listed(own)}) but the next one has "
                f"{len(following)} ({listed(following)}). Match them with next_observation=[...]."
            )
        _require_finite(rows, "next_observation", _empty(rows, "next_observation"))
    if reading.episode_length is not None:
        rows = with_length(rows, closing, reading.episode_length)
    groups, marks = group_rows(rows, closing), end_marks(rows)
    named = {
        "episode",
        "like_episode",
        "next_observation",
    } & rows.values.keys() or "episode" in reading.columns.given
    cut = closing[:-1].any() or any(
        rows.values.get(role, closing[:0]).any() for role in ("truncated", "started")
    )
    if not (named or cut):
        refuse_unmarked_resets(rows, groups, certain=flat and not marks.any())
    return [_episode(rows, group, closing, marks, alone=len(groups) == 1) for group in groups]


def _take(values: Array, index: Array) -> Array:
    """With no copy, if the rows are in order: that halves the memory that logs take to read."""
    return values[index[0] : index[-1] + 1] if (np.diff(index) == 1).all() else values[index]


def _empty(rows: Rows, role: str) -> Array:
    return np.asarray(np.isnan(rows.values[role]).all(axis=1))


def _require_finite(rows: Rows, role: str, excused: Array) -> None:
    bad = ~np.isfinite(rows.values[role]) & ~excused[:, None]
    if bad.any():
        row, column = np.unravel_index(np.argmax(bad), bad.shape)
        what = "empty or NaN" if np.isnan(rows.values[role][row, column]) else "infinite"
        raise InputError(
            f"{rows.place(row, role, column)} is {what}. Fill it in, or end the episode before this row."
            + _STREAMS * ("time" in rows.values and what != "infinite")
        )


def _episode(rows: Rows, group: Array, closing: Array, marks: Array, alone: bool) -> Episode:
    if "episode" in rows.values:
        source = f"{rows.path}, episode {quoted(rows.labels['episode'][rows.values['episode'][group[0]]])}"
    else:
        source = str(rows.path) if alone else f"{rows.path}, from row {rows.numbers[group[0]]}"
    steps = group[:-1] if closing[group[-1]] else group
    _check_one_episode(rows, group, steps, closing, marks)
    observations, known = _observations(rows, group, steps)
    terminations = np.zeros(len(steps), bool)
    # On the closing row, the mark can only mean that the last action ended the episode.
    terminations[-1] = any(
        rows.values[role][group].any() for role in ("terminated", "success") if role in rows.values
    )
    return Episode(
        observations=observations,
        actions=_take(rows.values["action"], steps),
        rewards=_rewards(rows, group, steps),
        terminations=terminations,
        times=_times(rows, group, steps),
        policy=_policy(rows, group),
        final_observation_known=known,
        source=source,
    )


def _check_one_episode(rows: Rows, group: Array, steps: Array, closing: Array, marks: Array) -> None:
    if not len(steps):
        raise InputError(
            f"{rows.place(group[0], 'action')} is empty, which leaves an episode with no steps. "
            "Fill it in or remove the row." + _STREAMS * ("time" in rows.values)
        )
    if closing[steps].any():
        raise InputError(
            f"{rows.place(steps[np.argmax(closing[steps])], 'action')} is empty, but the episode goes on. "
            "Only an episode's last row may have no action: fill it in, or name a new episode after it."
            + _STREAMS
            * ("time" in rows.values)
        )
    if marks[steps[:-1]].any():
        row = steps[np.argmax(marks[steps])]
        role = "terminated" if "terminated" in rows.values and rows.values["terminated"][row] else "truncated"
        raise InputError(
            f"{rows.place(row, role)} is true, but the episode goes on. Give the rows after it their own "
            "episode name, or leave the action empty if the next row only holds the last observation."
        )
    if "like_episode" in rows.values:
        codes = rows.values["like_episode"][steps]
        if (changed := codes != codes[0]).any():
            raise InputError(
                f"{rows.place(steps[np.argmax(changed)], 'like_episode')} changes within an episode. If it "
                f"names the episodes, pass episode={rows.names['like_episode'][0]!r}; if not, episode=[]."
            )
    if "step" in rows.values and (back := np.diff(rows.values["step"][steps]) < 0).any():
        raise InputError(
            f"{rows.place(steps[np.argmax(back) + 1], 'step')} goes back within an episode. Sort the rows, "
            "give each episode its own name in an episode column, or pass time=[] if the order is right."
        )


def _observations(rows: Rows, group: Array, steps: Array) -> tuple[Array, bool]:
    observations = _take(rows.values["observation"], group)
    if "next_observation" in rows.values:
        following = rows.values["next_observation"][steps]
        stated = following[: len(group) - 1]
        # Loose enough for one of the two to have been stored in single precision.
        differs = ~np.isclose(stated, observations[1:], rtol=1e-5, atol=1e-8) & ~np.isnan(stated)
        if differs.any():
            step, column = np.argwhere(differs)[0]
            raise InputError(
                f"{rows.place(group[step], 'next_observation', column)} is {stated[step, column]:g}, but row "
                f"{rows.numbers[group[step + 1]]} observes {observations[step + 1, column]:g}. If an episode "
                "ends here, say so in an episode or truncated column; if not, rows are missing or unsorted."
            )
        if len(group) == len(steps) and not np.isnan(following[-1]).any():
            return np.concatenate([observations, following[-1:]]), True
    if len(group) > len(steps):
        return observations, True
    return np.concatenate([observations, observations[-1:]]), False


def _rewards(rows: Rows, group: Array, steps: Array) -> Array | None:
    if "success" in rows.values:
        return 1.0 * (steps == steps[-1]) * rows.values["success"][group].any()
    if "reward" not in rows.values:
        return None
    if len(group) > len(steps) and np.nan_to_num(rows.values["reward"][group[-1]]) != 0:
        raise InputError(
            f"{rows.place(group[-1], 'reward')} has a reward, but the row has no action. "
            "A reward belongs on the row of the action that earned it."
        )
    rewards = _take(rows.values["reward"], steps)
    if np.isnan(rewards).all():
        return None
    if not (finite := np.isfinite(rewards)).all():
        raise InputError(
            f"{rows.place(steps[np.argmin(finite)], 'reward')} is empty, NaN or infinite. "
            "Give every action a reward, or pass reward=[] if the simulator has `score`."
        )
    return rewards


def _times(rows: Rows, group: Array, steps: Array) -> Array | None:
    if "time" not in rows.values:
        return None
    times = _take(rows.values["time"], group)
    if len(group) > len(steps) and not np.isnan(times[-1]):
        return times
    return with_final_time(times[: len(steps)])


def _policy(rows: Rows, group: Array) -> str | None:
    if "policy" not in rows.values:
        return None
    named = group[rows.values["policy"][group] >= 0]
    if not len(named):
        return None
    codes = rows.values["policy"][named]
    if (changed := codes != codes[0]).any():
        raise InputError(
            f"{rows.place(named[np.argmax(changed)], 'policy')} changes within an episode. Give each "
            "episode its own name in an episode column, or pass policy=[] if controllers take turns."
        )
    return rows.labels["policy"][codes[0]]
