"""Logs on disk: which files there are, which reader each gets, and their episodes together."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from offenv.core.episodes import Episode, Logs
from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap
from offenv.logs.csv_table import is_prose, open_csv
from offenv.logs.limits import check_size
from offenv.logs.names import listed, natural, plain
from offenv.logs.parquet_table import open_parquet
from offenv.logs.rows import Rows, read_rows
from offenv.logs.table import Table
from offenv.logs.table_episodes import episodes_of

_READERS: dict[str, Callable[[Path, ColumnMap], Table]] = {
    ".csv": open_csv,
    ".tsv": open_csv,
    ".txt": open_csv,
    ".parquet": open_parquet,
    ".pq": open_parquet,
}


def read_files(paths: Sequence[Path], columns: ColumnMap) -> Logs:
    try:
        files = [file for path in paths for file in _files_at(path, columns)]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    _refuse_repeats(files)
    episodes: list[Episode] = []
    first: tuple[Path, dict[str, list[str]]] | None = None
    count = size = 0
    for file in files:
        rows = _read(file, columns)
        first = first or (file, rows.names)
        count, size = count + len(rows), size + sum(values.size for values in rows.values.values())
        check_size(f"The logs up to {file}", rows=count, numbers=size)
        episodes += episodes_of(_aligned(rows, *first))
    return Logs(episodes, first and first[1]["observation"], first and first[1]["action"])


def _files_at(path: Path, columns: ColumnMap) -> list[Path]:
    if path.is_dir():
        found = sorted(_walk(path, set()), key=lambda file: ([*map(natural, file.parts)], file))
        if not found:
            raise InputError(f"The folder {path} holds no CSV or Parquet files. Check the path.")
        check_size(path, files=len(found))
        return [
            file for file in found if file.suffix.lower() != ".txt" or not is_prose(file, columns)
        ] or found
    if not path.is_file():
        raise InputError(
            f"There is no file or folder at {path}. Check the path; globs and URLs are not read."
        )
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise InputError(
            f"{path} is a pickle, and loading one can run any code, so offenv does not. "
            "If you trust it, load it yourself and pass the list of episodes."
        )
    if path.suffix.lower() not in _READERS:
        raise InputError(f"{path}: logs are read from {', '.join(_READERS)} files. Save it as one of those.")
    return [path]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link to a folder that has been read, such as `latest`
        return
    seen.add(folder.resolve())
    for entry in sorted(folder.iterdir(), key=os.path.islink):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry, seen)
        elif entry.suffix.lower() in _READERS:
            yield entry


def _refuse_repeats(files: Sequence[Path]) -> None:
    """Episodes that are counted twice make an interval too narrow."""
    seen: dict[Path, Path] = {}
    for file in files:
        stem = Path(os.path.realpath(file)).with_suffix("")
        if stem in seen:
            raise InputError(f"{seen[stem]} and {file} look like the same log. List the files, each once.")
        seen[stem] = file


def _read(file: Path, columns: ColumnMap) -> Rows:
    try:
        check_size(file, bytes=file.stat().st_size)
        return read_rows(_READERS[file.suffix.lower()](file, columns), columns)
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from None
        cause = "".join(filter(str.isprintable, str(error).partition("\n")[0]))[:200]
        raise InputError(f"{file} is corrupt or cut short ({cause}). Copy or export it again.") from None


def _aligned(rows: Rows, first: Path, reference: dict[str, list[str]]) -> Rows:
    """The rows with their columns in the first file's order, since a glob follows each file's own."""
    values, names = dict(rows.values), dict(rows.names)
    for role in ("observation", "action"):
        if rows.names[role] == reference[role]:
            continue
        own, wanted = [*map(plain, rows.names[role])], [*map(plain, reference[role])]
        if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
            raise InputError(
                f"{rows.path} has the {role} columns {listed(rows.names[role])}, but {first} has "
                f"{listed(reference[role])}. All files need the same ones."
            )
        order = [own.index(name) for name in wanted]
        for moved in (role, f"next_{role}"):
            if len(names.get(moved, ())) == len(order):
                values[moved], names[moved] = values[moved][:, order], [names[moved][at] for at in order]
    return replace(rows, values=values, names=names)
