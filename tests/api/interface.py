"""Lists offenv's public interface, one fact a line.

At a release, run `python tests/api/interface.py > tests/data/interface-COMMIT.txt`. Later code must keep every
line of every such file.
"""

import dataclasses
import inspect

from typer.main import get_command

import offenv
from offenv.cli import study_file
from offenv.cli.main import app
from offenv.estimators.names import NAMES


def arguments(label, function):
    """Give each argument with its position, if it may be passed by position, and its default."""
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self":
            place = f" at {position}" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
            yield f"{label}({each.name}){place}"
            if isinstance(each.default, str | int | float | tuple | None):
                yield f"{label}({each.name}={each.default!r})"


def python_names():
    for name in offenv.__all__:
        yield f"offenv.{name}"
        thing = getattr(offenv, name)
        if inspect.isfunction(thing) or name.endswith("Simulator"):
            # A GroundedSimulator is made by `ground` or `load`, and Simulator is a protocol.
            yield from () if name in ("GroundedSimulator", "Simulator") else arguments(name, thing)
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
        for member in dir(thing) if inspect.isclass(thing) else ():
            if not member.startswith("_"):
                yield f"{name}.{member}"
                if inspect.isfunction(inspect.unwrap(found := getattr(thing, member))) or inspect.ismethod(
                    found
                ):
                    yield from arguments(f"{name}.{member}", found)


def flags():
    for name, command in get_command(app).commands.items():
        yield f"offenv {name}"
        for option in command.params:
            yield from (f"offenv {name} {flag}" for flag in (*option.opts, *option.secondary_opts))


def interface():
    keys = [f"study [{table}] {key}" for table, keys in study_file._KINDS.items() for key in keys]
    return sorted({*python_names(), *flags(), *keys, *(f"method {name}" for name in NAMES)})


if __name__ == "__main__":
    print("\n".join(interface()))
