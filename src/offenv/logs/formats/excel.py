"""Excel and OpenDocument workbooks, through python-calamine. Each sheet is a table."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from offenv.core.errors import import_extra
from offenv.logs.columns import ColumnMap
from offenv.logs.failures import NotALog
from offenv.logs.formats.records import HEAD_ROWS, Record, find_header, records_table, refuse_data_in_title
from offenv.logs.limits import check_size
from offenv.logs.names import quoted
from offenv.logs.table import Table


def open_excel(path: Path, columns: ColumnMap) -> list[Table]:
    calamine = import_extra("python_calamine", "excel", f"Reading {path}")
    with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
        names = [each.name for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets = {name: book.get_sheet_by_name(name) for name in names}
    tables = []
    for name, sheet in sheets.items():
        where = f"{path}, sheet {quoted(name)}" if len(sheets) > 1 else path
        check_size(where, rows=sheet.height, columns=sheet.width)
        with suppress(NotALog):
            head = list(islice(_records(sheet, 0), HEAD_ROWS))
            header = find_header(where, head, columns)
            if columns.roles_named(header[1]) == 2:
                refuse_data_in_title(where, head[: header[0] - 1], header)
            tables.append(records_table(where, header[1], partial(_records, sheet, header[0])))
    if not tables:
        raise NotALog(f"{path} has no sheet with a header. A sheet's first row should name the columns.")
    return tables


def _records(sheet: Any, above: int) -> Iterator[Record]:
    if not sheet.height:
        return
    rows = sheet.iter_rows()  # from the sheet's first row, even if that is empty
    for number, cells in islice(enumerate(rows, start=1), above, None):
        yield number, [_text(cell) for cell in cells]


def _text(cell: object) -> str:
    """A workbook stores every number as a float, an episode's too. `str` loses none of its digits."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
