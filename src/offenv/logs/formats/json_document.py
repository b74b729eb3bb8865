"""A whole JSON file: a list of steps or episodes, or an object of columns."""

import json
from pathlib import Path
from typing import Any

from offenv.core.errors import InputError
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.failures import NotALog
from offenv.logs.formats.arrays import arrays_table
from offenv.logs.formats.json_lines import LONGEST_LINE, open_json_lines
from offenv.logs.formats.json_records import as_arrays, objects_table
from offenv.logs.formats.text import encoding_of, lines_of
from offenv.logs.table import Table

_LARGEST = 1 << 29  # characters; the whole file is held as Python objects, which take ten times as much


def open_json(path: Path, columns: ColumnMap) -> Table:
    lines, size = [], 0
    for line in lines_of(path, encoding_of(path), _LARGEST):
        if (size := size + len(line)) > _LARGEST:
            raise InputError(f"{path} is over the limit of {_LARGEST >> 20} MB for JSON. Write JSON Lines.")
        lines.append(line)
    try:
        document = json.loads("".join(lines))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.lineno > 1 and error.colno == 1:
            return open_json_lines(path, columns)
        raise InputError(
            f"{path}, line {error.lineno} is not valid JSON ({error.msg.removesuffix(' at')} at character "
            f"{error.colno}). Correct it, or export the file again."
        ) from None
    if objects := _objects_in(document):
        return objects_table(path, lambda: enumerate(map(leaves, objects), start=1), columns)
    if not isinstance(document, dict):
        raise NotALog(f"{path} holds no list of steps or episodes, and no object of columns.")
    whole = None, as_arrays(str(path), leaves({name: _by_step(each) for name, each in document.items()}))
    return arrays_table(path, whole, lambda: [whole], columns)


def open_lines_or_array(path: Path, columns: ColumnMap) -> Table:
    """A file that is named as JSON Lines may hold one array all the same."""
    first = next(filter(None, map(str.strip, lines_of(path, encoding_of(path), LONGEST_LINE))), "")
    return open_json(path, columns) if first.startswith("[") else open_json_lines(path, columns)


def _objects_in(document: Any) -> list[dict[str, Any]]:
    """The steps or episodes that a document lists, under whatever key. Nested steps get their episode."""
    if isinstance(document, dict):
        if isinstance(document.get("columns"), list) and isinstance(
            document.get("data"), list
        ):  # orient="split"
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
        lists = [each for each in document.values() if isinstance(each, list) and each]
        if len(lists) != 1 or not isinstance(lists[0][0], dict | list):
            return []
        shared = {name: document[name] for name in ("episode", "policy", "success") if name in document}
        return [shared | each for each in _objects_in(lists[0])]
    if not isinstance(document, list) or not document:
        return []
    if isinstance(document[0], list) or (isinstance(document[0], dict) and _has_steps(document[0])):
        return [
            {"episode": number} | step for number, each in enumerate(document) for step in _objects_in(each)
        ]
    return document if all(isinstance(each, dict) for each in document) else []


def _has_steps(episode: dict[str, Any]) -> bool:
    return any(isinstance(episode.get(name), list) for name in ("steps", "transitions"))


def _by_step(column: Any) -> Any:
    """pandas writes a column as an object, by row number. A Dict may be an object for each step."""
    if isinstance(column, dict) and column and all(key.isdecimal() for key in column):
        column = list(column.values())
    if isinstance(column, list) and column and all(isinstance(each, dict) for each in column):
        steps = [leaves(each) for each in column]
        return {name: [step.get(name) for step in steps] for name in steps[0]}
    return column
