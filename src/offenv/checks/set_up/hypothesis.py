"""A hypothesis about how the logs were meant: one map from logged to simulated columns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec, clip_to
from offenv.core.transitions import Transitions
from offenv.logs.body_frame import FrameChange
from offenv.logs.column_conversion import ColumnConversion

Role = Literal["observation", "action"]
ROLES: tuple[Role, ...] = ("observation", "action")

DEGREES = 180 / math.pi
# What each ratio of units adds to a map's complexity. The rarer are turns, rpm, inches and feet.
_RATIOS = {
    DEGREES: 1.0,
    1000.0: 1.1,
    100.0: 1.1,
    10.0: 1.1,
    2 * math.pi: 2.5,
    30 / math.pi: 2.5,
    1 / 0.0254: 2.5,
    1 / 0.3048: 2.5,
}
_ANY_RATIO = 4.0
UNITS = tuple(factor for ratio in _RATIOS for factor in (1 / ratio, ratio))


@dataclass(frozen=True)
class Hypothesis:
    observation: ColumnConversion
    action: ColumnConversion
    frame: FrameChange | None = None
    delay: float = 0.0  # steps from an action's row to its effect; only a negative one is a mistake
    period: float = 1.0  # the logs' control period, over the simulator's

    @classmethod
    def no_mistake(cls, logs: Transitions) -> Self:
        return cls(
            ColumnConversion.identity(logs.observation[0].size),
            ColumnConversion.identity(logs.command[0].size),
        )

    def of(self, role: Role) -> ColumnConversion:
        return getattr(self, role)

    def converting(self, role: Role, conversion: ColumnConversion) -> Self:
        return replace(self, **{role: conversion})

    def observations(self, logged: Array) -> Array:
        converted = self.observation(logged)
        return converted if self.frame is None else self.frame(converted)

    def commands(self, logs: Transitions) -> Array:
        """Return the converted command that acts in each step. Part of a step's delay blends two."""
        commands, first = self.action(logs.command), logs.first_rows[logs.episode]

        def earlier(steps: int) -> Array:
            return commands[first + np.clip(logs.time - steps, 0, logs.lengths[logs.episode] - 1)]

        whole, part = math.floor(self.delay), self.delay % 1
        return (1 - part) * earlier(whole) + part * earlier(whole + 1) if part else earlier(whole)

    def actions(self, logs: Transitions, spec: EnvSpec) -> Array:
        return clip_to(spec.action_space, self.commands(logs))

    @property
    def complexity(self) -> float:
        """Roughly, how many numbers it takes to describe the mistakes."""
        others = (self.frame is not None) + (self.period != 1) + (self.delay < 0)
        return _complexity(self.observation) + _complexity(self.action) + others

    def without_each_part(self) -> Iterator[Self]:
        """Yield this hypothesis less each one of the mistakes that it holds."""
        for role in ROLES:
            yield from (self.converting(role, each) for each in _without_each_part(self.of(role)))
        if self.frame is not None:
            yield replace(self, frame=None)
        if self.period != 1:
            yield replace(self, period=1.0)
        if self.delay < 0:
            yield replace(self, delay=0.0)

    def joined(self, other: Self, origin: Self) -> Self | None:
        """Add the changes that `other` makes to `origin`. Return None if this one changes the same things."""
        changes = {}
        for name in ("frame", "delay", "period"):
            if getattr(other, name) != getattr(origin, name):
                if getattr(self, name) != getattr(origin, name):
                    return None
                changes[name] = getattr(other, name)
        for role in ROLES:
            entries = list(zip(*(each.of(role).entries for each in (self, other, origin)), strict=True))
            if any(own != first and added != first for own, added, first in entries):
                return None
            chosen = [own if added == first else added for own, added, first in entries]
            changes[role] = ColumnConversion(*zip(*chosen, strict=True))
        return replace(self, **changes)


def is_unit(factor: float) -> bool:
    return _rarity(factor) < _ANY_RATIO


def _rarity(factor: float) -> float:
    ratio = max(abs(factor), 1 / abs(factor))
    known = (
        rarity for each, rarity in ({1.0: 0.0} | _RATIOS).items() if math.isclose(ratio, each, rel_tol=1e-4)
    )
    return next(known, _ANY_RATIO)


def rounded(values: Array, figures: int) -> Array:
    distinct, at = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.{figures}g}") for value in distinct])[at]


def _complexity(conversion: ColumnConversion) -> float:
    """A regular order, such as by joint type, has few strides; a unit is shared by runs of columns."""
    strides = set(np.diff(conversion.order).tolist()) - {1}
    sizes, flipped = rounded(np.abs(conversion.scale), 5), np.array(conversion.scale) < 0
    factors = sum(map(_rarity, set(sizes.tolist())))
    runs = np.sum((sizes != 1) & (np.diff(sizes, prepend=1) != 0))
    offsets = np.count_nonzero(conversion.offset)
    return len(strides) + factors + runs / 2 + math.sqrt(flipped.sum()) + 2 * math.sqrt(offsets)


def _without_each_part(conversion: ColumnConversion) -> Iterator[ColumnConversion]:
    order, scale, offset = (
        np.array(each) for each in (conversion.order, conversion.scale, conversion.offset)
    )
    sizes = rounded(np.abs(scale), 5)
    if np.any(order != np.sort(order)):
        yield ColumnConversion.of(np.sort(order), scale, offset)
    if np.any(scale < 0):
        yield ColumnConversion.of(order, np.abs(scale), offset)
    for size in sorted(set(sizes[offset == 0].tolist()) - {1}):
        yield ColumnConversion.of(
            order, np.where((sizes == size) & (offset == 0), np.sign(scale), scale), offset
        )
    if offset.any():  # an offset was fitted for its scale, so the two go together
        yield ColumnConversion.of(order, np.where(offset == 0, scale, np.sign(scale)))
