"""The options that say how logs are read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from offenv.core.errors import InputError
from offenv.core.references import load_object

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
_Columns = Annotated[
    list[str] | None, typer.Option(help="Columns of the logs, by name or glob. Repeat it or use commas.")
]
_Column = Annotated[str | None, typer.Option(help="A column of the logs.")]
_Order = Annotated[
    str | None,
    typer.Option(metavar="1,0,2|0:1,1:0", help="The logged column that holds each of the simulator's."),
]
_Scale = Annotated[
    str | None, typer.Option(metavar="X|X,Y,Z|2:X", help="Multiply all the columns, each, or some by this.")
]
_Offset = Annotated[str | None, typer.Option(metavar="X|X,Y,Z|2:X", help="And then add this.")]
# Their flags hold a value, a list or a mapping as text. In a study file they may be TOML's own.
CONVERSIONS = (
    *(f"{role}_{part}" for role in ("observation", "action") for part in ("order", "scale", "offset")),
    *("orientation", "to_world_frame", "to_body_frame"),
)


@dataclass(frozen=True)
class LogOptions:
    study: Annotated[
        Path | None, typer.Option(metavar="study.toml", help="A file of these options. Flags override it.")
    ] = None
    observation: _Columns = None
    action: _Columns = None
    next_observation: _Columns = None
    reward: Annotated[
        str | None, typer.Option(help="A column of the logs, or a function as file.py:name.")
    ] = None
    success: Annotated[str | None, typer.Option(help="A column of flags, in place of rewards.")] = None
    episode: _Column = None
    terminated: _Column = None
    truncated: _Column = None
    time: _Column = None
    policy_column: _Column = None
    ended_early: Annotated[
        str, typer.Option(help="truncated or terminated: an episode that stops short, unmarked.")
    ] = "truncated"
    episode_length: Annotated[int | None, typer.Option(help="In steps, where nothing marks the ends.")] = None
    period: Annotated[
        float | None, typer.Option(help="Align streams to a control step of so many seconds.")
    ] = None
    time_unit: Annotated[str | None, typer.Option(help="Of the time column: s, ms, us or ns.")] = None
    policy_from: Annotated[
        str | None, typer.Option(help="Name each episode's controller after its file, folder or parent.")
    ] = None
    include: Annotated[
        list[str] | None, typer.Option(help="Read only these files or subfolders, by name or glob.")
    ] = None
    exclude: Annotated[list[str] | None, typer.Option(help="Leave out these files or subfolders.")] = None
    observation_order: _Order = None
    observation_scale: _Scale = None
    observation_offset: _Offset = None
    action_order: _Order = None
    action_scale: _Scale = None
    action_offset: _Offset = None
    orientation: Annotated[
        str | None, typer.Option(help="Columns of an angle, its cos,sin, roll,pitch,yaw, or w,x,y,z.")
    ] = None
    to_world_frame: Annotated[
        str | None, typer.Option(help="Columns of vectors to turn by it, out of the body's frame.")
    ] = None
    to_body_frame: Annotated[
        str | None, typer.Option(help="Columns of vectors to turn by it, into the body's frame.")
    ] = None
    action_shift: Annotated[
        int | None, typer.Option(help="Give each step the action of so many rows later.")
    ] = None
    as_json: Json = False
    from_study: dict[str, Any] = field(default_factory=dict)  # what it holds that no flag overrides

    def for_read_logs(self) -> dict[str, Any]:
        options = {}
        for key in READING:
            value = getattr(self, key)
            options[key] = split(value) if isinstance(value, list) and key not in self.from_study else value
        options |= {key: _parsed(key, options[key]) for key in CONVERSIONS if isinstance(options[key], str)}
        options["policy"] = options.pop("policy_column")
        if isinstance(self.reward, str) and ".py:" in self.reward:
            options["reward"] = load_object(self.reward)
        # An empty name sets a default column aside, as [] does in Python.
        return {key: [] if value == "" else value for key, value in options.items() if value is not None}


# The flags that are options of `read_logs`, and their types. They are the study file's [logs] keys too.
READING = {
    key: hint
    for key, hint in get_type_hints(LogOptions).items()
    if key not in ("study", "as_json", "from_study")
}


def split(values: list[str] | None) -> list[str] | None:
    return values and [item.strip() for value in values for item in value.split(",") if item.strip()]


def _parsed(key: str, text: str) -> Any:
    """Read `2`, `1,0,2` or `0:1,1:0`. Columns stay text, since a name may look like a number."""

    def value(item: str) -> str | float:
        try:
            return float(item) if key.endswith(("_scale", "_offset")) else item.strip()
        except ValueError:
            raise InputError(
                f"--{key.replace('_', '-')} has {item!r}, which is no number. Give one number, one for each "
                "column with commas between, or some as COLUMN:NUMBER."
            ) from None

    items = [item.rpartition(":") for item in split([text]) or []]
    if items and all(colon for _, colon, _ in items):
        return {column.strip(): value(item) for column, _, item in items}
    values = [value("".join(item)) for item in items]
    return values[0] if len(values) == 1 and isinstance(values[0], float) else values or None
