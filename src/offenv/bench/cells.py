"""One estimate on one data set."""

from dataclasses import dataclass
from typing import Any

from offenv.core.errors import InputError
from offenv.core.options import check_options
from offenv.core.results import Estimate
from offenv.estimators.names import check_method

FORMAT_VERSION = 1
# The tests, and the work on the defaults, use seeds below this one.
FIRST_SEED = 1000
GUIDED = "beta-dice+grounded"
_EXTRAS: dict[str, dict[str, Any]] = {
    "quick": {"quick": True},
    "16000-rollouts": {"min_rollouts": 16_000},
    "no-parameters": {"parameters": {}},
    "logged": {"readout": "logged"},
    "simulator": {"readout": "simulator"},
}


@dataclass(frozen=True)
class Seeds:
    """Which data sets to draw."""

    count: int | None = None  # None is the benchmark's own number
    first: int = FIRST_SEED

    def repeats(self, usual: int, skipped: int = 0) -> range:
        """Return each data set's `Cell.repeat`."""
        first = self.first - FIRST_SEED + skipped
        return range(first, first + (self.count or usual))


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
        return FIRST_SEED + self.repeat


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


def options_of(method: str, gamma: float, *, may_be_guided: bool = False) -> dict[str, Any]:
    """`evaluate`'s options for a name such as "beta-gradientdice+tanh+simulator".

    A benchmark that `may_be_guided` passes a grounded simulator to `GUIDED` itself.
    """
    if method == GUIDED and not may_be_guided:
        raise InputError(f"Only the paper's tasks run {GUIDED!r}. Choose another method.")
    name, *extras = ["beta-dice"] if method == GUIDED else method.split("+")
    options: dict[str, Any] = {"method": name, "quick": False}
    for extra in extras:
        options |= _EXTRAS.get(extra, {"beta": extra})
    check_method(check_options({"gamma": gamma, **options}))
    return options
