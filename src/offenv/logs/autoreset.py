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
    if rewards is None and len(dummies) < 2:  # with nothing else to go by, one is as likely a mistake
        dummies = []
    pairs = _successions(rows, groups, ends)
    moves = [(ended, next_one) for ended, next_one in pairs if may_be_dummy(groups[next_one][0])]
    followers = {next_one for _, next_one in pairs}
    starts = [group[0] for at, group in enumerate(groups) if at not in followers]
    triples = [(groups[ended][-1], *groups[after][:2]) for ended, after in moves if len(groups[after]) > 1]
    if triples and len(moves) >= 0.75 * len(pairs) and _resets_come_late(rows, np.array(triples), starts):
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


def _successions(rows: Rows, groups: list[Array], ends: Array) -> list[tuple[int, int]]:
    """Pairs each episode that ends with a mark with the next one to start in its copy of the environment."""
    events = [(group[-1], 1, at) for at, group in enumerate(groups) if ends[group[-1]]]
    if not events:
        return []
    copies = rows.values.get("environment")
    waiting: dict[int, deque[int]] = defaultdict(deque)
    pairs = []
    for row, is_end, at in sorted(events + [(group[0], 0, at) for at, group in enumerate(groups)]):
        ended = waiting[0 if copies is None else int(copies[row])]
        if is_end:
            ended.append(at)
        elif ended:
            pairs.append((ended.popleft(), at))
    return pairs


def _resets_come_late(rows: Rows, triples: Array, starts: list[int]) -> bool:
    """Whether episodes begin a step on from where the last one ended, and only then jump to a start.

    Each of `triples` is an episode's last row and the next one's first two. `starts` are rows of true starts.
    """
    observations = rows.values["observation"]
    spread = np.nan_to_num(observations[:_SAMPLE]).std(axis=0)

    def distance(these: Array, those: Array) -> Array:
        return np.linalg.norm((these - those) / np.where(spread > 0, spread, 1), axis=-1)

    last, first, second = (observations[each] for each in triples[:_SAMPLE].T)
    start = observations[starts[0]]
    # Any one sign may be chance. They need be less clear if a reward of 0, or a next observation, agrees.
    rewards, following = rows.values.get("reward"), rows.values.get("next_observation")
    agreed = rewards is not None and np.mean(rewards[:_SAMPLE] == 0) < 0.5
    if following is not None:
        if np.isclose(following[triples[:_SAMPLE, 0]], first, rtol=1e-5).all(axis=1).mean() < 0.75:
            return False
        agreed = True
    factor = 2 if agreed else 4
    jumps = distance(second, first) > factor * distance(first, last)
    returns = factor * distance(second, start) < distance(first, start)
    share = np.mean(jumps | returns)
    return bool(share > 0.5 if agreed else share >= 0.75 and len(triples) >= 3)
