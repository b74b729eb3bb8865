"""From `file.py:name` or `module:name` to the object that it names."""

import sys
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from offenv.core.errors import InputError, users_code


def load_object(reference: str) -> Any:
    place, _, name = reference.rpartition(":")
    if not place or not name.isidentifier():
        raise InputError(f"{reference} does not name a Python object. Write it as file.py:name.")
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
