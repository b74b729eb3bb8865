"""A shortcut for a tidy CSV file of outcomes. Loading the readers of logs takes longer than an update."""

import re
from contextlib import suppress
from pathlib import Path

from offenv.core.standings import Outcome

_HEADERS = ("policy,return", "policy,return,terminated")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ROW = re.compile(
    rf"(\w[\w ./+-]*), *(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?:, *({'|'.join(_FLAGS)}))?", re.IGNORECASE
)
_LARGEST_FILE = 2**20


def read_tidy(path: Path) -> list[tuple[str, Outcome]] | None:
    """Return what `read_table` would, or None for any file that needs a closer look."""
    text = ""
    with suppress(OSError, UnicodeError):
        if path.suffix.lower() == ".csv" and path.is_file() and path.stat().st_size < _LARGEST_FILE:
            text = path.read_text(encoding="utf-8-sig")
    header, *lines = text.split("\n")
    if header.lower().replace(" ", "") not in _HEADERS or not lines or lines[-1]:  # the last may be cut short
        return None
    found = []
    for number, line in enumerate(lines, start=2):
        if row := _ROW.fullmatch(line.strip()):
            name, value, flag = row.groups()
            found.append(
                (
                    f"{path}, row {number}",
                    Outcome(name.strip(), float(value), _FLAGS.get((flag or "").lower())),
                )
            )
        if line.strip() and not (row and line.count(",") == header.count(",")):
            return None
    return found
