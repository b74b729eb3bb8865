"""What the layers above need of workers, and the simplest kind: this process."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from offenv.core.progress import stage

Call = tuple[Callable[..., Any], *tuple[Any, ...]]  # a function, then its arguments


class Workers(Protocol):
    def share(self, value: Any) -> Any:
        """Something to pass in the value's place. Each worker gets its own copy once, and keeps it."""
        ...

    def map(self, calls: Sequence[Call], label: str) -> Iterator[tuple[int, Any]]:
        """Each call's number and result, as they finish. A call may be run twice if its worker dies."""
        ...


class ThisProcess:
    def share(self, value: Any) -> Any:
        return value

    def map(self, calls: Sequence[Call], label: str) -> Iterator[tuple[int, Any]]:
        with stage(label, len(calls)) as advance:
            for number, (function, *arguments) in enumerate(calls):
                yield number, function(*arguments)
                advance(1)


def in_order(workers: Workers, calls: Sequence[Call], label: str) -> list[Any]:
    results = dict(workers.map(calls, label))
    return [results[number] for number in range(len(calls))]
