"""From `file.py:name` or `module:name` on the command line to the object it names."""

import inspect
import re
import sys
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from offenv.core.errors import InputError, users_code


def load_simulator(reference: str) -> Any:
    """A Gymnasium id is passed on as it is."""
    return _load(reference, "--sim") if re.search(r"\.py(:|$)", reference) else reference


def load_policy(reference: str) -> Any:
    policy = _load(reference, "--policy")
    if inspect.isclass(policy):
        with users_code(
            f"Making {reference}", "Name a function or an instance, or a class that needs no arguments."
        ):
            return policy()
    return policy


def named_policies(references: list[str]) -> dict[str, Any]:
    """Each is `label=file.py:name`, or just `file.py:name` and known by that name if no other shares it."""
    labelled = [re.fullmatch(r"(?:([^=/\\:]+)=)?(.*)", reference, re.DOTALL) for reference in references]
    pairs = [(match[1], match[2]) for match in labelled if match]
    short = [label or reference.rpartition(":")[2] for label, reference in pairs]
    names = [
        label or (name if short.count(name) == 1 else reference)
        for (label, reference), name in zip(pairs, short, strict=True)
    ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two policies are called {repeated[0]!r}. Name each: --policy NAME=file.py:name.")
    return {name: load_policy(reference) for name, (_, reference) in zip(names, pairs, strict=True)}


def _load(reference: str, flag: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"{flag} {reference} does not name a Python object. Write it as file.py:name.")
    with users_code(f"Importing {place}", "Fix it so that it runs under `python`."):
        module = _import_file(Path(place).resolve()) if place.endswith(".py") else import_module(place)
    if not hasattr(module, name):
        public = [each for each in vars(module) if not each.startswith("_")]
        close = get_close_matches(name, public, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It defines {', '.join(public) or 'nothing'}."
        raise InputError(f"{place} defines no {name!r}. {hint}")
    return getattr(module, name)


@cache
def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    # As under `python file.py`, it may import its neighbours; but it must not stand in for a library.
    sys.path.append(str(path.parent))
    found = find_spec(path.stem) if path.stem.isidentifier() else None
    if found is not None and found.origin == str(path):
        return import_module(path.stem)
    spec = spec_from_file_location(f"_offenv_file_{len(sys.modules)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
