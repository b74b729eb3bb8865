"""Lets long steps say how far they are, without knowing who is listening."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Listener = Callable[[str, float], AbstractContextManager[Advance]]


def _unheard(label: str, total: float) -> AbstractContextManager[Advance]:
    return nullcontext(lambda amount: None)


_listener: ContextVar[Listener] = ContextVar("listener", default=_unheard)


def stage(label: str, total: float) -> AbstractContextManager[Advance]:
    """`with stage("Replaying", rows) as advance:` and call `advance(amount)` as work gets done."""
    return _listener.get()(label, total)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
