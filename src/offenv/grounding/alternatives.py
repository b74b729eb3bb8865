"""The other models that a fit yields. None is used for an estimate, and all are used for its interval."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.rollouts.replay import Observer, Replay, replay
from offenv.storage.archive import stored


class Ensemble(Protocol):
    """A fitted model. The `reset` of its simulator takes each copy's `members`."""

    @property
    def corrects(self) -> bool: ...

    def wrap(self, base: BatchedSimulator) -> Any: ...


@stored("validator", "model", "members")
@dataclass(frozen=True, eq=False)
class Validator:
    """A model whose members were each fitted without some controllers, or episodes if there is only one."""

    model: Ensemble
    members: Array  # for each logged episode, the member that has not seen it

    @classmethod
    def by_rows(cls, model: Ensemble, logs: Transitions, rows: Array, members: Array) -> "Validator":
        """Make one from the member of each of some logged `rows`."""
        by_episode = np.zeros(logs.episodes, int)
        by_episode[logs.episode[rows]] = members
        return cls(model, by_episode)

    def replay(
        self,
        base: BatchedSimulator,
        logs: Transitions,
        episodes: Array,
        draws: int,
        rng: np.random.Generator,
        observer: Observer,
    ) -> Replay:
        """Replay `logs`, which were cut from these `episodes`, each by a member that has not seen it."""
        sim = self.model.wrap(base)

        def reset(variants: Array, which: Array) -> tuple[Any, Array]:
            return sim.reset(len(which), rng, members=self.members[episodes[which]])

        return replay(sim, logs, np.stack([logs.action] * draws), rng, observer, reset)


@stored("alternatives", "rivals", "validator", "physics")
@dataclass(frozen=True, eq=False)
class Alternatives:
    rivals: tuple[Ensemble, ...]  # other structures, which explain the logs about as well
    validator: Validator
    physics: Ensemble | None = None  # the model without its learnt terms, if it has any
