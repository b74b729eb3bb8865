"""Write a file so that it is either whole or not there."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from offenv.core.errors import InputError

_ADVICE = "Choose a file in a folder you can write to."


def writable_target(path: str | PathLike[str]) -> Path:
    """Gives the file that writing to `path` would make or replace, past any symbolic links."""
    target = Path(os.path.realpath(path))
    try:
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(Path(path).stat().st_mode):
                raise InputError(f"Cannot write {path}: it is a folder, a pipe or a device. {_ADVICE}")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. {_ADVICE}") from error
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}. {_ADVICE}")
    return target


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path`, and its permissions, once it is complete."""
    target = writable_target(path)
    partial = target.with_name(f".offenv-{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            try:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. {_ADVICE}") from error
