"""The one table of method names, and of the options that each takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from typing import Any

from offenv.core.errors import InputError
from offenv.core.options import ABOUT
from offenv.core.protocols import BatchedSimulator
from offenv.estimators.problem import Method


@dataclass(frozen=True)
class _Entry:
    module: str  # imported on use, so that bad input is reported before JAX has loaded
    arguments: tuple[object, ...] = ()  # for its `prepare`, before the problem
    learns_beta: bool = False
    reads_out: bool = False
    needs_discount: bool = False


_DICE = ("dualdice", "gendice", "gradientdice")
_CLOSED = ("beta-linear", "beta-kernel", "beta-q-linear", "beta-q-kernel")
_METHODS = {
    "grounded": _Entry("grounded", learns_beta=True),
    "beta-dice": _Entry("beta_dice.estimator", learns_beta=True),
    **{f"beta-{name}": _Entry("flow.dice", (name, True), True, True, True) for name in _DICE},
    "beta-q": _Entry("flow.dice", ("q", True), True, True),
    **{name: _Entry("flow.closed", ("kernel" in name, "-q-" in name), True, True) for name in _CLOSED},
    "simulator": _Entry("simulator"),
    **{name: _Entry("flow.dice", (name, False), needs_discount=True) for name in _DICE},
    "dr-dice": _Entry("flow.doubly_robust", needs_discount=True),
    "residual": _Entry("residual"),
    "fqe": _Entry("flow.fqe"),
}
NAMES = ("auto", *_METHODS)


def check_method(options: Mapping[str, Any]) -> None:
    """Refuse a method that does not exist, or that cannot take the other options."""
    name = options["method"]
    if name not in NAMES:
        close = get_close_matches(name.lower(), NAMES, 1, 0.8)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"There is no method {name!r}.{hint} Choose one of {', '.join(NAMES)}.")
    entry = _METHODS.get(name, _METHODS["grounded"])
    if entry.needs_discount and options["gamma"] == 1:
        raise InputError(
            f"The method {name!r} needs gamma below 1. Give a discount, or use 'auto', 'beta-dice' or 'fqe', "
            "which take gamma 1 with a horizon."
        )
    if options["parameters"] and name not in ("auto", "grounded"):
        raise InputError(
            f"The method {name!r} fits no parameters. Leave `parameters` out, or use 'grounded'."
        )
    for option, member in (("beta", "learns_beta"), ("readout", "reads_out")):
        if options[option] != ABOUT[option]["default"] and not getattr(entry, member):
            takers = ", ".join(other for other, each in _METHODS.items() if getattr(each, member))
            raise InputError(f"The method {name!r} takes no {option}. Leave it out, or use one of {takers}.")


def resolve(name: str, sim: BatchedSimulator) -> tuple[str, Method]:
    """Return the name of the method that will run, with `auto` decided, and its `prepare`."""
    if name == "auto":
        name = "grounded" if sim.can_sync else "beta-dice"
    entry = _METHODS[name]
    return name, partial(import_module(f"offenv.estimators.{entry.module}").prepare, *entry.arguments)
