"""Coordinates in which a correction can be added without making an impossible observation."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec
from offenv.storage.archive import stored

_SAMPLE = 1000
_MOST_LEVELS = 64


@stored("manifold", "circles", "wrapped", "wrap_from", "whole", "low", "high")
@dataclass(frozen=True, eq=False)
class ObservationManifold:
    """Plus and minus that respect angles, (cos, sin) pairs, quaternions, whole numbers and bounds."""

    circles: Array  # (pairs, 2) columns that are a cosine and a sine; corrected as an angle and a radius
    wrapped: Array  # angle columns that are kept within one turn...
    wrap_from: Array  # ...which begins here
    whole: Array  # columns that only hold whole numbers
    low: Array
    high: Array

    @classmethod
    def of(cls, spec: EnvSpec, simulated: Array, logged: Array) -> "ObservationManifold":
        """Work out what kind each column is from simulated and logged observations, `(rows, columns)`."""
        space = spec.observation_space
        assert isinstance(space, Box)
        smallest = np.minimum(simulated.min(axis=0), logged.min(axis=0))
        largest = np.maximum(simulated.max(axis=0), logged.max(axis=0))
        angles = np.array(spec.angles, int)
        wrap_from = np.where(smallest[angles] < 0, -np.pi, 0.0)
        turned = (np.abs(np.diff(logged[:, angles], axis=0)) > 1.5 * np.pi).any(axis=0)
        within = (smallest[angles] > wrap_from - 1e-3) & (largest[angles] < wrap_from + 2 * np.pi + 1e-3)
        wraps = within & (turned | np.isfinite(space.high[angles]))
        whole = (simulated % 1 == 0).all(axis=0) & (logged % 1 == 0).all(axis=0)
        # A bound that the logs break is not one of the real system's.
        slack = 1e-6 * (1 + np.abs(largest) + np.abs(smallest))
        low = np.where(logged.min(axis=0) >= space.low - slack, space.low, -np.inf)
        high = np.where(logged.max(axis=0) <= space.high + slack, space.high, np.inf)
        return cls(
            _circles(simulated[:: len(simulated) // _SAMPLE + 1], spec),
            angles[wraps],
            wrap_from[wraps],
            np.flatnonzero(whole & (largest - smallest <= _MOST_LEVELS)),
            low,
            high,
        )

    def minus(self, spec: EnvSpec, observation: Array, reference: Array) -> Array:
        """Return the correction that takes `reference` to `observation`; zero in exogenous columns."""
        offset = spec.difference(observation, reference)
        if len(self.circles):
            own, other = self._phasors(observation), self._phasors(reference)
            offset[..., self.circles[:, 0]] = np.angle(own * other.conj())
            offset[..., self.circles[:, 1]] = np.abs(own) - np.abs(other)
        offset[..., list(spec.exogenous)] = 0
        return offset

    def plus(self, spec: EnvSpec, reference: Array, offset: Array) -> Array:
        """Add a correction, keeping the result a possible observation."""
        moved = reference + offset
        if len(self.circles):
            phasors = self._phasors(reference)
            radius = np.abs(phasors) + offset[:, self.circles[:, 1]]
            angle = np.angle(phasors) + offset[:, self.circles[:, 0]]
            moved[:, self.circles[:, 0]] = radius * np.cos(angle)
            moved[:, self.circles[:, 1]] = radius * np.sin(angle)
        for columns in map(list, spec.quaternions):
            moved[:, columns] /= np.maximum(np.linalg.norm(moved[:, columns], axis=1, keepdims=True), 1e-12)
        if len(self.wrapped):
            moved[:, self.wrapped] = (moved[:, self.wrapped] - self.wrap_from) % (2 * np.pi) + self.wrap_from
        return np.clip(moved, np.minimum(self.low, reference), np.maximum(self.high, reference))

    def rounded(self, observation: Array, rng: np.random.Generator) -> Array:
        """Round whole-number columns at random, which keeps their mean."""
        if len(self.whole):
            fractional = observation[:, self.whole]
            observation[:, self.whole] = np.floor(fractional + rng.random(fractional.shape))
        return observation

    def update(self, spec: EnvSpec, predicted: Array, measured: Array, gain: Array) -> Array:
        """Do a measurement update: go `gain` of the way from the prediction to the measurement."""
        estimate = measured.copy()
        if (gain < 1).any():
            estimate = self.plus(spec, measured, (1 - gain) * self.minus(spec, predicted, measured))
        if len(self.circles):
            radius = np.maximum(np.abs(self._phasors(estimate)), 1e-12)
            estimate[:, self.circles] /= radius[:, :, None]
        return estimate

    def _phasors(self, observation: Array) -> Array:
        return observation[..., self.circles[:, 0]] + 1j * observation[..., self.circles[:, 1]]


def _circles(simulated: Array, spec: EnvSpec) -> Array:
    """Find the pairs of columns whose squares always sum to one: a cosine and a sine."""
    squares = simulated**2
    spoken_for = {*spec.exogenous, *(column for group in spec.quaternions for column in group)}
    # Two flags that are never on together also have squares that sum to one.
    plausible = (squares <= 1 + 1e-5).all(axis=0) & (squares % 1 != 0).any(axis=0)
    free = [column for column in np.flatnonzero(plausible) if column not in spoken_for]
    pairs = []
    while free:
        first = free.pop(0)
        misfit = np.abs(squares[:, free] + squares[:, [first]] - 1).max(axis=0)
        if len(free) and misfit.min() < 1e-5:
            pairs.append((first, free.pop(int(misfit.argmin()))))
    return np.array(pairs, int).reshape(-1, 2)
