"""`offenv tune`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import offenv
from offenv.cli.outputs import check_report
from offenv.cli.request import Inputs, Report, Scheduler, WorkerCount, file_of
from offenv.cli.shared import takes
from offenv.cli.terminal import finish, show, working
from offenv.core.errors import InputError
from offenv.core.options import TuneOptions
from offenv.core.references import load_object
from offenv.parallel.cluster import connected

app = typer.Typer()


@dataclass(frozen=True)
class TuneRequest(Inputs):
    make_policy: Annotated[
        str | None,
        typer.Option(metavar="file.py:name", help="Takes the settings by name, and returns a policy."),
    ] = None
    settings: Annotated[
        list[str] | None,
        typer.Option("--settings", "--setting", metavar="NAME=START,LOW,HIGH", help="To search. Repeat it."),
    ] = None
    name: Annotated[
        str | None,
        typer.Option(help="The name in the logs of the starting policy, if it has episodes there."),
    ] = None
    report: Report = None

    def paths(self) -> list[Path]:
        return [*super().paths(), *([file_of(self.make_policy)] if self.make_policy else [])]


@app.command()
@takes(TuneRequest, TuneOptions)
def tune(request: TuneRequest, workers: WorkerCount = None, scheduler: Scheduler = None) -> None:
    """Search a controller's settings for a higher real return. Status 3: the logs cannot tell."""
    with working():
        check_report(request.report, request.paths())
        if request.make_policy is None or not request.settings:
            raise InputError(
                "Tuning needs --make-policy file.py:name and --setting NAME=START,LOW,HIGH, or a --study "
                "whose [tune] has make_policy and settings."
            )
        settings, make_policy = _settings(request.settings), load_object(request.make_policy)
        sim, logs, options = request.simulator(), request.read_logs(), request.options
        with connected(workers, scheduler) as client:
            tuned = offenv.tune(make_policy, settings, sim, logs, name=request.name, client=client, **options)
    show(str(tuned), tuned.to_dict(), request.as_json)
    finish(tuned, request.report, [tuned.gain])


def _settings(given: list[str] | dict[str, Any]) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    settings = {}
    for flag in given:
        name, _, numbers = (part.strip() for part in flag.partition("="))
        if name in settings:
            raise InputError(f"--setting names {name!r} twice. Give it once.")
        try:
            start, low, high = map(float, numbers.strip("()[] ").split(","))
        except ValueError:
            raise InputError(
                f"--setting is {flag!r}. Give NAME=START,LOW,HIGH, such as kp=20,5,80."
            ) from None
        settings[name] = start, low, high
    return settings
