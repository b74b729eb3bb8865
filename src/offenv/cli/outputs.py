"""Checks, before a command's work starts, that its output will not replace a file that it reads.

Not every input can be listed: a user's code imports its neighbours and loads weights, and a model includes
other files. So an output may replace only a file of its own kind, which no run reads.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from offenv.core.errors import InputError
from offenv.storage.atomic import writable_target

_PAGE_SUFFIXES = (".html", ".htm")


def check_report(path: Path | None, inputs: Iterable[Path] = ()) -> None:
    if path is None:
        return
    target = check_output(path, inputs)
    if _has_content(target) and not _is_page(target):
        raise _may_be_an_input(path, "an HTML page")


def check_grounding(path: Path, inputs: Iterable[Path]) -> None:
    target = check_output(path, inputs)
    if _has_content(target) and not _is_grounding(target):
        raise _may_be_an_input(path, "a saved grounding")


def check_own_kind(path: Path, inputs: Iterable[Path], kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    target = check_output(path, inputs)
    if _has_content(target) and not is_of_kind(target):
        raise _may_be_an_input(path, kind)


def check_output(path: Path, inputs: Iterable[Path]) -> Path:
    """Checks it against the files and folders that the command names, and gives the file to be written."""
    target = writable_target(path)
    for source in filter(Path.exists, inputs):
        if target.exists() and target.samefile(source):
            raise InputError(f"Writing {path} would replace the input {source}. Choose another file.")
        inside = any(folder.samefile(source) for folder in (*target.parents, Path(path).parent))
        if inside and target.suffix.lower() not in _PAGE_SUFFIXES:
            harm = "replace the input" if target.exists() else "be read next time as one of the logs"
            raise InputError(f"Writing {path} would {harm} in {source}. Choose a file outside that folder.")
    return target


def _has_content(target: Path) -> bool:
    return target.exists() and target.stat().st_size > 0


def _is_page(target: Path) -> bool:
    if target.suffix.lower() in _PAGE_SUFFIXES:
        return True
    try:
        with target.open("rb") as file:
            return file.read(15) == b"<!doctype html>"
    except OSError:
        return False


def _is_grounding(target: Path) -> bool:
    try:
        with ZipFile(target) as archive:
            return "manifest.npy" in archive.namelist()
    except BadZipFile:  # a damaged archive is no use to any run
        return target.suffix.lower() == ".npz"
    except OSError:
        return False


def _may_be_an_input(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path} exists and is not {kind}, so writing it might replace an input. Choose another file, or "
        "delete that one first."
    )
