"""Which files lie under the paths that were given, and which of them were left out."""

import os
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from offenv.core.errors import InputError, warn
from offenv.core.words import counted
from offenv.logs.formats.known import SUFFIXES, dataset_format, file_format, stem_of
from offenv.logs.limits import check_size
from offenv.logs.names import composed, listed, natural
from offenv.logs.options import Reading


class LeftOut:
    """The files of a folder that are not read, by the reason."""

    def __init__(self) -> None:
        self._files: dict[str, list[Path | str]] = {}

    def add(self, file: Path | str, reason: str) -> None:
        self._files.setdefault(reason, []).append(file)

    def warn(self) -> None:
        if not self._files:
            return
        reasons = [
            f"{len(files):,} {reason} ({listed([*dict.fromkeys(Path(file).name for file in files)], most=3)})"
            for reason, files in self._files.items()
        ]
        warn(
            f"Left out {counted(sum(map(len, self._files.values())), 'file')} beside the logs: "
            f"{'; '.join(reasons[:5])}{'; and others' if len(reasons) > 5 else ''}. If that is right, "
            "exclude= leaves them out unsaid."
        )


def find_files(paths: Sequence[Path], reading: Reading, left_out: LeftOut) -> list[Path]:
    """The files and dataset folders in a known format, in the order of reading."""
    unmatched = set(reading.include)

    def is_chosen(file: Path, root: Path) -> bool:
        below = Path(file.name) if file == root else file.relative_to(root)
        included = {pattern for pattern in reading.include if _names(pattern, below)}
        unmatched.difference_update(included)
        excluded = any(_names(pattern, below) for pattern in reading.exclude)
        return bool(included or not reading.include) and not excluded

    try:
        found = [file for path in paths for file in _files_at(path, is_chosen, left_out)]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if unmatched:
        raise InputError(f"include={min(unmatched)!r} matches no file or folder under {paths[0]}.")
    if not found:
        raise InputError(f"include= and exclude= leave no logs under {paths[0]}.")
    return found


def _names(pattern: str, path: Path) -> bool:
    """Whether a glob matches the path, a folder on the way, or the file's name with or without its suffix."""
    choices = [*path.parts, stem_of(path), *(each.as_posix() for each in (path, *path.parents[:-1]))]
    wanted = composed(pattern).replace("\\", "/").rstrip("/")
    return any(choice == wanted or fnmatchcase(choice, wanted) for choice in map(composed, choices))


def _files_at(path: Path, is_chosen: Callable[[Path, Path], bool], left_out: LeftOut) -> list[Path]:
    if path.is_dir():
        logs = []
        for file in sorted(_walk(path, set()), key=lambda file: ([*map(natural, file.parts)], file)):
            if file.is_dir() or (file_format(file) and file.is_file()):
                logs.append(file)
            elif is_chosen(file, path):
                left_out.add(file, "in no format of logs")
        if not logs:
            raise InputError(f"The folder {path} holds no logs: no {SUFFIXES} files. Check the path.")
        logs = [file for file in logs if is_chosen(file, path)]
        check_size(path, files=len(logs))
        return logs
    if not path.is_file():
        raise InputError(
            f"There is no file or folder at {path}. Check the path; globs and URLs are not read. To choose "
            "among a folder's files, use include=."
        )
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path} is a pickle, and loading one can run any code, so offenv does not. "
            "If you trust it, load it yourself and pass the list of episodes."
        )
    if not file_format(path):
        raise InputError(f"{path}: logs are read from {SUFFIXES} files. Save it as one of those.")
    return [path] if is_chosen(path, path) else []


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link to a folder that has been read, such as `latest`
        return
    seen.add(folder.resolve())
    if dataset_format(folder):
        yield folder
        return
    for entry in sorted(folder.iterdir(), key=os.path.islink):
        if entry.name.startswith(".") or entry.name == "_SUCCESS":  # Spark's mark of a finished dataset
            continue
        if entry.is_dir():
            yield from _walk(entry, seen)
        else:
            yield entry
