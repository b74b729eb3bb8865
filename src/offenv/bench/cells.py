"""One estimate on one data set, kept on disk so that a long run can resume."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from offenv.core.errors import InputError
from offenv.core.results import Estimate
from offenv.estimators.names import BETAS, READOUTS, check_method
from offenv.storage.atomic import replacing

FORMAT_VERSION = 1
# The tests, and the work on the defaults, use seeds below this one.
_FIRST_SEED = 1000
T = TypeVar("T")


@dataclass(frozen=True)
class Cell:
    system: str
    method: str  # with any options after plus signs
    episodes: int
    repeat: int
    gap: float | None = None  # these three are for the paper's tasks
    delta: float | None = None
    target: str | None = None

    @property
    def seed(self) -> int:
        return _FIRST_SEED + self.repeat


@dataclass(frozen=True)
class Measured:
    cell: Cell
    estimate: Estimate
    truth: float
    truth_error: float

    @property
    def error(self) -> float:
        return self.estimate.value - self.truth

    @property
    def half_width(self) -> float:
        return (self.estimate.interval[1] - self.estimate.interval[0]) / 2

    @property
    def covered(self) -> bool:
        return self.estimate.interval[0] <= self.truth <= self.estimate.interval[1]

    @property
    def to_steps(self) -> float:
        """Makes a return one per step: the paper's J = (1 - gamma) value, or value / horizon at gamma 1."""
        return 1 - self.estimate.gamma or 1 / (self.estimate.horizon or 1)


def options_of(method: str, gamma: float) -> dict[str, Any]:
    """`evaluate`'s options for a name such as "beta-gradientdice+tanh+simulator"."""
    name, *extras = method.split("+")
    options = {"beta": BETAS[0], "readout": READOUTS[0]}
    options |= {"readout" if extra in READOUTS else "beta": extra for extra in extras}
    check_method(name, gamma, **options)
    return {"method": name, **options}


class Store:
    """A folder with a JSON file for each finished cell, and for each truth."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder named, it is one that only this very code reads, so no stale cell is reused."""
        self.folder = folder or Path("offenv-results") / _fingerprint()
        make_folder(self.folder)

    def cell(self, cell: Cell, measure: Callable[[], Measured]) -> Measured:
        def record() -> dict[str, Any]:
            measured = measure()
            truth = {"truth": measured.truth, "truth_error": measured.truth_error}
            return {**asdict(cell), "estimate": replace(measured.estimate, evidence=None).to_dict(), **truth}

        def parse(saved: Any) -> Measured:
            return Measured(cell, Estimate.from_dict(saved["estimate"]), saved["truth"], saved["truth_error"])

        return self._kept(astuple(cell), record, parse)

    def truth(self, key: tuple[Any, ...], measure: Callable[[], tuple[float, float]]) -> tuple[float, float]:
        return self._kept(
            ("truth", *key),
            lambda: dict(zip(("truth", "truth_error"), measure(), strict=True)),
            lambda saved: (saved["truth"], saved["truth_error"]),
        )

    def _kept(self, key: tuple[Any, ...], make: Callable[[], dict[str, Any]], parse: Callable[[Any], T]) -> T:
        path = self.folder / ("_".join(str(part) for part in key if part is not None) + ".json")
        if not path.exists():
            text = json.dumps({"format_version": FORMAT_VERSION, **make()})
            with replacing(path) as file:
                file.write(text.encode())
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


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error


def _fingerprint() -> str:
    sources = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".json"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]
