"""Calls the function that makes a simulator."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium

from offenv.core.errors import InputError, users_code

_shown: set[str] = set()


def call_factory(factory: Callable[..., Any], /, **keywords: float) -> Any:
    arguments = ", ".join(f"{name}={value:g}" for name, value in keywords.items()) or "no arguments"
    with (
        users_code("The function that makes the simulator", f"It is called with {arguments}."),
        _mujoco_messages_as_warnings(),
    ):
        try:
            return factory(**keywords)
        except Exception as error:
            if not _lacks_mujoco(error):
                raise
            raise InputError(
                "This simulator needs MuJoCo, which is not installed. Add offenv's mujoco extra: in your "
                'clone of offenv, run pip install ".[mujoco]"'
            ) from error


def make_by_id(name: str, /, **options: Any) -> gymnasium.Env:
    with users_code(
        f"gymnasium.make({name!r}{''.join(f', {key}=...' for key in options)})",
        "Check that this call works by itself.",
    ):
        try:
            return gymnasium.make(name, disable_env_checker=True, **options)
        except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
            raise InputError(
                f"The simulator {name!r} is not a Gymnasium id: {error} For an id that another package "
                "registers, import that package first or write 'package:Id-v0'."
            ) from error


def _lacks_mujoco(error: BaseException | None) -> bool:
    if error is None:
        return False
    return (isinstance(error, ImportError) and error.name == "mujoco") or _lacks_mujoco(error.__cause__)


@contextmanager
def _mujoco_messages_as_warnings() -> Iterator[None]:
    """MuJoCo would print its remarks on a model for each of hundreds of copies; show each once."""
    mujoco: Any = sys.modules.get("mujoco")
    if mujoco is None or mujoco.get_mju_user_warning() is not None:
        yield
        return
    messages: list[str] = []
    mujoco.set_mju_user_warning(messages.append)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(None)
    for message in set(messages) - _shown:
        _shown.add(message)
        warnings.warn(f"MuJoCo: {message}", stacklevel=1)
