"""How many cores offenv may keep busy. No result depends on that number."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

from offenv.core.errors import InputError

T = TypeVar("T")
VARIABLE = "OFFENV_CORES"
# A container often sees many more cores than it may use.
_most_unasked: ContextVar[int] = ContextVar("most_unasked", default=8)


def usable_cores() -> int:
    if asked := os.environ.get(VARIABLE, "").strip():
        if not (asked.isdecimal() and int(asked) >= 1):
            raise InputError(f"{VARIABLE} is {asked!r}. Set it to a whole number, 1 or more, or unset it.")
        return int(asked)
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(visible or 1, _most_unasked.get())


def in_background(work: Callable[[], T]) -> Callable[[], T]:
    """Begin `work` on another core, if there is one. Call what is returned, once, for its result."""
    if usable_cores() == 1:
        return work
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work)
    thread.shutdown(wait=False)
    return future.result


@contextmanager
def sharing_the_machine() -> Iterator[None]:
    """For one worker of several: it keeps to one core unless it is told otherwise."""
    token = _most_unasked.set(1)
    try:
        yield
    finally:
        _most_unasked.reset(token)


class _SerialAlgebra:
    """BLAS splits a sum by its number of threads, and rollouts magnify the rounding. So it gets one."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        import scipy.linalg  # noqa: F401  # it brings a BLAS of its own, which must be loaded to be limited

        with self._lock:  # the limit is the whole process's, so the last thread to leave lifts it
            if not self._users:
                self._limit.enter_context(threadpool_limits(1, "blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


serial_algebra = _SerialAlgebra()
