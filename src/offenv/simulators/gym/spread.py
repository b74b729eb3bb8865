"""Live environments that turn out to be slow, shared between this process and some helpers.

Each environment is seeded by its row, so where it runs changes no result. That is why the clock may decide.
"""

import itertools
import time
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import usable_cores
from offenv.core.errors import InputError
from offenv.core.shipping import Crate
from offenv.simulators.gym.batch import EnvironmentBatch, seeds_for
from offenv.simulators.gym.helper import Helper, Shard

_SLOW_STEP, _PATIENCE = 60e-6, 1.0  # seconds: for one step, and for all of them so far
_ROWS_A_PROCESS = 4


@dataclass(eq=False)
class _Lease:
    number: int
    helpers: list[Helper]  # this process has the first rows, and each of these the next


class SpreadEnvironments:
    def __init__(self, batch: EnvironmentBatch, expected: Array) -> None:
        """`expected` is the batch's `trace`."""
        self._batch, self._expected, self._own = batch, expected, Shard(batch)
        self._helpers: list[Helper] | None = None
        self._numbers, self._seconds, self._steps = itertools.count(), 0.0, 0
        self._released: dict[Helper | None, list[int]] = {None: []}
        vars(self).update(batch.declared, sync=self._sync if batch.sync else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._batch, self._expected)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[_Lease, Array]:
        ready = [helper for helper in self._helpers or () if helper.ready and helper.close.alive]
        lease = _Lease(next(self._numbers), ready[: max(n // _ROWS_A_PROCESS - 1, 0)])
        for holder in (None, *lease.helpers):
            weakref.finalize(lease, self._released.setdefault(holder, []).append, lease.number)
        return lease, self._ask("reset", lease, seeds_for(n, rng))[0]

    def step(self, lease: _Lease, action: Array, rng: np.random.Generator, active: Array) -> tuple[Any, ...]:
        began = time.perf_counter()
        outcome = self._ask("step", lease, action, active)
        self._seconds, self._steps = self._seconds + time.perf_counter() - began, self._steps + active.sum()
        if self._helpers is None and self._seconds > max(_PATIENCE, _SLOW_STEP * self._steps):
            self._helpers = self._hire()
        return lease, *outcome

    def _sync(self, lease: _Lease, observation: Array) -> _Lease:
        self._ask("sync", lease, observation)
        return lease

    def _hire(self) -> list[Helper]:
        if not (spare := usable_cores() - 1):
            return []
        try:
            crate = Crate.of(self._batch)
            return [Helper(crate, self._expected) for _ in range(spare)]
        except Exception:  # the function that makes environments cannot leave this process
            return []

    def _ask(self, verb: str, lease: _Lease, *columns: Array) -> list[Array]:
        if not lease.helpers:
            return list(self._own.answer(self._take_released(None), verb, lease.number, *columns))
        own, *shares = zip(*(np.array_split(each, len(lease.helpers) + 1) for each in columns), strict=True)
        replies: list[Any] = []
        try:
            for helper, rows in zip(lease.helpers, shares, strict=True):
                helper.send((self._take_released(helper), verb, lease.number, *rows))
            try:
                replies.append(self._own.answer(self._take_released(None), verb, lease.number, *own))
            except InputError as error:
                replies.append(error)
            replies += [helper.receive() for helper in lease.helpers]
        except BaseException:  # a reply that was left unread would be taken for the next one
            for helper in lease.helpers:
                helper.close()
            raise
        for reply in replies:
            if isinstance(reply, InputError):
                raise reply
        return [np.concatenate(column) for column in zip(*replies, strict=True)]

    def _take_released(self, holder: Helper | None) -> list[int]:
        waiting = self._released[holder]
        return [waiting.pop() for _ in range(len(waiting))]
