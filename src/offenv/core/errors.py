"""What offenv raises and warns."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """The simulator, policy, logs or options cannot be used. The message says where, and what to change."""


class InputWarning(UserWarning):
    """The input can be used, but probably does not mean what its author thinks."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=3)


@contextmanager
def users_code(what: str, advice: str) -> Iterator[None]:
    """Report a failure inside the user's own code as bad input, keeping the original as its cause."""
    try:
        yield
    except InputError:
        raise
    except SystemExit as error:
        raise InputError(
            f"{what} called sys.exit({error.code!r}). It must return. Put any script's own work under "
            'if __name__ == "__main__".'
        ) from error
    except Exception as error:
        raise InputError(f"{what} raised {type(error).__name__}: {error}. {advice}") from error


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {error.name or module}, which is not installed. Add offenv's {extra} extra: in "
            f'your clone of offenv, run pip install ".[{extra}]"'
        ) from error


def one_line(error: BaseException) -> str:
    """What another library said, fit to go inside a sentence."""
    said = str(error).strip().partition("\n")[0] or type(error).__name__
    return "".join(filter(str.isprintable, said))[:200]
