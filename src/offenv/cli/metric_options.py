"""Metrics, and the conditions to break them down by, as flags and as a study file spell them."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from offenv.cli.loading import named
from offenv.cli.log_options import split
from offenv.core.errors import InputError
from offenv.core.metrics import REDUCTIONS, Metric
from offenv.core.references import load_object

MetricsFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--metrics",
        "--metric",
        metavar="[NAME=][REDUCE:]file.py:name",
        help=f"Also estimate this. REDUCE is {', '.join(REDUCTIONS)}. Repeat it.  [default REDUCE: sum]",
    ),
]
ByFlag = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN|NAME=file.py:name",
        help="Break the results down by this, as episodes start. Repeat it.  [default: what matters most]",
    ),
]


def metrics_from(given: list[str] | dict[str, dict[str, Any]] | None) -> dict[str, Metric] | None:
    """Load the metrics of the flags, or of a study's tables."""
    if not given:
        return None
    if isinstance(given, list):
        given = {name: {"source": each} for name, each in named(given, "--metric", "metrics").items()}
    return {name: _metric(name, **table) for name, table in given.items()}


def by_from(given: list[str] | dict[str, str] | None) -> list[str] | dict[str, Any] | None:
    """Return column names, or load functions. `none` asks for no breakdown."""
    if given is None or given in (["none"], []):
        return None if given is None else []
    if isinstance(given, list):
        functions = [each for each in given if ".py:" in each]
        if not functions:
            return split(given)
        if len(functions) < len(given):
            raise InputError("--by has both columns and functions. Give one kind or the other.")
        given = named(given, "--by", "conditions")
    return {name: load_object(str(each)) for name, each in given.items()}


def split_reduction(source: str) -> tuple[dict[str, str], str]:
    """Take a leading `max:` or the like off a reference."""
    reduce, _, rest = source.partition(":")
    reduce = reduce.strip().lower()
    return ({"reduce": reduce}, rest.strip()) if reduce in REDUCTIONS and ":" in rest else ({}, source)


def _metric(name: str, source: str, **fields: Any) -> Metric:
    prefix, source = split_reduction(source)
    try:
        loaded = load_object(source)
        return replace(loaded if isinstance(loaded, Metric) else Metric(loaded), **prefix | fields)
    except InputError as error:
        raise InputError(f"The metric {name!r}: {error}") from error
