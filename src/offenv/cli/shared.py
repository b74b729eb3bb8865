"""How a command takes options that it shares with others, from its flags and from a study file."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import typer

from offenv.cli.log_options import LogOptions
from offenv.cli.study_file import read_study
from offenv.cli.terminal import working


def takes(shared: type[LogOptions]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Shows Typer the fields of a command's first argument, and fills in what the study file gives."""
    declared = [each for each in inspect.signature(shared).parameters.values() if each.name != "from_study"]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command, assigned=("__name__", "__doc__"))
        def flattened(context: typer.Context, **given: Any) -> None:
            with working():
                study = read_study(given["study"]) if given["study"] else {}
            sources = {key: context.get_parameter_source(key) for key in study.keys() & given.keys()}
            study = {
                key: v
                for key, v in study.items()
                if getattr(sources.get(key), "name", "DEFAULT") == "DEFAULT"
            }
            given |= {key: value for key, value in study.items() if key in given} | {"from_study": study}
            command(shared(**{each.name: given.pop(each.name) for each in fields(shared)}), **given)

        _, *own = inspect.signature(command).parameters.values()
        context = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        parameters = [context, *own, *sorted(declared, key=lambda each: hasattr(LogOptions, each.name))]
        vars(flattened)["__signature__"] = inspect.Signature(parameters)
        flattened.__annotations__ = {each.name: each.annotation for each in parameters}
        return flattened

    return decorate
