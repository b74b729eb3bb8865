"""From words on the command line, or in a study file, to simulators and policies."""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import offenv
from offenv.core.errors import InputError
from offenv.core.references import load_object
from offenv.core.words import suggestion

_XML_OBJECTS = (
    "reward",
    "terminated",
    "control",
    "reset",
    "sync",
    "action_space",
)  # only code can give these


def load_simulator(reference: str, options: Mapping[str, Any]) -> Any:
    if reference.lower().endswith(".xml"):
        return _from_xml(reference, options)
    if re.search(r"\.py(:|$)", reference):
        source = load_object(reference)
        if options and not callable(source):
            raise InputError(
                f"{reference} takes no options, since it is no function or class. Leave them out."
            )
        return partial(source, **options) if options else source
    from offenv.simulators.factory import make_by_id

    return partial(make_by_id, reference, **options)


def _from_xml(path: str, options: Mapping[str, Any]) -> Any:
    known = [*inspect.signature(offenv.MujocoSimulator).parameters][1:]
    if unknown := [key for key in options if key not in known]:
        raise InputError(f"A MuJoCo model has no option {unknown[0]!r}. {suggestion(unknown[0], known)}")
    if "reward" not in options:
        raise InputError(f"{path} is a model with no task. Add --sim-option reward=file.py:name.")
    return offenv.MujocoSimulator(path, **{key: _xml_option(key, value) for key, value in options.items()})


def _xml_option(key: str, value: Any) -> Any:
    """Any option may be a reference to an object, and `observe` may be names with commas between."""
    if key in _XML_OBJECTS or (isinstance(value, str) and re.search(r":|\.py$", value)):
        return load_object(str(value))
    if key == "observe" and isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    return value


def keyword_options(pairs: Iterable[str]) -> dict[str, Any]:
    """Each is `key=value`. A value is text unless it is a Python literal, `true` or `false`."""
    options = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (equals and key.isidentifier()):
            raise InputError(f"--sim-option {pair} should be key=value, such as g=9.0.")
        options[key] = _literal(text)
    return options


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text


def named(references: list[str], flag: str, things: str = "policies") -> dict[str, str]:
    """Each is `NAME=reference`, or is known by its object's or file's name if no other shares that."""
    labelled = [re.fullmatch(r"(?:([^=/\\:]+)=)?(.*)", reference, re.DOTALL) for reference in references]
    pairs = [(match[1], match[2]) for match in labelled if match]
    short = [label or PurePath(reference.rpartition(":")[2]).stem for label, reference in pairs]
    names = [
        label or (name if short.count(name) == 1 else reference)
        for (label, reference), name in zip(pairs, short, strict=True)
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two {things} are called {repeated[0]!r}. Name each: {flag} NAME=...")
    return {name: reference for name, (_, reference) in zip(names, pairs, strict=True)}
