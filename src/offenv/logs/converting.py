"""The options of `read_logs` that convert logs to the simulator's order, units, frame and timing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Episode, Logs
from offenv.core.errors import InputError
from offenv.logs.body_frame import FrameChange
from offenv.logs.column_conversion import ColumnConversion
from offenv.logs.memory import describe
from offenv.logs.names import listed, plain

Column = int | str  # a position, counted from 0, or a name
Order = Sequence[Column] | Mapping[Any, Column] | Array
Numbers = float | Sequence[float] | Mapping[Any, float] | Array
Names = Sequence[str] | None


@dataclass(frozen=True, eq=False)
class ColumnOptions:
    """What was asked for the observations, or for the actions."""

    role: str  # "observation" or "action"
    order: Order | None = None
    scale: Numbers | None = None
    offset: Numbers | None = None

    def convert(self, values: list[Array], names: Names, logs: Logs) -> tuple[list[Array], Names]:
        """Convert each episode's values, and return the names that still hold."""
        if self.order is None and self.scale is None and self.offset is None:
            return values, names
        width = _common_width(values, self.role, logs)
        order = self._order(_Columns(width, names))
        ordered = _Columns(width, names and [names[source] for source in order])
        scale = ordered.numbers(f"{self.role}_scale", self.scale, 1.0)
        if 0 in scale:
            raise InputError(
                f"{self.role}_scale is 0 for column {scale.index(0)}. Give a factor other than 0."
            )
        conversion = ColumnConversion.of(
            order, scale, ordered.numbers(f"{self.role}_offset", self.offset, 0.0)
        )
        # Columns may need moving because their names are wrong, so the simulator's names take over.
        return [*map(conversion, values)], names if order == sorted(order) else None

    def _order(self, columns: "_Columns") -> list[int]:
        option, order = f"{self.role}_order", list(range(columns.width))
        for column, source in columns.by_position(option, {} if self.order is None else self.order).items():
            order[column] = columns.position(option, source)
        if left_out := sorted(set(range(columns.width)) - set(order)):
            raise InputError(
                f"{option} leaves out column {left_out[0]}, and has another twice. Use each once."
            )
        return order


@dataclass(frozen=True, eq=False)
class Converting:
    """The conversions, which apply in the order of these fields."""

    observation: ColumnOptions
    action: ColumnOptions
    orientation: Sequence[Column] | None = None
    to_world_frame: Sequence[Column] | None = None
    to_body_frame: Sequence[Column] | None = None
    action_shift: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.action_shift, Integral):
            raise InputError(
                f"action_shift is {self.action_shift!r}. Give a whole number of rows, such as 1."
            )
        if (self.orientation is None) != (self.to_world_frame is None and self.to_body_frame is None):
            raise InputError(
                "orientation= goes with to_world_frame= or to_body_frame=. Give the columns of the body's "
                "orientation, and those of the vectors to turn."
            )

    def __call__(self, logs: Logs) -> Logs:
        if not logs:
            return logs
        observations, names = self.observation.convert(
            [each.observations for each in logs], logs.observation_names, logs
        )
        actions, action_names = self.action.convert([each.actions for each in logs], logs.action_names, logs)
        if self.orientation is not None:
            change = self._frame_change(_Columns(_common_width(observations, "observation", logs), names))
            observations = [*map(change, observations)]
        episodes = [
            replace(episode, observations=seen, actions=taken)
            for episode, seen, taken in zip(logs, observations, actions, strict=True)
        ]
        if rows := int(self.action_shift):
            episodes = [_shifted(episode, rows) for episode in episodes if len(episode) > abs(rows)]
            if not episodes:
                raise InputError(f"action_shift={rows} leaves no step in any episode. Give fewer rows.")
        return Logs(episodes, names, action_names)

    def _frame_change(self, columns: "_Columns") -> FrameChange:
        options = ("orientation", "to_world_frame", "to_body_frame")
        change = FrameChange(*(columns.positions(option, getattr(self, option)) for option in options))
        if not 1 <= len(change.orientation) <= 4:
            raise InputError(
                f"orientation has {len(change.orientation)} columns. Give an angle, its cosine and sine, "
                "roll, pitch and yaw, or a quaternion's w, x, y and z."
            )
        for option, vectors in zip(options[1:], (change.to_world, change.to_body), strict=True):
            if len(vectors) % change.dimensions:
                raise InputError(
                    f"{option} has {len(vectors)} columns, but this orientation turns vectors of "
                    f"{change.dimensions}. List the columns of whole vectors."
                )
        used = change.orientation + change.to_world + change.to_body
        if twice := [column for column in used if used.count(column) > 1]:
            raise InputError(f"Column {twice[0]} is there twice in {', '.join(options)}. List it once.")
        return change


@dataclass(frozen=True)
class _Columns:
    """Reads an option's references to columns."""

    width: int
    names: Names

    def position(self, option: str, column: object) -> int:
        if isinstance(column, str):
            names = [plain(name) for name in self.names or ()]
            if plain(column) in names:
                return names.index(plain(column))
            column = int(column) if column.isdecimal() else column  # a key in TOML or JSON is text
        if isinstance(column, Integral) and not isinstance(column, bool) and int(column) in range(self.width):
            return int(column)
        named = f", or one of {listed(self.names)}" if self.names else ""
        raise InputError(
            f"{option} has {column!r}, which is no column. Give a position from 0 to {self.width - 1}{named}."
        )

    def positions(self, option: str, columns: Any) -> tuple[int, ...]:
        listing = columns if _is_list(columns) else [] if columns is None else [columns]
        return tuple(self.position(option, column) for column in listing)

    def by_position(self, option: str, given: Any) -> dict[int, Any]:
        if isinstance(given, Mapping):
            return {self.position(option, column): value for column, value in given.items()}
        if not _is_list(given) or len(given) != self.width:
            raise InputError(
                f"{option} is {given!r}. Give a list with an entry for each of the {self.width} columns, "
                "or a mapping for some of them."
            )
        return dict(enumerate(given))

    def numbers(self, option: str, given: Numbers | None, default: float) -> list[float]:
        numbers = [default] * self.width
        each = [given] * self.width if isinstance(given, Real) else {} if given is None else given
        for column, value in self.by_position(option, each).items():
            if isinstance(value, bool) or not (isinstance(value, Real) and math.isfinite(value)):
                raise InputError(f"{option} has {value!r} for column {column}. Give a finite number.")
            numbers[column] = float(value)
        return numbers


def _is_list(value: object) -> bool:
    return value.ndim == 1 if isinstance(value, np.ndarray) else isinstance(value, list | tuple | range)


def _common_width(values: list[Array], role: str, logs: Logs) -> int:
    widths = [each[0].size for each in values]
    for index, width in enumerate(widths):
        if width != widths[0]:
            raise InputError(
                f"Logs, {describe(index, logs[index].source)}: the {role}s have width {width}, but the first "
                f"episode's have width {widths[0]}. Log the same columns in every episode."
            )
    return widths[0]


def _shifted(episode: Episode, rows: int) -> Episode:
    """Give each step the action of so many rows later, and drop the steps that have none."""
    first, last = max(-rows, 0), len(episode) - max(rows, 0)
    return replace(
        episode,
        observations=episode.observations[first : last + 1],
        actions=episode.actions[first + rows : last + rows],
        rewards=None if episode.rewards is None else episode.rewards[first:last],
        terminations=episode.terminations[abs(rows) :],  # a fall must not be dropped with the last step
        times=None if episode.times is None else episode.times[first : last + 1],
        final_observation_known=episode.final_observation_known or rows > 0,
    )
