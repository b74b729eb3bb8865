"""Rotations of many vectors at once. Quaternions are MuJoCo's: w, x, y, z along the last axis."""

import numpy as np

from offenv.core.arrays import Array

IDENTITY = np.array([1.0, 0.0, 0.0, 0.0])


def cross(a: Array, b: Array) -> Array:
    """As `np.cross`, which takes several times as long for a few rows."""
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=-1, keepdims=True)


def unit(vectors: Array) -> Array:
    """A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt(dot(vectors, vectors)), 1e-300)


def inverse(quaternion: Array) -> Array:
    return quaternion * [1, -1, -1, -1]


def product(a: Array, b: Array) -> Array:
    scalar = a[..., :1] * b[..., :1] - dot(a[..., 1:], b[..., 1:])
    vector = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + cross(a[..., 1:], b[..., 1:])
    return np.concatenate([scalar, vector], axis=-1)


def rotate(quaternion: Array, vector: Array) -> Array:
    twice = 2 * cross(quaternion[..., 1:], vector)
    return vector + quaternion[..., :1] * twice + cross(quaternion[..., 1:], twice)


def shortest_turn(start: Array, end: Array) -> Array:
    """The least rotation that takes one unit vector to another."""
    turn = np.concatenate([1 + dot(start, end), cross(start, end)], axis=-1)
    # Between opposite vectors, half a turn about any perpendicular will do.
    if (opposite := turn[:, 0] < 1e-12).any():
        flipped = np.broadcast_to(start, (len(turn), 3))[opposite]
        turn[opposite, 1:] = cross(flipped, np.eye(3)[np.abs(flipped).argmin(axis=1)])
    return unit(turn)


def turn_about(axis: Array, start: Array, end: Array) -> Array:
    """The rotation about a unit axis that brings one vector nearest to another."""
    along = dot(start, end) - dot(start, axis) * dot(end, axis)
    half = np.arctan2(dot(axis, cross(start, end)), along) / 2
    return np.concatenate([np.cos(half), np.sin(half) * axis], axis=-1)
