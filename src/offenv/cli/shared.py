"""How a command takes options that it shares with others, from its flags and from a study file."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin, get_type_hints

import typer

from offenv.cli.log_options import LogOptions
from offenv.cli.metric_options import ByFlag, MetricsFlag, by_from, metrics_from
from offenv.cli.parameter_options import ParametersFlag, from_flags, from_study_file
from offenv.cli.study_file import read_study
from offenv.cli.terminal import working
from offenv.core.options import ABOUT

_SPELT_OTHERWISE = {"parameters": ParametersFlag, "metrics": MetricsFlag, "by": ByFlag}


def takes(
    shared: type[LogOptions], schema: type | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each field of its first argument, and for each option of the schema.

    The study file fills in what no flag gives.
    """
    flags = inspect.signature(shared).parameters.values()
    options = [_flag(name, hint) for name, hint in get_type_hints(schema).items()] if schema else []
    declared = [each for each in flags if each.name not in ("from_study", "options")] + options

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
            if schema is not None:
                given["options"] = {each.name: given.pop(each.name) for each in options}
                with working():
                    read = from_study_file if "parameters" in study else from_flags
                    given["options"]["parameters"] = read(given["options"]["parameters"])
                    for name, load in (("metrics", metrics_from), ("by", by_from)):
                        if name in given["options"]:
                            given["options"][name] = load(given["options"][name])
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


def _flag(name: str, hint: Any) -> inspect.Parameter:
    # The library checks a choice, so that the message is the same from everywhere.
    hint = Path | None if name == "calibration" else str if get_origin(hint) is Literal else hint
    flag = Annotated[hint, typer.Option(help=ABOUT[name]["description"])]
    kind, flag = inspect.Parameter.POSITIONAL_OR_KEYWORD, _SPELT_OTHERWISE.get(name, flag)
    return inspect.Parameter(name, kind, default=ABOUT[name]["default"], annotation=flag)
