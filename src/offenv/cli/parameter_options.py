"""The choice of free parameters, as flags and as a study file spell it."""

from typing import Annotated, Any

import typer

from offenv.cli.log_options import split
from offenv.core.errors import InputError

ParametersFlag = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME[=NOMINAL,LOW,HIGH]",
        help="Fit only these parameters of the simulator, or none. Repeat it.  [default: all it declares]",
    ),
]


def from_flags(flags: list[str] | None) -> dict[str, Any] | None:
    """Each flag is `none`, names with commas between, or one name with its range."""
    if not flags:
        return None
    if flags == ["none"]:
        return {}
    pairs = [pair for flag in flags for pair in _read_flag(flag)]
    names = [name for name, _ in pairs]
    if "none" in names:
        raise InputError("--parameters none frees nothing, so it goes with no other. Give one or the other.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"--parameters names {repeated[0]!r} twice. Give it once.")
    return dict(pairs)


def from_study_file(value: dict[str, Any] | list[str]) -> dict[str, Any] | list[str]:
    """TOML has no None, so `true` keeps a parameter's declared range."""
    if isinstance(value, list):
        return value
    return {name: None if each is True else each for name, each in value.items()}


def _read_flag(flag: str) -> list[tuple[str, tuple[float, float, float] | None]]:
    name, equals, numbers = flag.partition("=")
    if not equals and (names := split([flag])):
        return [(each, None) for each in names]
    try:
        (name,), (nominal, low, high) = split([name]) or [], map(float, numbers.strip("()[] ").split(","))
    except ValueError:
        raise InputError(
            f"--parameters is {flag!r}. Give names, or none, or one NAME=NOMINAL,LOW,HIGH such as g=10,5,20."
        ) from None
    return [(name, (nominal, low, high))]
