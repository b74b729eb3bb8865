"""Parquet files, through PyArrow."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from offenv.logs.cells import is_list
from offenv.logs.columns import ColumnMap
from offenv.logs.limits import check_size
from offenv.logs.table import Batch, Table


def open_parquet(path: Path, columns: ColumnMap) -> Table:
    with path.open("rb") as file:  # an open file, since PyArrow may take a path for a URL
        reader = parquet.ParquetFile(file)
        schema = reader.schema_arrow
        names = schema.names
        check_size(path, rows=reader.metadata.num_rows, columns=len(names))
    return Table(path, names, partial(_batches, path, names), images=images_in(schema))


def images_in(schema: pa.Schema) -> list[str]:
    """The columns of encoded images, as bytes or as Hugging Face keeps them, and of nested pixels."""

    def is_image(kind: pa.DataType, depth: int = 0) -> bool:
        if isinstance(kind, pa.FixedShapeTensorType):
            return len(kind.shape) > 1
        if is_list(kind):
            return depth == 2 or is_image(kind.value_type, depth + 1)
        if pa.types.is_struct(kind):
            return "bytes" in [field.name for field in kind]
        return kind in (pa.binary(), pa.large_binary())

    return [field.name for field in schema if is_image(field.type)]


def _batches(path: Path, names: Sequence[str], wanted: Sequence[int]) -> Iterator[Batch]:
    chosen = [names[column] for column in wanted]
    with path.open("rb") as file:
        reader = parquet.ParquetFile(file, page_checksum_verification=True)
        check_size(path, numbers=_count_values(reader.metadata, chosen))
        read = 0
        for batch in reader.iter_batches(columns=chosen, use_threads=False):
            rows = read + 1 + np.arange(len(batch))
            read += len(batch)
            yield {column: batch.column(names[column]) for column in wanted}, rows


def _count_values(metadata: parquet.FileMetaData, chosen: Sequence[str]) -> int:
    """From the footer alone: a small file of lists can unpack into more than memory holds."""
    paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    leaves = [leaf for leaf, path in enumerate(paths) if path.split(".list.")[0] in chosen]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(leaf).num_values for group in groups for leaf in leaves)
