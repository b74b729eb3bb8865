"""The options that `evaluate`, `compare` and `backtest` share, declared once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

import offenv
from offenv.cli.loading import load_simulator
from offenv.estimators.names import NAMES

Seed = Annotated[int, typer.Option(help="One seed gives one result.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Report = Annotated[Path | None, typer.Option(metavar="out.html", help="Also write a report to this file.")]
_Columns = Annotated[
    list[str] | None, typer.Option(help="Columns of the logs, by name or glob. Repeat it or use commas.")
]
_Column = Annotated[str | None, typer.Option(help="A column of the logs.")]


@dataclass(frozen=True)
class Request:
    sim: Annotated[
        str, typer.Option(metavar="ID|file.py:name", help="A Gymnasium id, or your own simulator.")
    ]
    logs: Annotated[Path, typer.Option(help="A CSV or Parquet file of the real system, or a folder of them.")]
    gamma: Annotated[float, typer.Option(help="The discount.")] = 1.0
    horizon: Annotated[
        float | None, typer.Option(help="In steps, or inf.  [default: the simulator's step limit]")
    ] = None
    method: Annotated[str, typer.Option(help=f"One of {', '.join(NAMES)}.")] = "auto"
    confidence: Annotated[float, typer.Option(help="Of the interval.")] = 0.9
    seed: Seed = 0
    starts: Annotated[str, typer.Option(help="reset for the simulator's starts, or logs for the logs'.")] = (
        "reset"
    )
    beta: Annotated[str, typer.Option(help="How beta is learnt: logistic, tanh or squared.")] = "logistic"
    readout: Annotated[
        str, typer.Option(help="Whose rewards the paper's variants weigh: logged or simulator.")
    ] = "logged"
    observation: _Columns = None
    action: _Columns = None
    next_observation: _Columns = None
    reward: _Column = None
    episode: _Column = None
    terminated: _Column = None
    time: _Column = None
    policy_column: _Column = None
    ended_early: Annotated[
        str, typer.Option(help="truncated or terminated: an episode that stops short, unmarked.")
    ] = "truncated"
    report: Report = None
    as_json: Json = False

    def arguments(self) -> dict[str, Any]:
        """For the function of the same name as the command."""
        options = ("gamma", "horizon", "method", "confidence", "seed", "starts", "beta", "readout")
        inputs = {"sim": load_simulator(self.sim), "logs": self._read_logs()}
        return inputs | {name: getattr(self, name) for name in options}

    def _read_logs(self) -> Any:
        several = {key: split(getattr(self, key)) for key in ("observation", "action", "next_observation")}
        single = {key: getattr(self, key) for key in ("reward", "episode", "terminated", "time")}
        single["policy"] = self.policy_column
        # An empty name sets a default column aside, as [] does in Python.
        options: dict[str, Any] = several | {key: [] if name == "" else name for key, name in single.items()}
        options["ended_early"] = self.ended_early
        return offenv.read_logs(self.logs, **options)


def takes_request(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of the command's first argument, a `Request`, after its other arguments."""

    @wraps(command, assigned=("__name__", "__doc__"))
    def flattened(**given: Any) -> None:
        command(Request(**{each.name: given.pop(each.name) for each in fields(Request)}), **given)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [*own, *inspect.signature(Request).parameters.values()]
    parameters.sort(key=lambda each: each.default is not each.empty)
    vars(flattened)["__signature__"] = inspect.Signature(parameters)
    flattened.__annotations__ = {each.name: each.annotation for each in parameters}
    return flattened


def split(values: list[str] | None) -> list[str] | None:
    return values and [item.strip() for value in values for item in value.split(",") if item.strip()]
