"""The formats that are read, and how a file or a folder is known to be in one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from offenv.logs.columns import ColumnMap
from offenv.logs.formats.bag import is_recording, open_bag
from offenv.logs.formats.excel import open_excel
from offenv.logs.formats.feather import open_feather
from offenv.logs.formats.hdf5 import open_hdf5
from offenv.logs.formats.json_document import open_json, open_lines_or_array
from offenv.logs.formats.lerobot import is_lerobot, open_lerobot
from offenv.logs.formats.matlab import open_matlab
from offenv.logs.formats.minari import is_minari, open_minari
from offenv.logs.formats.npz import open_npz
from offenv.logs.formats.parquet import open_parquet
from offenv.logs.formats.rostopic import open_text
from offenv.logs.formats.text import COMPRESSED
from offenv.logs.formats.ulog import open_ulog
from offenv.logs.table import Table


@dataclass(frozen=True)
class Format:
    name: str  # as it follows "cannot be read as"
    open: Callable[[Path, ColumnMap], Table | list[Table]]
    is_text: bool = False  # so it may be compressed
    may_be_topic: bool = False
    only_for_logs: bool = False  # so it is never taken for a file that merely lies beside them
    seldom_for_logs: bool = False  # so one in a folder that cannot be read is only left out
    may_hold_images: bool = False  # which are never read, so the file's size is not limited


BAG = Format("a ROS bag", open_bag, only_for_logs=True, may_hold_images=True)
_JSON_LINES = Format("JSON Lines", open_lines_or_array, is_text=True, may_be_topic=True)
_FILES = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), Format("a table", open_text, is_text=True, may_be_topic=True)),
    **dict.fromkeys((".parquet", ".pq"), Format("Parquet", open_parquet, may_be_topic=True)),
    **dict.fromkeys((".feather", ".arrow"), Format("Feather", open_feather, may_be_topic=True)),
    **dict.fromkeys((".jsonl", ".ndjson"), _JSON_LINES),
    ".json": Format("JSON", open_json, is_text=True, seldom_for_logs=True),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), Format("a workbook", open_excel, seldom_for_logs=True)),
    ".npz": Format("NumPy arrays", open_npz),
    ".mat": Format("a MATLAB file", open_matlab, seldom_for_logs=True),
    **dict.fromkeys((".hdf5", ".h5"), Format("HDF5", open_hdf5, may_hold_images=True)),
    **dict.fromkeys((".bag", ".mcap", ".db3"), BAG),
    ".ulg": Format("a ULog", open_ulog, only_for_logs=True),
}
# Folders that are one log, and not a collection of files.
_DATASETS = {
    is_lerobot: Format("a LeRobot dataset", open_lerobot, only_for_logs=True),
    is_minari: Format("a Minari dataset", open_minari, only_for_logs=True),
    is_recording: BAG,
}
SUFFIXES = ", ".join(_FILES)


def file_format(file: Path) -> Format | None:
    if file.suffix.lower() not in COMPRESSED:
        return _FILES.get(file.suffix.lower())
    inner = _FILES.get(Path(file.stem).suffix.lower())
    return inner if inner and inner.is_text else None


def dataset_format(folder: Path) -> Format | None:
    return next((found for is_one, found in _DATASETS.items() if is_one(folder)), None)


def format_of(log: Path) -> Format:
    found = dataset_format(log) if log.is_dir() else file_format(log)
    assert found, "only logs in a known format are opened"
    return found


def stem_of(file: Path) -> str:
    """`run1`, for `run1.csv` and for `run1.csv.gz`."""
    return Path(file.stem).stem if file.suffix.lower() in COMPRESSED else file.stem
