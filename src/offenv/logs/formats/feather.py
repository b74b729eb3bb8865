"""Feather, which is Arrow's own file format, through PyArrow."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from offenv.logs.columns import ColumnMap
from offenv.logs.formats.parquet import images_in
from offenv.logs.limits import check_size
from offenv.logs.table import ROWS_AT_ONCE, Batch, Table


def open_feather(path: Path, columns: ColumnMap) -> Table:
    with path.open("rb") as file:
        schema = _reader(file, []).schema
    check_size(path, columns=len(schema))
    return Table(path, schema.names, partial(_batches, path), images=images_in(schema))


def _reader(file: BinaryIO, wanted: Sequence[int]) -> pa.RecordBatchReader | pa.RecordBatchFileReader:
    """Hugging Face's `datasets` writes Arrow's stream format under the same suffix."""
    is_stream = file.read(4) == b"\xff" * 4
    file.seek(0)
    options = pa.ipc.IpcReadOptions(included_fields=list(wanted), use_threads=False)
    return (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file, options=options)


def _batches(path: Path, wanted: Sequence[int]) -> Iterator[Batch]:
    read, stored = 0, sorted(wanted)
    with path.open("rb") as file:
        reader = _reader(file, stored)
        is_file = isinstance(reader, pa.RecordBatchFileReader)
        for whole in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            for start in range(0, len(whole), ROWS_AT_ONCE):
                batch = whole.slice(start, ROWS_AT_ONCE)
                yield dict(zip(stored, batch.columns, strict=True)), read + 1 + np.arange(len(batch))
                read += len(batch)
