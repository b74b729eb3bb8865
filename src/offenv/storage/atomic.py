"""Write a file so that it is either whole or not there."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from offenv.core.errors import InputError


def check_destination(path: Path | None, source: Path | None = None) -> None:
    """Before a long run: that its output can go there, and will not replace its input."""
    if path is None:
        return
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}. Choose a file in a folder you can write to.")
    if source is not None and path.resolve() == source.resolve():
        raise InputError(f"Writing {path} would replace the input. Choose another file.")


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    path = Path(path)
    partial = path.parent / f".{path.name}.{secrets.token_hex(4)}.partial"
    try:
        with partial.open("xb") as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose a file in a folder you can write to."
        ) from error
