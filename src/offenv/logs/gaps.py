"""Where a table lacks a value or a row, and whether that is a mishap to note or a reason to refuse it."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode
from offenv.core.errors import InputError
from offenv.logs.clock import UNEVEN
from offenv.logs.missing import rows_dropped, with_holes
from offenv.logs.names import listed
from offenv.logs.notes import Notes, is_few
from offenv.logs.rows import Rows

_STREAMS = " If the columns are logged at different rates, align them with period=."
MISSING_VALUE = "is empty or NaN. The step that needs it is left out, and the episode is split there."
_MOST_DROPPED = 20  # rows in one gap; a longer one is a pause


def _empty(rows: Rows, role: str) -> Array:
    return np.asarray(np.isnan(rows.values[role]).all(axis=1))


def closing_rows(rows: Rows) -> Array:
    """The rows with no action. If one has a reward and its episode may go on, the action was only lost."""
    closing = _empty(rows, "action")
    if "reward" in rows.values and "episode" not in rows.values:
        empty = np.flatnonzero(closing[:-1])
        closing[empty[np.nan_to_num(rows.values["reward"][empty]) != 0]] = False
    return closing


def note_missing(rows: Rows, closing: Array, notes: Notes) -> None:
    """A few missing values are noted. Many are refused, since they mean that the table is misread."""
    own, following = rows.names["observation"], rows.names.get("next_observation")
    if following and len(own) != len(following):
        raise InputError(
            f"{rows.path}: the observation has {len(own)} columns ({listed(own)}) but the next one has "
            f"{len(following)} ({listed(following)}). Match them with next_observation=[...]."
        )
    excused = {"observation": False, "action": closing, "time": closing}
    if following:
        excused["next_observation"] = _empty(rows, "next_observation")
    if "episode" in rows.values:
        _fill_episode_names(rows, notes)
        excused["action"] = _last_of_episode(rows, closing)
    for role in (role for role in excused if role in rows.values):
        values = rows.values[role].reshape(len(rows), -1)
        if (infinite := np.isinf(values)).any():
            row, column = np.unravel_index(np.argmax(infinite), infinite.shape)
            raise InputError(f"{rows.place(row, role, column)} is infinite. Correct it, or empty the cell.")
        missing = np.flatnonzero(np.isnan(values).any(axis=1) & ~np.asarray(excused[role]))
        if not len(missing):
            continue
        place = rows.place(missing[0], role, np.argmax(np.isnan(values[missing[0]])))
        if not is_few(len(missing), len(rows)):
            advice = _STREAMS if "time" in rows.values else ""
            if role == "time":
                advice = " To read the rows in the file's order, pass time=[]."
            raise InputError(
                f"{place} is empty or NaN, as are {len(missing):,} of {len(rows):,} rows. Fill them in, or "
                f"leave that column out.{advice}"
            )
        notes.add(place, MISSING_VALUE, len(missing))


def _fill_episode_names(rows: Rows, notes: Notes) -> None:
    codes = rows.values["episode"]
    lost = 1 + np.flatnonzero((codes[1:-1] < 0) & (codes[:-2] == codes[2:]) & (codes[2:] >= 0))
    if len(lost) and is_few(len(lost), len(rows)):
        codes[lost] = codes[lost - 1]
        notes.add(
            rows.place(lost[0], "episode"), "is empty, and is taken from the rows around it.", len(lost)
        )


def _last_of_episode(rows: Rows, chosen: Array) -> Array:
    """Which of the chosen rows are the last of their episode, by the clock if there is one."""
    if not chosen.any():
        return chosen
    codes = rows.values["episode"]
    order = rows.values["time"] if "time" in rows.values else np.arange(len(rows), dtype=float)
    last = np.full(len(rows.labels["episode"]) + 1, -np.inf)
    np.fmax.at(last, codes, order)
    found = chosen.copy()
    found[chosen] = ~(order[chosen] < last[codes[chosen]])  # a closing row needs no time
    return found


def with_dropped_rows(
    episode: Episode, rows: Rows, group: Array, mismatches: list[tuple[int, int]], notes: Notes
) -> Episode:
    """Finds dropped rows by the clock, or by a next observation that the next row does not have.

    Adds to `mismatches` each pair of rows that only the second way finds.
    """
    dropped, stated = np.zeros(len(episode), int), None
    clock = episode.times
    if clock is None and "step" in rows.values:
        clock = rows.values["step"][group]
    if clock is not None:
        # Where nothing names the episodes, a long gap may well be the pause between two.
        most = _MOST_DROPPED if "episode" in rows.values else UNEVEN - 1
        dropped[: len(group) - 1] = rows_dropped(clock[: len(group)], most)
    if "next_observation" in rows.values:
        stated = rows.values["next_observation"][group[: len(episode)]]
        differs = _differs(stated, episode.observations[1:]).any(axis=1)
        mismatches += [(group[at], group[at + 1]) for at in np.flatnonzero(differs & (dropped == 0))]
        dropped = np.where(
            differs, np.maximum(dropped, 1), np.where(np.isnan(stated).any(axis=1), dropped, 0)
        )
    if not dropped.any():
        return episode
    message = "does not follow from the row before it: rows seem to be missing. The episode is split there."
    notes.add(rows.place(group[np.argmax(dropped > 0) + 1]), message, int(np.count_nonzero(dropped)))
    return with_holes(episode, dropped, stated)


def _differs(stated: Array, seen: Array) -> Array:
    """Loose enough for one of the two to have been stored in single precision."""
    return ~np.isclose(stated, seen, rtol=1e-5, atol=1e-8) & ~np.isnan(stated) & ~np.isnan(seen)


def refuse_mismatch(rows: Rows, row: int, following: int) -> None:
    stated, seen = rows.values["next_observation"][row], rows.values["observation"][following]
    column = np.argmax(_differs(stated, seen))
    raise InputError(
        f"{rows.place(row, 'next_observation', column)} is {stated[column]:g}, but row "
        f"{rows.numbers[following]} observes {seen[column]:g}. If an episode ends here, say so in an episode "
        "or truncated column; if not, rows are missing or unsorted."
    )
