"""Why a file could not be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from offenv.core.errors import InputError, InputWarning, one_line

# What a file is, by its first bytes, and the suffixes under which that is no surprise.
_SIGNATURES = {
    b"version https://git-lfs": ("a Git LFS pointer, not the data: run `git lfs pull`", ()),
    b"/annex/objects": ("a git-annex pointer, not the data: run `git annex get`", ()),
    b"<!doctype html": ("a web page: download the raw file", ()),
    b"<html": ("a web page: download the raw file", ()),
    b"\x1f\x8b": ("compressed with gzip: unpack it, or end its name in .gz if it is text", (".gz",)),
    b"pk\x03\x04": (
        "a zip archive or a workbook: unpack it, or give it its own suffix",
        (".npz", ".xlsx", ".ods"),
    ),
    b"par1": ("Parquet: end its name in .parquet", (".parquet", ".pq")),
    b"arrow1": ("Feather: end its name in .feather", (".feather", ".arrow")),
    b"\x89hdf": ("HDF5: end its name in .h5", (".h5", ".hdf5")),
    b"\x93numpy": ("one NumPy array: save named arrays with numpy.savez", ()),
}
# How the formats' libraries speak of bytes that are missing or changed.
_DAMAGE = (
    r"(?i)corrupt|damaged|malformed|truncat|checksum|crc|magic|signature|thrift|too small|ended before|"
    r"end of (file|stream)|"
    r"\beo(f|cd)|not a (zip|gzip|database)|not an arrow|could not read|decompress|invalid footer"
)


class NotALog(InputError):
    """A file holds no table at all, or no rows. In a folder of logs, it is left out."""


@contextmanager
def explained(path: Path | str, format_name: str) -> Iterator[None]:
    """Turns whatever a format's library raises into one line that names the file and the cause."""
    try:
        yield
    except InputWarning:
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Use a part of the logs.") from None
    except Exception as error:
        if really := _really(Path(path)):
            raise InputError(f"{path} is {really}.") from None
        if isinstance(error, InputError):
            raise
        if isinstance(error, OSError) and error.strerror:
            raise InputError(
                f"Cannot read {error.filename or path}: {one_line(OSError(error.strerror))}."
            ) from None
        if re.search(_DAMAGE, str(error).replace(str(path), "")):
            raise InputError(
                f"{path} is corrupt or cut short ({one_line(error)}). Copy or export it again."
            ) from error
        raise InputError(f"{path} cannot be read as {format_name}: {one_line(error)}") from error


def _really(path: Path) -> str | None:
    """What a file is, if its first bytes show that it is not what its name says."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(64).lower()
        for signature, (what, suffixes) in _SIGNATURES.items():
            if start.startswith(signature) and path.suffix.lower() not in suffixes:
                return what
    return None
