"""Logs on disk: which files there are, and which reader each gets."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from offenv.core.errors import InputError, InputWarning, one_line
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.bag import is_recording, open_bag
from offenv.logs.formats.delimited import is_prose
from offenv.logs.formats.hdf5 import open_hdf5
from offenv.logs.formats.json_lines import open_json_lines
from offenv.logs.formats.lerobot import is_lerobot, open_lerobot
from offenv.logs.formats.minari import is_minari, open_minari
from offenv.logs.formats.npz import open_npz
from offenv.logs.formats.parquet import open_parquet
from offenv.logs.formats.rostopic import is_topics, open_text, open_topics
from offenv.logs.limits import check_size
from offenv.logs.names import natural
from offenv.logs.table import Table

Opener = Callable[[Path, ColumnMap], Table]

_FILES: dict[str, Opener] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), open_text),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".jsonl", ".ndjson"), open_json_lines),
    ".npz": open_npz,
    **dict.fromkeys((".hdf5", ".h5"), open_hdf5),
    **dict.fromkeys((".bag", ".mcap", ".db3"), open_bag),
}
# Folders that are one log, and not a collection of files.
_FOLDERS: dict[Callable[[Path], bool], Opener] = {
    is_lerobot: open_lerobot,
    is_minari: open_minari,
    is_recording: open_bag,
    is_topics: open_topics,
}


def find_logs(paths: Sequence[Path], columns: ColumnMap) -> list[Path]:
    try:
        found = [log for path in paths for log in _logs_at(path, columns)]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    _refuse_repeats(found)
    return found


@contextmanager
def opened(path: Path, columns: ColumnMap) -> Iterator[Table]:
    """Whatever a format's library raises, now or while the table is read, becomes one line about the file."""
    try:
        opener = _folder_opener(path) or _FILES[path.suffix.lower()]
        if opener not in (open_hdf5, open_bag):  # most of those may be images, which are never read
            check_size(path, bytes=path.stat().st_size)
        yield opener(path, columns)
    except (InputError, InputWarning):
        raise
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Use a part of the logs.") from None
    except Exception as error:
        if isinstance(error, PermissionError | FileNotFoundError) and error.strerror:
            raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
        raise InputError(
            f"{path} is corrupt or cut short ({one_line(error)}). Copy or export it again."
        ) from error


def _folder_opener(path: Path) -> Opener | None:
    return next((opener for is_one, opener in _FOLDERS.items() if path.is_dir() and is_one(path)), None)


def _logs_at(path: Path, columns: ColumnMap) -> list[Path]:
    if path.is_dir():
        found = sorted(_walk(path, set()), key=lambda file: ([*map(natural, file.parts)], file))
        if not found:
            raise InputError(
                f"The folder {path} holds no logs: no {', '.join(_FILES)} files. Check the path."
            )
        check_size(path, files=len(found))
        return [file for file in found if not _is_companion(file, columns)] or found
    if not path.is_file():
        raise InputError(
            f"There is no file or folder at {path}. Check the path; globs and URLs are not read."
        )
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path} is a pickle, and loading one can run any code, so offenv does not. "
            "If you trust it, load it yourself and pass the list of episodes."
        )
    if path.suffix.lower() not in _FILES:
        raise InputError(f"{path}: logs are read from {', '.join(_FILES)} files. Save it as one of those.")
    return [path]


def _is_companion(file: Path, columns: ColumnMap) -> bool:
    """A README, or a policy's weights, beside the logs."""
    opener = _FILES.get(file.suffix.lower())
    if file.suffix.lower() == ".txt":
        return is_prose(file, columns)
    if opener not in (open_npz, open_hdf5, open_json_lines):
        return False
    with opened(file, columns) as table:
        return not columns.with_defaults(table.defaults).roles_named(table.names)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link to a folder that has been read, such as `latest`
        return
    seen.add(folder.resolve())
    if _folder_opener(folder):
        yield folder
        return
    for entry in sorted(folder.iterdir(), key=os.path.islink):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry, seen)
        elif entry.suffix.lower() in _FILES:
            yield entry


def _refuse_repeats(files: Sequence[Path]) -> None:
    """Episodes that are counted twice make an interval too narrow."""
    seen: dict[Path, Path] = {}
    for file in files:
        stem = Path(os.path.realpath(file))
        stem = stem if file.is_dir() else stem.with_suffix("")
        if stem in seen:
            raise InputError(f"{seen[stem]} and {file} look like the same log. List the files, each once.")
        seen[stem] = file
