"""Files into tables: which of them are logs, and which belong together as one run."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from offenv.core.errors import InputError, one_line
from offenv.logs.columns import ColumnMap
from offenv.logs.failures import NotALog, explained
from offenv.logs.folders import LeftOut, find_files
from offenv.logs.formats.bag import open_bags, split_recordings
from offenv.logs.formats.known import BAG, format_of, stem_of
from offenv.logs.formats.topics import find_runs, topics_table
from offenv.logs.limits import check_size
from offenv.logs.options import Reading
from offenv.logs.table import Table


@dataclass(frozen=True)
class Log:
    table: Table
    format_name: str = "a table"
    path: Path | None = None  # without a suffix, so its last part is the log's own name
    folder: Path | None = None  # that holds its files
    may_leave_out: bool = False  # it was only found in a folder, which may hold other things too


def open_logs(paths: Sequence[Path], reading: Reading, left_out: LeftOut) -> Iterator[Log]:
    """Opens each log when its turn comes. If no file has the columns asked for, gives the likeliest."""
    columns, seen = reading.columns, {}
    others: dict[tuple[str, ...], Log] = {}  # the first that was left out with each header
    headers: Counter[tuple[str, ...]] = Counter()
    errors: list[InputError] = []
    for log in _candidates(find_files(paths, reading, left_out), set(paths), columns, left_out, errors):
        if log.may_leave_out and _roles_in(log.table, columns) < 2:
            left_out.add(log.table.path, "without both an observation and an action")
            others.setdefault(header := tuple(log.table.names), log)
            headers[header] += 1
        else:
            _refuse_repeat(log, seen)
            yield log
    if seen:
        return
    if not others:
        raise errors[0]
    yield others[
        max(others, key=lambda each: (_roles_in(others[each].table, columns), headers[each], len(each)))
    ]


def _roles_in(table: Table, columns: ColumnMap) -> int:
    return columns.with_defaults(table.defaults).roles_named(table.names)


def _candidates(
    files: Sequence[Path], named: set[Path], columns: ColumnMap, left_out: LeftOut, errors: list[InputError]
) -> Iterator[Log]:
    _refuse_same_file(files)
    neighbours: dict[Path, list[Path]] = {}
    for file in files:
        neighbours.setdefault(file.parent, []).append(file)
    recordings = split_recordings([file for file in files if format_of(file) is BAG])
    in_runs: set[Path | str] = set()
    for file in files:
        for run, topics in _runs(neighbours.pop(file.parent, []), columns).items():
            in_runs.update(table.path for table in topics.values())
            path = file.parent / run
            yield Log(topics_table(path, topics, columns), "a table", path, file.parent, file not in named)
        found = format_of(file)
        if file in in_runs or (found is BAG and file not in recordings):
            continue
        may_leave_out = file not in named and not found.only_for_logs
        try:
            with explained(file, found.name):
                tables = [open_bags(recordings[file], columns)] if found is BAG else _open(file, columns)
        except InputError as error:
            if not (may_leave_out and (isinstance(error, NotALog) or found.seldom_for_logs)):
                raise
            errors.append(error)
            why = one_line(error).removeprefix(str(file)).lstrip(" :,").rstrip(".")
            left_out.add(file, "with no table" if isinstance(error, NotALog) else f"unread: {why}")
            continue
        folder = file.parent if not file.is_dir() or file.name == "data" else file  # as Minari's is called
        path = folder if file.is_dir() else file.with_name(stem_of(file))
        for table in tables:
            yield Log(table, found.name, path, folder, may_leave_out or len(tables) > 1)


def _open(file: Path, columns: ColumnMap) -> list[Table]:
    found = format_of(file)
    if file.is_file() and not file.stat().st_size:
        raise NotALog(f"{file} is empty. Copy or export it again.")
    if not found.may_hold_images:
        check_size(file, bytes=file.stat().st_size)
    tables = found.open(file, columns)
    return tables if isinstance(tables, list) else [tables]


def _runs(files: Sequence[Path], columns: ColumnMap) -> dict[str, dict[str, Table]]:
    """The runs in one folder's files, by name and then by topic. None, if the files are logs of their own."""
    files = [file for file in files if format_of(file).may_be_topic]
    if len(files) < 2:
        return {}
    tables = {}
    for file in files:
        with suppress(NotALog), explained(file, format_of(file).name):
            (table,) = _open(file, columns)
            if columns.with_defaults(table.defaults).fits(table.names):
                return {}
            if (other := tables.setdefault(stem_of(file), table)) is not table:
                raise _same_log(other.path, file)
    return find_runs(tables, columns)


def _refuse_same_file(files: Sequence[Path]) -> None:
    seen: dict[str, Path] = {}
    for file in files:
        if (real := os.path.realpath(file)) in seen:
            raise _same_log(seen[real], file)
        seen[real] = file


def _refuse_repeat(log: Log, seen: dict[tuple[str, str], Path | str]) -> None:
    """Refuses a log in a second format. The sheets of a workbook are told apart by what follows its name."""
    sheet = "" if isinstance(log.table.path, Path) else log.table.path
    kind = "folder" if log.path == log.folder else "file"
    key = os.path.realpath(log.path or ""), f"{kind} {sheet}"
    if key in seen:
        raise _same_log(seen[key], log.table.path)
    seen[key] = log.table.path


def _same_log(first: Path | str, second: Path | str) -> InputError:
    """Episodes that are counted twice make an interval too narrow."""
    return InputError(f"{first} and {second} look like the same log. Leave one out, with exclude=.")
