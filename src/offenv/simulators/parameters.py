"""Reads the free parameters that a simulator declares, and the user's choice among them."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from offenv.core.errors import InputError
from offenv.core.parameters import Parameter
from offenv.core.words import suggestion
from offenv.simulators.members import member


def read_free_parameters(simulator: Any) -> dict[str, Parameter]:
    declared = member(simulator, "free_parameters")
    if declared is None:
        return {}
    where = "The simulator's `free_parameters`"
    found = {name: as_parameter(name, value, where) for name, value in by_name(declared, where).items()}
    if found and not _takes_parameters(simulator.reset):
        raise InputError(
            "The simulator has `free_parameters`, but its reset cannot be given them. Define it as "
            "reset(n, rng, parameters=None), where parameters is {name: array of n values}."
        )
    return found


def by_name(given: Any, where: str) -> dict[str, Any]:
    if not (isinstance(given, Mapping) and all(isinstance(name, str) and name for name in given)):
        raise InputError(
            f"{where} is {given!r}. Give a mapping from names to (nominal, low, high), such as "
            '{"mass": (1.0, 0.5, 2.0)}.'
        )
    return dict(given)


def as_parameter(name: str, value: Any, where: str) -> Parameter:
    if isinstance(value, Parameter):
        return value
    try:
        nominal, low, high = value
    except (TypeError, ValueError):
        raise InputError(
            f"{where} has {value!r} for {name!r}. Give (nominal, low, high), or an offenv.Parameter."
        ) from None
    try:
        return Parameter(nominal, low, high)
    except InputError as error:
        raise InputError(f"{where} is wrong for {name!r}. {error}") from None


def names_and_groups(declared: Mapping[str, Parameter]) -> list[str]:
    groups = [parameter.group for parameter in declared.values() if parameter.group]
    return list(dict.fromkeys([*groups, *declared]))


def select(declared: Mapping[str, Parameter], chosen: Mapping[str, Any]) -> dict[str, Parameter]:
    """Picks parameters by name or by group. A choice of None keeps the declared range."""
    known = names_and_groups(declared)
    for name in chosen:
        if name not in known:
            advice = (
                suggestion(name, known)
                if known
                else "Give it `free_parameters`, or pass a function that makes it from keyword arguments."
            )
            raise InputError(f"The simulator has no free parameter {name!r}. {advice}")
    selected = {}
    for name, own in declared.items():
        key = name if name in chosen else own.group
        if key is None or key not in chosen:
            continue
        given = own if chosen[key] is None else as_parameter(key, chosen[key], "`parameters`")
        selected[name] = replace(given, unit=given.unit or own.unit, group=given.group or own.group)
    return selected


def _takes_parameters(reset: Any) -> bool:
    try:
        inspect.signature(reset).bind(1, None, parameters=None)
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        pass
    return True
