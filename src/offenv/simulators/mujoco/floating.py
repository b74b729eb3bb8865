"""Signals of a body with a free joint: read from its coordinates, and written back to them."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from offenv.core.arrays import Array
from offenv.simulators.mujoco.rotations import (
    IDENTITY,
    cross,
    dot,
    inverse,
    product,
    rotate,
    shortest_turn,
    turn_about,
    unit,
)

_DOWN = np.array([0.0, 0.0, -1.0])


class Kind(Enum):
    POSITION = auto()
    HEIGHT = auto()
    ORIENTATION = auto()
    GRAVITY = auto()  # its direction, in the frame
    AXIS = auto()  # one of the frame's, in the world
    LOCAL_VELOCITY = auto()
    WORLD_VELOCITY = auto()
    LOCAL_SPIN = auto()
    WORLD_SPIN = auto()


@dataclass(frozen=True, eq=False)
class Reading:
    """Something about a frame that is fixed to the body, at `offset` and `turn` from the body's own."""

    kind: Kind
    offset: Array = field(default_factory=lambda: np.zeros(3))
    turn: Array = field(default_factory=IDENTITY.copy)
    axis: int = 0

    def read(self, pose: Array, motion: Array) -> Array:
        """`pose` and `motion` are the free joint's `qpos` and `qvel`, whose spin is in the body's frame."""
        orientation, spin = unit(pose[:, 3:]), motion[:, 3:]
        match self.kind:
            case Kind.POSITION:
                return pose[:, :3] + rotate(orientation, self.offset)
            case Kind.HEIGHT:
                return pose[:, 2:3]
            case Kind.ORIENTATION:
                return product(orientation, self.turn)
            case Kind.GRAVITY:
                return self._in_frame(rotate(inverse(orientation), _DOWN))
            case Kind.AXIS:
                return rotate(orientation, self.in_body(np.eye(3)[self.axis]))
            case Kind.LOCAL_VELOCITY:
                return self._in_frame(rotate(inverse(orientation), motion[:, :3]) + cross(spin, self.offset))
            case Kind.WORLD_VELOCITY:
                return motion[:, :3] + rotate(orientation, cross(spin, self.offset))
            case Kind.LOCAL_SPIN:
                return self._in_frame(spin)
            case Kind.WORLD_SPIN:
                return rotate(orientation, spin)

    def _in_frame(self, vector: Array) -> Array:
        return vector if self.turn[0] == 1 else rotate(inverse(self.turn), vector)

    def in_body(self, vector: Array) -> Array:
        return vector if self.turn[0] == 1 else rotate(self.turn, vector)


def place(pose: Array, motion: Array, seen: list[tuple[Reading, Array]]) -> None:
    """Changes `pose` and `motion` to give those values. What they do not tell is kept, heading included."""
    first = {reading.kind: (reading, value) for reading, value in reversed(seen)}
    before = unit(pose[:, 3:])
    pose[:, 3:] = orientation = _orientation(before, seen)
    if found := first.get(Kind.LOCAL_SPIN):
        motion[:, 3:] = found[0].in_body(found[1])
    elif found := first.get(Kind.WORLD_SPIN):
        motion[:, 3:] = rotate(inverse(orientation), found[1])
    if found := first.get(Kind.LOCAL_VELOCITY):
        reading, value = found
        motion[:, :3] = rotate(orientation, reading.in_body(value) - cross(motion[:, 3:], reading.offset))
    elif found := first.get(Kind.WORLD_VELOCITY):
        motion[:, :3] = found[1] - rotate(orientation, cross(motion[:, 3:], found[0].offset))
    else:
        motion[:, :3] = rotate(product(orientation, inverse(before)), motion[:, :3])
    if found := first.get(Kind.POSITION):
        pose[:, :3] = found[1] - rotate(orientation, found[0].offset)
    elif found := first.get(Kind.HEIGHT):
        pose[:, 2:3] = found[1]


def _orientation(current: Array, seen: list[tuple[Reading, Array]]) -> Array:
    for reading, value in seen:
        if reading.kind is Kind.ORIENTATION:
            return np.where(dot(value, value) > 0, product(unit(value), inverse(reading.turn)), current)
    # Each is one direction, known both in the body's frame and in the world's.
    directions = [
        (reading.in_body(unit(value)), _DOWN)
        if reading.kind is Kind.GRAVITY
        else (reading.in_body(np.eye(3)[reading.axis]), unit(value))
        for reading, value in seen
        if reading.kind in (Kind.GRAVITY, Kind.AXIS)
    ]
    if not directions:
        return current
    (in_body, axis), *others = directions
    current = product(shortest_turn(rotate(current, in_body), axis), current)
    for in_body, in_world in others:
        current = product(turn_about(axis, rotate(current, in_body), in_world), current)
    return unit(current)
