"""One estimate on one data set, kept on disk if asked so that a long run can resume."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from offenv.api import evaluate
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.gaps import GAP_TASKS, NO_GAP_TASKS
from offenv.core.errors import InputError
from offenv.core.results import Estimate
from offenv.storage.atomic import replacing

TASKS = GAP_TASKS | NO_GAP_TASKS | EXACT_TASKS
FORMAT_VERSION = 1
# The tests, and the work on the defaults, use seeds below this one.
_FIRST_SEED = 1000


@dataclass(frozen=True)
class Cell:
    system: str
    method: str
    episodes: int
    repeat: int


@dataclass(frozen=True)
class Measured:
    cell: Cell
    estimate: Estimate
    truth: float
    truth_error: float

    @property
    def error(self) -> float:
        return self.estimate.value - self.truth


def measure(cell: Cell, folder: Path | None) -> Measured:
    path = folder and folder / f"{cell.system}_{cell.method}_{cell.episodes}_{cell.repeat}.json"
    if path and path.exists():
        return _read(path, cell)
    task, seed = TASKS[cell.system](), _FIRST_SEED + cell.repeat
    logs = task.logs(cell.episodes, seed)
    estimate = evaluate(
        task.policy,
        task.simulator,
        logs,
        gamma=task.gamma,
        horizon=task.horizon,
        method=cell.method,
        seed=seed,
    )
    truth, truth_error = _truth(cell.system)
    if path:
        record = {"format_version": FORMAT_VERSION, **asdict(cell), "estimate": estimate.to_dict()}
        with replacing(path) as file:
            file.write(json.dumps(record | {"truth": truth, "truth_error": truth_error}).encode())
    return Measured(cell, estimate, truth, truth_error)


@cache
def _truth(system: str) -> tuple[float, float]:
    task = TASKS[system]()
    return task.truth(20_000 if isinstance(task.simulator, str) else 100_000)


def _read(path: Path, cell: Cell) -> Measured:
    try:
        record = json.loads(path.read_bytes())
        if record["format_version"] <= FORMAT_VERSION:
            return Measured(
                cell, Estimate.from_dict(record["estimate"]), record["truth"], record["truth_error"]
            )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a saved benchmark cell. Delete it to measure it again.") from error
    raise InputError(f"{path} was saved by a newer offenv. Upgrade, or use another folder for the results.")
