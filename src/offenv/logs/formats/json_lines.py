"""JSON Lines: an object on each line."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from offenv.core.errors import InputError
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.json_records import objects_table
from offenv.logs.formats.text import CUT_LINE, FENCE, encoding_of, lines_of
from offenv.logs.notes import Notes
from offenv.logs.table import Table

LONGEST_LINE = 1 << 27


def open_json_lines(path: Path, columns: ColumnMap) -> Table:
    notes = Notes()
    return replace(
        objects_table(path, partial(_objects, path, encoding_of(path), notes), columns), notes=notes
    )


def _objects(path: Path, encoding: str, notes: Notes) -> Iterator[tuple[int, dict[str, Any]]]:
    numbered = enumerate((line.strip() for line in lines_of(path, encoding, LONGEST_LINE)), start=1)
    lines = ((number, line) for number, line in numbered if line and not line.startswith(("#", "//", FENCE)))
    for count, (number, line) in enumerate(lines):
        try:
            value = json.loads(line)
        except json.JSONDecodeError as error:
            unfinished = line.startswith("\0") or (line.startswith("{") and line.count("{") > line.count("}"))
            if unfinished and count and next(lines, None) is None:
                notes.add(f"{path}, line {number}", CUT_LINE)
                return
            raise InputError(
                f"{path}, line {number} is not valid JSON ({error.msg.removesuffix(' at')} at character "
                f"{error.colno}). Write one whole object on each line."
            ) from None
        if not isinstance(value, dict):
            raise InputError(f"{path}, line {number} is not a JSON object. Write one on each line.")
        yield number, leaves(value)
