"""PX4's ULog, through pyulog. Its columns have the names that `ulog2csv` gives them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from offenv.core.arrays import Array
from offenv.core.errors import import_extra
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.topics import topics_table
from offenv.logs.table import ROWS_AT_ONCE, Batch, Table


def open_ulog(path: Path, columns: ColumnMap) -> Table:
    pyulog = import_extra("pyulog", "ulog", f"Reading {path}")
    with path.open("rb") as file, redirect_stdout(io.StringIO()):  # it prints, where --json must be alone
        log = pyulog.ULog(file)
    topics = {}
    for topic in log.data_list:
        fields = [each for each in topic.field_data if each.type_str != "char"]
        names = [each.field_name for each in fields if "_padding" not in each.field_name]
        units = {name: "us" for name in names if name.startswith("timestamp")}
        table = Table(path, names, partial(_batches, topic.data, names), units=units)
        topics[f"{topic.name.replace('/', '_')}_{topic.multi_id}"] = table
    table = topics_table(path, topics, columns)
    if log.file_corruption:
        table.notes.add(str(path), "is corrupt in places. The messages there are left out.")
    return table


def _batches(data: Mapping[str, Array], names: Sequence[str], wanted: Sequence[int]) -> Iterator[Batch]:
    count = len(data["timestamp"])
    for start in range(0, count, ROWS_AT_ONCE):
        rows = np.arange(start, min(start + ROWS_AT_ONCE, count))
        yield {column: pa.array(data[names[column]][rows]) for column in wanted}, rows + 1
