"""The flags of the gate for CI, and how `evaluate` and `compare` apply them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from offenv.cli.request import Request
from offenv.core.comparison import Comparison
from offenv.core.errors import InputError
from offenv.core.gate import GateCheck
from offenv.core.results import Estimate
from offenv.decisions.gate import Gate

Judge = Callable[[Estimate | Comparison], list[GateCheck]]


@dataclass(frozen=True)
class GatedRequest(Request):
    require: Annotated[
        str | None, typer.Option(metavar="supported|weak", help="Exit with 4 if the verdict is worse.")
    ] = None
    minimum: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="METRIC=X", help="Exit with 4 if its lower bound is less. Repeat it."),
    ] = None
    maximum: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="METRIC=X", help="Exit with 4 if its upper bound is more. Repeat it."),
    ] = None
    better_than: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Exit with 4 unless it clearly beats that policy or logged one."),
    ] = None

    def gate(self, policies: Mapping[str, Any], arguments: Mapping[str, Any]) -> Judge:
        """Check the gate against the run's `arguments`, and return what judges the run's result."""
        require = self.require and self.require.strip().lower()
        gate = Gate(require, _limits(self.minimum, "--min"), _limits(self.maximum, "--max"), self.better_than)
        controllers = [episode.policy for episode in arguments["logs"] if episode.policy is not None]
        gate.validate(arguments["metrics"] or (), policies, controllers)
        logged = {}
        if gate.better_than is not None and gate.better_than not in policies:
            from offenv.api import logged_return

            logged[gate.better_than] = logged_return(gate.better_than, policies, **arguments)
        return lambda result: gate.judge(result, logged)


def _limits(given: list[str] | Mapping[str, Any] | None, flag: str) -> dict[str, float]:
    """Read `METRIC=X` flags, or a study's table. A probability may be a percentage."""
    pairs = (
        given.items() if isinstance(given, Mapping) else [each.rpartition("=")[::2] for each in given or ()]
    )
    limits = {}
    for name, limit in pairs:
        name, spelt = name.strip(), str(limit).strip()
        try:
            number = float(spelt.removesuffix("%")) / (100 if spelt.endswith("%") else 1)
        except ValueError:
            number = math.nan
        if not (name and math.isfinite(number)):
            raise InputError(
                f"{flag} has {name or 'no metric'} and the limit {spelt!r}. Give a metric and a number with "
                f"a decimal point, as in {flag} return=120.5 or --max termination=5%."
            )
        if name in limits:
            raise InputError(f"{flag} names {name!r} twice. Give it once.")
        limits[name] = number
    return limits
