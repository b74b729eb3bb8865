"""One-step predictions: what a simulator does from each logged observation and action."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.progress import stage
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.rollouts import lockstep

# An observer's measurement update. It is given the predicted observations, the logged ones, each copy's
# variant and the step number, and returns the state estimates that the copies are synced to.
Observer = Callable[[Array, Array, Array, int], Array]


@dataclass(frozen=True, eq=False)
class Replay:
    """A simulator's one-step predictions of the logs. Every field is `(variants, rows, ...)`."""

    start: Array  # the state estimate that the simulator stepped from
    observation: Array
    reward: Array
    terminated: Array
    valid: Array  # false where the simulator could not carry on after terminating on its own

    def first(self, variants: int) -> "Replay":
        return Replay(*(getattr(self, field.name)[:variants] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Replay"]) -> "Replay":
        """Return the variants of several replays of the same logs as one replay."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def replay(
    sim: BatchedSimulator,
    logs: Transitions,
    actions: Array,
    rng: np.random.Generator,
    observer: Observer | None = None,
    reset: Callable[[Array, Array], tuple[Any, Array]] | None = None,
) -> Replay:
    """Replay the logs once for each variant of their `actions`, `(variants, rows, ...)`.

    Episodes run in order with a sync before each step, so that hidden state runs on as it did in reality.
    `reset` stands in for the simulator's own. It is given each copy's variant and episode.
    """
    shape = (len(actions), len(logs))
    start, predicted = (
        np.empty(shape + logs.observation.shape[1:], logs.observation.dtype) for _ in range(2)
    )
    rewards, terminations = np.empty(shape), np.empty(shape, bool)
    lengths = np.tile(logs.lengths, len(actions))
    with stage("Replaying the logs", lengths.sum()) as advance:
        for copies in lockstep.batches(lengths, sim.max_batch):
            variant, episodes = np.divmod(copies, logs.episodes)
            state, observation = sim.reset(len(copies), rng) if reset is None else reset(variant, episodes)
            for time, (rows, running) in enumerate(lockstep.steps(logs, episodes)):
                target = logs.observation[rows]
                if observer is not None:
                    target = observer(observation, target, variant, time)
                state = sim.sync(state, target)
                state, observation, reward, terminated = sim.step(state, actions[variant, rows], rng, running)
                at = variant[running], rows[running]
                start[at], predicted[at] = target[running], observation[running]
                rewards[at], terminations[at] = reward[running], terminated[running]
                advance(running.sum())
            del state
    valid = ~np.isnan(rewards) & ~_stuck(logs, start, predicted, terminations)
    return Replay(start, predicted, np.nan_to_num(rewards), terminations, valid)


def _stuck(logs: Transitions, start: Array, predicted: Array, terminated: Array) -> Array:
    """Find the steps after a copy terminated on its own, if it then only terminated or stood still."""
    still = (predicted == start).reshape(*terminated.shape, -1).all(axis=-1)
    last_rows = (logs.first_rows + logs.lengths - 1)[logs.episode]
    lively = np.cumsum(~terminated & ~still, axis=1)
    ends = np.cumsum(terminated, axis=1) - terminated
    ended_before = ends > ends[:, logs.first_rows[logs.episode]]
    return ended_before & (terminated | still) & (lively[:, last_rows] == lively)
