"""What `rostopic echo -p` prints: a CSV file whose joints and frames go by position in the message."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from offenv.logs.cells import pc
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.delimited import open_csv
from offenv.logs.limits import check_size
from offenv.logs.table import Batch, Table


@dataclass(frozen=True)
class _Slots:
    """A list in a message, whose items are known by a name and not by their place."""

    keys: tuple[str, ...]  # the columns that name the item in slot {}
    value: str  # a regex for the columns of its numbers


_JOINTS = _Slots(("field.name{}",), r"field\.(?P<kind>position|velocity|effort)(?P<slot>\d+)")
_FRAMES = _Slots(
    ("field.transforms{}.header.frame_id", "field.transforms{}.child_frame_id"),
    r"field\.transforms(?P<slot>\d+)\.transform\.(?P<kind>.+)",
)


def open_text(path: Path, columns: ColumnMap) -> Table:
    table = open_csv(path, columns)
    for slots in (_JOINTS, _FRAMES):
        if "%time" in table.names and all(key.format(0) in table.names for key in slots.keys):
            return _by_name(table, slots, columns)
    return table


def _by_name(table: Table, slots: _Slots, columns: ColumnMap) -> Table:
    """Columns become `elbow/position` or `odom/base/translation/x`, wherever a row lists that joint or frame.

    If the mapping says `field.position2`, that is the third joint to appear.
    """
    found = [re.fullmatch(slots.value, name) for name in table.names]
    stored = {(match["kind"], int(match["slot"])): at for at, match in enumerate(found) if match}
    keys = {
        slot: [table.names.index(key.format(slot)) for key in slots.keys]
        for _, slot in stored
        if all(key.format(slot) in table.names for key in slots.keys)
    }

    def items_in(batch: dict[int, Any], slot: int) -> Any:
        return pc.binary_join_element_wise(*(pc.utf8_trim(batch[at], "/") for at in keys[slot]), "/")

    items: dict[str, None] = {}
    for batch, _ in table.batches(sorted(at for own in keys.values() for at in own)):
        by_slot = [items_in(batch, slot) for slot in keys]
        items |= {each[0].as_py(): None for each in by_slot}
        items |= {name: None for each in by_slot for name in each.unique().to_pylist()}
        check_size(table.path, columns=len(items))
    kinds = dict.fromkeys(kind for kind, _ in stored)
    cells = [(kind, index, item) for kind in kinds for index, item in enumerate(filter(None, items))]
    others = [at for at, match in enumerate(found) if not match]
    names = [table.names[at] for at in others]
    if slots is _JOINTS and any(re.search(r"field\.[pve]", each.lower()) for each in columns.patterns):
        names += [f"field.{kind}{index}" for kind, index, _ in cells]
    else:
        names += [f"{item}/{kind.replace('.', '/')}" for kind, _, item in cells]

    def column(batch: dict[int, Any], at: int) -> Any:
        if at < len(others):
            return batch[others[at]]
        kind, _, item = cells[at - len(others)]
        values = pa.nulls(len(batch[0]), pa.string())
        for slot in keys:
            if (kind, slot) in stored:
                values = pc.if_else(pc.equal(items_in(batch, slot), item), batch[stored[kind, slot]], values)
        return values

    return replace(table, names=names, batches=partial(_batches, table, column))


def _batches(
    table: Table, column: Callable[[dict[int, Any], int], Any], wanted: Sequence[int]
) -> Iterator[Batch]:
    for batch, rows in table.batches(range(len(table.names))):
        yield {at: column(batch, at) for at in wanted}, rows
