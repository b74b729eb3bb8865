"""Logged episodes, as `read_logs` returns them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import overload

from offenv.core.arrays import Array
from offenv.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Episode:
    """One run of the real system, T steps long.

    `observations` has T + 1 rows. If the last one was not logged, `final_observation_known` is false
    and that row only repeats the one before it. `actions` are as commanded, not clipped.
    """

    observations: Array
    actions: Array
    rewards: Array | None
    terminations: Array
    times: Array | None = None
    policy: str | None = None
    final_observation_known: bool = True
    source: str = field(default="", repr=False)  # where it came from, for messages

    def __len__(self) -> int:
        return len(self.actions)


class Logs(Sequence[Episode]):
    """A sequence of episodes, with the names of the columns they were read from, if any."""

    def __init__(
        self,
        episodes: Iterable[Episode],
        observation_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
    ) -> None:
        self._episodes = tuple(episodes)
        self.observation_names = None if observation_names is None else tuple(observation_names)
        self.action_names = None if action_names is None else tuple(action_names)

    def __len__(self) -> int:
        return len(self._episodes)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> "Logs": ...
    def __getitem__(self, index: int | slice) -> "Episode | Logs":
        if isinstance(index, slice):
            return Logs(self._episodes[index], self.observation_names, self.action_names)
        return self._episodes[index]

    def __add__(self, other: Iterable[Episode]) -> "Logs":
        own, others = self.observation_names, getattr(other, "observation_names", None)
        if own and others and own != others and sorted(own) == sorted(others):
            raise InputError(
                f"These logs have the same columns in different orders: {', '.join(own)} and "
                f"{', '.join(others)}. Read both with the same observation=[...]."
            )
        return Logs((*self, *other), own or others, self.action_names or getattr(other, "action_names", None))

    def __repr__(self) -> str:
        return f"Logs({len(self)} episodes, {sum(map(len, self))} steps)"
