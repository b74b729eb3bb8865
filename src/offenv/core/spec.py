"""What a simulator says about its observations and actions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.core.arrays import Array
from offenv.core.camera import Camera
from offenv.core.parts import Parts

Space = Box | Discrete


@dataclass(frozen=True, eq=False)
class EnvSpec:
    observation_space: Space  # a Box has shape (d,)
    action_space: Space
    observation_names: tuple[str, ...]  # one name for a Discrete
    angles: tuple[int, ...] = ()
    quaternions: tuple[tuple[int, ...], ...] = ()  # four columns each
    exogenous: tuple[int, ...] = ()
    dt: float | None = None
    reward_range: tuple[float, float] = (-math.inf, math.inf)
    parts: Parts | None = None  # if the user's observations are a Dict
    camera: Camera | None = None  # if the simulator can render an observation

    def as_given(self, observation: Array) -> Any:
        """A copy of a batch, in the form that the user's own code knows."""
        return observation.copy() if self.parts is None else self.parts.split(observation.copy())

    def encode_observation(self, observation: Array) -> Array:
        """`(n, k)` floats in which the same physical state is the same point: angles become (sin, cos)."""
        if isinstance(self.observation_space, Discrete):
            return one_hot(self.observation_space, observation)
        if not (self.angles or self.quaternions):
            return observation
        angles = observation[:, list(self.angles)]
        encoded = np.concatenate([observation, np.cos(angles)], axis=1)
        encoded[:, list(self.angles)] = np.sin(angles)
        for columns in map(list, self.quaternions):
            # q and -q are one rotation; products of components do not tell them apart.
            first, second = np.triu_indices(4, 1)
            quaternion = observation[:, columns]
            encoded[:, columns] = quaternion**2
            encoded = np.concatenate([encoded, quaternion[:, first] * quaternion[:, second]], axis=1)
        return encoded

    def encode_action(self, action: Array) -> Array:
        return one_hot(self.action_space, action) if isinstance(self.action_space, Discrete) else action

    def encode(self, observation: Array, action: Array) -> Array:
        return np.concatenate([self.encode_observation(observation), self.encode_action(action)], axis=1)

    def without_exogenous(self, observation: Array) -> Array:
        """With goals and clocks set to zero."""
        if not self.exogenous:
            return observation
        observation = observation.copy()
        observation[:, list(self.exogenous)] = 0
        return observation

    def difference(self, observation: Array, reference: Array) -> Array:
        """`observation - reference` for a Box, by the short way round for angles and quaternions."""
        difference = observation - reference
        if self.angles:
            angles = list(self.angles)
            difference[..., angles] = (difference[..., angles] + np.pi) % (2 * np.pi) - np.pi
        for columns in map(list, self.quaternions):
            own, other = observation[..., columns], reference[..., columns]
            flipped = np.sum(own * other, axis=-1, keepdims=True) < 0
            difference[..., columns] = np.where(flipped, -own, own) - other
        return difference


def indices(space: Discrete, values: Array) -> Array:
    """The values of a Discrete, counted from zero."""
    return values - int(space.start)


def one_hot(space: Discrete, values: Array) -> Array:
    return (indices(space, values)[:, None] == np.arange(space.n)).astype(np.float64)


def clip_to(space: Space, values: Array) -> Array:
    return np.clip(values, space.low, space.high) if isinstance(space, Box) else values
