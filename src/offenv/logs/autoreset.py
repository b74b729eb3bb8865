"""The dummy step that a Gymnasium vector environment takes after each end, while it resets that copy.

Its row holds the episode's last observation, an action that was ignored, and a reward of 0.
"""

from collections import defaultdict, deque

import numpy as np

from offenv.core.arrays import Array
from offenv.logs.notes import Notes
from offenv.logs.rows import Rows

_SAMPLE = 10_000  # rows that give each column's scale


def close_at_dummy_steps(rows: Rows, groups: list[Array], closing: Array, notes: Notes) -> list[Array]:
    """Makes each dummy step the closing row of the episode before it, in `rows` and `closing` too."""
    ends = np.zeros(len(rows), bool)
    for role in rows.values.keys() & {"terminated", "truncated"}:
        ends |= rows.values[role]
    ends &= ~closing
    rewards = rows.values.get("reward")

    def may_be_dummy(row: int) -> bool:
        return not ends[row] and not closing[row] and (rewards is None or rewards[row] == 0)

    # An episode's number may go up after the dummy step, or before it.
    dummies = [each[-1] for each in groups if len(each) > 1 and ends[each[-2]] and may_be_dummy(each[-1])]
    if not _paid_nothing(rows, len(dummies)):
        dummies = []
    pairs = _successions(rows, groups, ends)
    moves = [(ended, next_one) for ended, next_one in pairs if may_be_dummy(groups[next_one][0])]
    if len(moves) >= 0.75 * len(pairs) and _resets_come_late(
        rows, [(groups[a], groups[b]) for a, b in moves]
    ):
        groups = list(groups)
        for ended, next_one in moves:
            dummies.append(groups[next_one][0])
            groups[ended], groups[next_one] = np.append(groups[ended], dummies[-1]), groups[next_one][1:]
    if not dummies:
        return groups
    closing[dummies] = True
    for role, empty in (("action", np.nan), ("time", np.nan), ("policy", -1)):
        if role in rows.values:
            rows.values[role][dummies] = empty
    notes.add(
        rows.place(min(dummies)),
        "is the dummy step that a vector environment takes while it resets. It is left out, and its "
        "observation closes the episode before it.",
        len(dummies),
    )
    return [group for group in groups if len(group)]


def _paid_nothing(rows: Rows, count: int) -> bool:
    """With no rewards to go by, a single step after an end is as likely to be a mistake."""
    return "reward" in rows.values or count > 1


def _successions(rows: Rows, groups: list[Array], ends: Array) -> list[tuple[int, int]]:
    """Pairs each episode that ends with a mark with the next one to start in its copy of the environment."""
    events = [(group[-1], 1, at) for at, group in enumerate(groups) if ends[group[-1]]]
    if not events:
        return []
    copies = rows.values.get("environment")
    waiting: dict[int, deque[int]] = defaultdict(deque)
    pairs = []
    for row, is_end, at in sorted(events + [(group[0], 0, at) for at, group in enumerate(groups)]):
        ended = waiting[0 if copies is None else copies[row]]
        if is_end:
            ended.append(at)
        elif ended:
            pairs.append((ended.popleft(), at))
    return pairs


def _resets_come_late(rows: Rows, pairs: list[tuple[Array, Array]]) -> bool:
    """Whether episodes start a step on from where the last one ended, and only then jump."""
    triples = [(before[-1], after[0], after[1]) for before, after in pairs if len(after) > 1]
    if not triples:
        return False
    observations = rows.values["observation"]
    sample = np.nan_to_num(observations[:_SAMPLE])
    scale = np.where(sample.std(axis=0) > 0, sample.std(axis=0), 1)
    last, first, second = (np.nan_to_num(observations[list(each)]) for each in zip(*triples, strict=True))
    step, jump = (np.median(np.linalg.norm(each / scale, axis=1)) for each in (first - last, second - first))
    if "next_observation" in rows.values:
        stated = rows.values["next_observation"][[each[0] for each in triples]]
        return bool(np.isclose(stated, first, rtol=1e-5).all(axis=1).mean() >= 0.75 and jump > 1.5 * step)
    rewards = rows.values.get("reward")
    zero_is_rare = rewards is not None and np.mean(rewards[:_SAMPLE] == 0) < 0.5
    return bool(jump > 2 * step and (zero_is_rare or len(triples) >= 3))
