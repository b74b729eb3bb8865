"""A table's rows into episodes."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode
from offenv.core.errors import InputError
from offenv.logs.autoreset import close_at_dummy_steps
from offenv.logs.clock import with_final_time
from offenv.logs.gaps import MISSING_VALUE, closing_rows, note_missing, refuse_mismatch, with_dropped_rows
from offenv.logs.grouping import by_environment, end_marks, group_rows, with_length
from offenv.logs.jumps import refuse_unmarked_resets
from offenv.logs.names import plain, quoted
from offenv.logs.notes import Notes, is_few
from offenv.logs.options import Reading
from offenv.logs.rows import Rows


def episodes_of(rows: Rows, reading: Reading, flat: bool, notes: Notes) -> list[Episode]:
    """The episodes hold NaN where a value or a row is missing."""
    rows = by_environment(rows)
    closing = closing_rows(rows)
    note_missing(rows, closing, notes)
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
    if reading.period is None:
        groups = close_at_dummy_steps(rows, groups, closing, notes)
    if "success" in rows.values:
        _doubt_success(rows, groups, notes)
    episodes, mismatches = [], []
    for group in groups:
        steps = group[:-1] if closing[group[-1]] else group
        if closing[steps].all():
            notes.add(
                rows.place(group[0], "action"), "is empty, which leaves an episode with no steps to read."
            )
            continue
        _check_one_episode(rows, group, steps, marks)
        episode = _episode(rows, group, steps, len(groups) == 1, notes)
        episodes.append(with_dropped_rows(episode, rows, group, mismatches, notes))
    if len(mismatches) > len(rows) / 10:
        refuse_mismatch(rows, *mismatches[0])
    return episodes


def _take(values: Array, index: Array) -> Array:
    """With no copy, if the rows are in order: that halves the memory that logs take to read."""
    return values[index[0] : index[-1] + 1] if (np.diff(index) == 1).all() else values[index]


def _doubt_success(rows: Rows, groups: list[Array], notes: Notes) -> None:
    flags, name = rows.values["success"], rows.names["success"][0]
    if "done" in plain(name) and all(flags[group[-2:]].any() for group in groups):
        notes.add(
            f"{rows.path}: {quoted(name)}",
            "is true at the end of every episode, so they all count as successes. If it marks any end, name "
            "a flag that marks only success: robomimic's sparse rewards do, so pass success='rewards'.",
        )


def _episode(rows: Rows, group: Array, steps: Array, alone: bool, notes: Notes) -> Episode:
    file = rows.file(group[0])
    if "episode" in rows.values:
        source = f"{file}, episode {quoted(rows.labels['episode'][rows.values['episode'][group[0]]])}"
    else:
        source = str(file) if alone else f"{file}, from row {rows.numbers[group[0]]}"
    observations, known = _observations(rows, group, steps)
    terminations = np.zeros(len(steps), bool)
    # On the closing row, the mark can only mean that the last action ended the episode.
    terminations[-1] = any(
        rows.values[role][group].any() for role in ("terminated", "success") if role in rows.values
    )
    actions, rewards = _take(rows.values["action"], steps), _rewards(rows, group, steps, notes)
    if "time" in rows.values and (untimed := np.isnan(rows.values["time"][steps])).any():
        actions[untimed] = np.nan  # nobody knows where such a step belongs
    if (
        terminations[-1]
        and np.isnan([*observations[-2], *actions[-1], 0 if rewards is None else rewards[-1]]).any()
    ):
        message = "ends its episode, but lacks a value. The termination is lost with that step: fill it in."
        notes.add(rows.place(steps[-1]), message)
    times, policy = _times(rows, group, steps), _policy(rows, group)
    return Episode(observations, actions, rewards, terminations, times, policy, known, source)


def _check_one_episode(rows: Rows, group: Array, steps: Array, marks: Array) -> None:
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
    if "next_observation" in rows.values and len(group) == len(steps):
        last = rows.values["next_observation"][steps[-1:]]
        if not np.isnan(last).any():
            return np.concatenate([observations, last]), True
    if len(group) > len(steps):
        return observations, True
    return np.concatenate([observations, observations[-1:]]), False


def _rewards(rows: Rows, group: Array, steps: Array, notes: Notes) -> Array | None:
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
        # A step with no action has been noted already.
        missing = steps[~finite & ~np.isnan(rows.values["action"][steps]).all(axis=1)]
        if np.isinf(rewards).any() or (len(missing) and not is_few(len(missing), len(steps))):
            raise InputError(
                f"{rows.place(steps[np.argmin(finite)], 'reward')} is empty, NaN or infinite. "
                "Give every action a reward, or pass reward=[] if the simulator has `score`."
            )
        if len(missing):
            notes.add(rows.place(missing[0], "reward"), MISSING_VALUE, len(missing))
    return rewards


def _times(rows: Rows, group: Array, steps: Array) -> Array | None:
    if "time" not in rows.values:
        return None
    times = _take(rows.values["time"], group)
    closed = len(group) > len(steps) and not np.isnan(times[-1])
    times = times if closed else times[: len(steps)]
    if not (known := ~np.isnan(times)).all():
        if not known.any():
            return None
        times = np.interp(np.arange(len(times)), np.flatnonzero(known), times[known])
    return times if closed else with_final_time(times)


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
