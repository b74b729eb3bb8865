"""What was dropped or repaired while logs were read."""

from offenv.core.errors import warn


class Notes:
    """Gives one warning for each kind of repair, however many rows and files needed it."""

    def __init__(self) -> None:
        self._counts: dict[str, dict[str, int]] = {}  # by message, then by place

    def add(self, place: str, message: str, count: int = 1) -> None:
        """`message` goes on from `place` as one sentence. Reading a place again does not count it again."""
        self._counts.setdefault(message, {})[place] = count

    def update(self, other: "Notes") -> None:
        for message, places in other._counts.items():
            self._counts.setdefault(message, {}).update(places)

    def warn(self) -> None:
        for message, places in self._counts.items():
            total = sum(places.values())
            more = f" This happens {total:,} times in all." if total > 1 else ""
            warn(f"{next(iter(places))} {message}{more}")


def is_few(count: int, total: int) -> bool:
    """Whether so many faults are mishaps to be repaired, rather than a sign that the table is misread."""
    return count <= max(1, total // 5) and count < total
