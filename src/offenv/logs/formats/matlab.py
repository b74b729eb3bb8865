"""MATLAB's `.mat` files, through SciPy, or through h5py from version 7.3."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.errors import InputError, import_extra
from offenv.core.parts import leaves
from offenv.logs.columns import ColumnMap
from offenv.logs.formats.arrays import Arrays, Segment, arrays_table
from offenv.logs.limits import check_size
from offenv.logs.table import Table

_NUMERIC = ("double", "single", "logical", "int", "uint")


def open_matlab(path: Path, columns: ColumnMap) -> Table:
    """Variables are arrays by step. A lone struct stands for its fields, a struct array for episodes."""
    variables, opaque = _load(path)
    structs = [each for each in variables.values() if isinstance(each, Mapping) or _is_structs(each)]
    if len(structs) == 1 and columns.roles_named(list(leaves(variables))) < 2:
        (variables,) = structs
    if not isinstance(variables, list):
        segments: list[Segment] = [(None, _arrays(variables))]
    elif any(np.ndim(each) > 1 for each in leaves(variables[0]).values()) or _vary_in_size(variables):
        segments = [(str(number), _arrays(each)) for number, each in enumerate(variables, start=1)]
    else:  # a struct for each step
        steps = [leaves(each) for each in variables]
        segments = [(None, _arrays({name: np.array([step[name] for step in steps]) for name in steps[0]}))]
    table = arrays_table(path, segments[0], lambda: segments, columns)
    if opaque and columns.with_defaults(table.defaults).roles_named(table.names) < 2:
        raise InputError(
            f"{path} holds a table, a timeseries or another object that only MATLAB can read. Export it with "
            "writetable or parquetwrite, or save plain arrays."
        )
    return table


def _load(path: Path) -> tuple[dict[str, Any], bool]:
    """The variables, and whether some were left out as objects."""
    from scipy.io import loadmat, matlab, whosmat

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            with import_extra("h5py", "hdf5", f"Reading {path}").File(file, "r") as root:
                return _from_hdf5(path, root), "#refs#" in root
        check_size(path, numbers=sum(math.prod(shape or ()) for _, shape, _ in whosmat(file)))
        loaded = loadmat(file, simplify_cells=True)
    variables = {name: each for name, each in loaded.items() if not name.startswith("__")}
    plain = {name: each for name, each in variables.items() if not isinstance(each, matlab.MatlabOpaque)}
    return plain, len(plain) < len(variables) or "__function_workspace__" in loaded


def _from_hdf5(path: Path, root: Any) -> dict[str, Any]:
    """MATLAB stores its arrays by column, so HDF5 sees them transposed."""
    variables: dict[str, Any] = {}

    def visit(name: str, item: Any) -> None:  # `visititems` follows no link
        kind = item.attrs.get("MATLAB_class", b"").decode()
        if name.startswith("#") or not hasattr(item, "shape") or item.external or item.is_virtual:
            return
        if kind.startswith((*_NUMERIC, "char")) and "MATLAB_empty" not in item.attrs:
            check_size(path, numbers=item.size)
            *structs, field = name.split("/")
            home = variables
            for struct in structs:
                home = home.setdefault(struct, {})
            values = item[()].T
            home[field] = "".join(map(chr, values.ravel())) if kind == "char" else np.squeeze(values)

    root.visititems(visit)
    return variables


def _is_structs(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, Mapping) for each in value)


def _vary_in_size(structs: list[Mapping[str, Any]]) -> bool:
    """Whether the structs are episodes of vectors by step. A step has a single reward or time."""
    sizes = {name: {np.size(leaves(each)[name]) for each in structs} for name in leaves(structs[0])}
    series = (max(sizes[name]) > 1 for name in sizes if name.lower().startswith(("reward", "time")))
    return any(len(each) > 1 for each in sizes.values()) or any(series)


def _arrays(variables: Mapping[str, Any]) -> Arrays:
    """A row for each step, even if a matrix has a column for each."""
    found = {name: np.asarray(each) for name, each in leaves(variables).items() if not isinstance(each, list)}
    steps = max((len(each) for each in found.values() if each.ndim == 1), default=-2)
    for name, each in found.items():
        if each.ndim == 2 and abs(each.shape[1] - steps) <= 1 < abs(each.shape[0] - steps):
            found[name] = each.T
    return found
