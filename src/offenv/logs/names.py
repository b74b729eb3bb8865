"""Comparing, sorting and listing the names of columns, files and episodes."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(maxsize=1 << 15)
def plain(name: str) -> str:
    """A name without regard to letter case, spacing, or the `#` that `numpy.savetxt` puts before a header."""
    return re.sub(r"[\s_]+", "_", composed(name).strip().lstrip("#").strip().casefold())


def composed(name: str) -> str:
    """An accented letter has two spellings in Unicode that look the same."""
    return unicodedata.normalize("NFC", name)


def natural(name: str) -> list[str | int]:
    """A sort key that puts `log2` before `log10`."""
    parts = re.split(r"(\d{1,30})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def quoted(text: object) -> str:
    """Text from a file, short and on one line."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 40) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more
