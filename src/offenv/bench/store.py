"""Measures the cells that are not yet on disk, and saves each as it finishes, so a long run can resume."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, astuple, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, Protocol, TypeVar

from offenv.bench.cells import FORMAT_VERSION, Cell, Measured
from offenv.core.cores import serial_algebra
from offenv.core.errors import InputError
from offenv.core.results import Estimate
from offenv.parallel.dask_workers import workers_of
from offenv.parallel.fingerprint import fingerprint
from offenv.storage.atomic import replacing

T = TypeVar("T")
Key = tuple[Any, ...]


class Benchmark(Protocol):
    """Each worker has a copy. It may keep what cells share, as long as no result depends on that."""

    def truth_key(self, cell: Cell) -> Key: ...

    def truth(self, cell: Cell) -> tuple[float, float]:
        """With its standard error."""
        ...

    def estimates(self, cells: Sequence[Cell]) -> list[Estimate]: ...


class Store:
    """A folder with a JSON file for each finished cell, and for each truth. Workers never touch it."""

    def __init__(self, folder: Path | None, client: Any = None) -> None:
        """With no folder named, it is one that only this very code reads, so no stale cell is reused."""
        self.folder, self._workers = folder or Path("offenv-results") / fingerprint(), workers_of(client)
        make_folder(self.folder)

    def measure(self, benchmark: Benchmark, groups: Iterable[Sequence[Cell]], label: str) -> list[Measured]:
        """A group's cells are estimated together."""
        groups = list(groups)
        waiting = [group for group in groups if None in [self.saved(cell) for cell in group]]
        if waiting:
            shared = self._workers.share(benchmark)
            truths = self._truths({benchmark.truth_key(c): c for group in waiting for c in group}, shared)
            for number, estimates in self._workers.map(
                [(_estimates, shared, each) for each in waiting], label
            ):
                for cell, estimate in zip(waiting[number], estimates, strict=True):
                    found = {"estimate": estimate.to_dict(), **truths[benchmark.truth_key(cell)]}
                    self._write(astuple(cell), asdict(cell) | found)
        return [measured for group in groups for cell in group if (measured := self.saved(cell))]

    def records(self, kind: str, measure: Callable[..., Any], keys: Sequence[Key], label: str) -> list[Any]:
        """Return `measure(*key)` for each key, for a benchmark whose result is plain JSON and no estimate."""

        def saved(key: Key) -> Any:
            return self._read((kind, *key), itemgetter("record"))

        waiting = [key for key in keys if saved(key) is None]
        for number, record in self._workers.map([(measure, *key) for key in waiting], label):
            self._write((kind, *waiting[number]), {"record": record})
        return [saved(key) for key in keys]

    def saved(self, cell: Cell) -> Measured | None:
        return self._read(
            astuple(cell),
            lambda saved: Measured(cell, Estimate.from_dict(saved["estimate"]), **_truth_in(saved)),
        )

    def _truths(self, cells: dict[Key, Cell], shared: Any) -> dict[Key, Any]:
        unknown = [key for key in cells if self._read(("truth", *key), _truth_in) is None]
        calls = [(_truth, shared, cells[key]) for key in unknown]
        for number, (truth, error) in self._workers.map(calls, "Finding the truth"):
            self._write(("truth", *unknown[number]), {"truth": truth, "truth_error": error})
        return {key: self._read(("truth", *key), _truth_in) for key in cells}

    def _path(self, key: Key) -> Path:
        return self.folder / ("_".join(str(part) for part in key if part is not None) + ".json")

    def _write(self, key: Key, record: dict[str, Any]) -> None:
        with replacing(self._path(key)) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, **record}).encode())

    def _read(self, key: Key, parse: Callable[[Any], T]) -> T | None:
        if not (path := self._path(key)).exists():
            return None
        try:
            saved = json.loads(path.read_bytes())
            if saved["format_version"] <= FORMAT_VERSION:
                return parse(saved)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is not a saved benchmark cell. Delete it to measure it again."
            ) from error
        raise InputError(
            f"{path} was saved by a newer offenv. Upgrade, or use another folder for the results."
        )


def _truth_in(saved: Any) -> dict[str, float]:
    return {key: saved[key] for key in ("truth", "truth_error")}


def _truth(benchmark: Benchmark, cell: Cell) -> tuple[float, float]:
    with serial_algebra():
        return benchmark.truth(cell)


def _estimates(benchmark: Benchmark, cells: Sequence[Cell]) -> list[Estimate]:
    with serial_algebra():
        return [replace(estimate, evidence=None) for estimate in benchmark.estimates(cells)]


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
