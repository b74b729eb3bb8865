"""Takes the user's simulators and policies to another process. Only code goes this way, never a log file."""

import importlib
import os
import pickle
import sys
import sysconfig
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium

_PROCESS = uuid.uuid4()
_stamps: dict[str, tuple[str, float]] = {}  # of the user's modules, as the last sender had them


@dataclass(frozen=True)
class Crate:
    """It can be unpickled anywhere. Its content only once `open` has made this process like the sender."""

    content: bytes
    sender: uuid.UUID
    folder: str
    import_path: list[str]
    stamps: dict[str, tuple[str, float]]

    @classmethod
    def of(cls, value: Any) -> "Crate":
        """The user's own modules travel as code, so the receiver needs no copy and can use no stale one.

        If one holds something that cannot travel, such as an open model, the receiver imports them instead.
        """
        modules = _own_modules()
        registered = [spec for spec in gymnasium.registry.values() if _travels(spec)]
        try:
            content = _with_code_of(modules, (registered, value))
        except Exception:  # pickling runs the objects' own code, which may raise anything
            content = cloudpickle.dumps((registered, value))
        stamps = {each.__name__: _stamp(each) for each in modules}
        return cls(
            content, _PROCESS, str(Path.cwd()), [str(Path(each).resolve()) for each in sys.path], stamps
        )

    def open(self) -> Any:
        if self.sender != _PROCESS:
            with suppress(OSError):  # another machine need not have it
                os.chdir(self.folder)
            homes = {str(Path(file).parent) for file, _ in self.stamps.values()}
            first = [each for each in self.import_path if each in homes]
            sys.path[:] = dict.fromkeys([*first, *sys.path, *self.import_path])
            for name, stamp in self.stamps.items():
                if _stamps.get(name, stamp) != stamp:
                    sys.modules.pop(name, None)
            _stamps.update(self.stamps)
            importlib.invalidate_caches()
        registered, value = pickle.loads(self.content)
        if self.sender != _PROCESS:
            gymnasium.registry.update({spec.id: spec for spec in registered})
        return value


def _own_modules() -> list[ModuleType]:
    """Those that are neither Python's nor installed."""
    library = sysconfig.get_path("stdlib")
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and vars(module).get("__name__") == name
        and name.partition(".")[0] not in ("offenv", "__main__", "__mp_main__")
        and (file := str(vars(module).get("__file__"))).endswith(".py")
        and not (file.startswith(library) or "site-packages" in file or "dist-packages" in file)
        and Path(file).is_file()
    ]


def _stamp(module: ModuleType) -> tuple[str, float]:
    file = Path(str(module.__file__)).resolve()
    return str(file), file.stat().st_mtime


def _with_code_of(modules: list[ModuleType], value: Any) -> bytes:
    already = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in modules if module.__name__ not in already]
    try:
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(value)
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _travels(spec: Any) -> bool:
    try:
        cloudpickle.dumps(spec)
    except Exception:  # an id that may have nothing to do with this job
        return False
    return True
