"""Rewards and terminations from the simulator's `score`, set against the logged ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, warn
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions


def rescore(
    logged: Transitions, sim: BatchedSimulator, locate: Callable[[int], str]
) -> tuple[Transitions, Array]:
    """The steps as `score` sees them, and whether each logged episode terminated.

    Missing rewards come in as NaN. `locate` names a row for a message.
    """
    known = logged.next_known
    reward, terminated = logged.reward.copy(), logged.terminated.copy()
    if known.any():
        reward[known], terminated[known] = sim.score(
            logged.observation[known], logged.action[known], logged.next_observation[known]
        )
    ends_before = np.cumsum(terminated) - terminated
    alive = ends_before == ends_before[logged.first_rows][logged.episode]
    if (broken := alive & known & ~np.isfinite(reward)).any():
        raise InputError(
            f"The simulator's `score` gave a NaN or infinite reward for the logs' "
            f"{locate(int(np.argmax(broken)))}. It must be finite on every logged step."
        )
    keep = alive & ~np.isnan(reward)
    if not keep.any():
        raise InputError("No logged step has a reward or a next observation. Log one or the other.")
    scored = replace(logged, reward=reward, terminated=terminated)
    _warn_of_disagreement(logged, scored, keep, locate)
    return _only(scored, keep), np.bincount(logged.episode, terminated) > 0


def _warn_of_disagreement(
    logged: Transitions, scored: Transitions, keep: Array, locate: Callable[[int], str]
) -> None:
    # Logged numbers are often rounded, so differences that are small on the rewards' scale pass.
    scale = np.abs(scored.reward[keep]).mean()
    reward = keep & (np.abs(logged.reward - scored.reward) > 0.01 * (np.abs(scored.reward) + scale) + 1e-9)
    ending = keep & logged.terminated & ~scored.terminated
    if logged.terminated.any():  # logs with no marks at all make no claim that an episode went on
        ending |= keep & scored.terminated & (logged.time < logged.lengths[logged.episode] - 1)
    if not (differs := reward | ending).any():
        return
    row = int(np.argmax(differs))
    if reward[row]:
        detail = f"the logged reward is {logged.reward[row]:.6g} and `score` gives {scored.reward[row]:.6g}"
    else:
        detail = f"only {'the log' if logged.terminated[row] else '`score`'} says that it terminated"
    warn(
        f"The logs disagree with the simulator's `score` on {differs.sum()} of {keep.sum()} steps "
        f"({reward.sum()} in reward, {ending.sum()} in termination), first at {locate(row)}, where {detail}. "
        "`score` is used: check that it describes the real task."
    )


def _only(steps: Transitions, keep: Array) -> Transitions:
    if keep.all():
        return steps
    lengths = np.bincount(steps.episode[keep], minlength=steps.episodes)
    return steps.select(keep, lengths[lengths > 0], np.flatnonzero(lengths))
