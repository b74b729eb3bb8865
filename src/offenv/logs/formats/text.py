"""The lines of a text file, which may be compressed."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import chardet

from offenv.core.errors import InputError
from offenv.logs.limits import check_size

COMPRESSED: dict[str, Callable[..., IO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
CUT_LINE = "is cut short, as a crash leaves the last line, and is left out."
FENCE = "```"  # stays round text that was copied from Markdown
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_BYTES = 200_000  # as many as chardet looks at


def encoding_of(path: Path) -> str:
    with _open(path, "rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
    return "utf-8" if found in (None, "ascii") else found  # the rest of the file need not be ASCII


def lines_of(path: Path, encoding: str, longest: int) -> Iterator[str]:
    """Each line with its line end, if it has one. `longest` is a limit in characters."""
    # A stray byte stays visible, so it can neither pass for a digit nor make two names one.
    with _open(path, "rt", encoding=encoding, errors="backslashreplace") as file:
        size = 0
        for number, line in enumerate(iter(partial(file.readline, longest), ""), start=1):
            size += len(line)
            if len(line) == longest:
                raise InputError(
                    f"{path}, line {number} is over the limit of {longest >> 20} MB. "
                    "Write a line for each step."
                )
            if not number % 1024:  # a small file can unpack to any size
                check_size(path, bytes=size, lines=number)
            yield line.removeprefix("\ufeff")


def _open(path: Path, mode: str, **options: str) -> IO:
    return COMPRESSED.get(path.suffix.lower(), open)(path, mode, **options)
