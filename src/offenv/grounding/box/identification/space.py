"""The coordinates in which parameters are searched, and the prior on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offenv.core.arrays import Array
from offenv.core.parameters import Parameter

_PRIOR_REACH = 2.0  # standard deviations from the nominal value to the farther bound
LIKENESS = 0.75  # the prior correlation within a group: a joint differs from its like by half the prior's sd


class Scales:
    """Maps each parameter to an offset: 0 at its nominal value, with a range of width 1 or less.

    The map is logarithmic if the parameter is positive. Those of one group then share a width, so that one
    offset multiplies them all by one factor.

    Attributes:
        groups: The numbers of the parameters in each group. A parameter with no group is one by itself.
        low, high: The bounds, as offsets.
        prior_sd: Of the offsets, alike within a group.
    """

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.names, self.parameters = list(parameters), list(parameters.values())
        self.nominal, self._least, self._most = np.array(
            [(each.nominal, each.low, each.high) for each in self.parameters]
        ).T
        labels = np.array([each.group or name for name, each in parameters.items()])
        self.groups = {str(label): np.flatnonzero(labels == label) for label in dict.fromkeys(labels)}
        self._logarithmic = self._least > 0
        self._width = self._warped(self._most) - self._warped(self._least)
        for members in self.groups.values():
            alike = members[self._logarithmic[members]]
            self._width[alike] = self._width[alike].max(initial=0)
        self.low, self.high = (
            (self._warped(bound) - self._warped(self.nominal)) / self._width
            for bound in (self._least, self._most)
        )
        self.prior_sd = np.empty(len(labels))
        for members in self.groups.values():
            self.prior_sd[members] = max(-self.low[members].min(), self.high[members].max()) / _PRIOR_REACH

    def values(self, offsets: Array) -> Array:
        """Return the parameters' values, within their bounds, from offsets of shape `(..., parameters)`."""
        change = np.clip(offsets, self.low, self.high) * self._width
        factor = np.exp(np.where(self._logarithmic, change, 0))
        values = np.where(self._logarithmic, self.nominal * factor, self.nominal + change)
        return np.clip(values, self._least, self._most)

    def _warped(self, values: Array) -> Array:
        return np.log(values, out=values.copy(), where=self._logarithmic)


@dataclass(frozen=True, eq=False)
class Space:
    """A point has one coordinate for each group, or one for each parameter of a group that is `split`."""

    scales: Scales
    split: frozenset[str] = frozenset()
    fixed: frozenset[str] = frozenset()  # groups that stay at their nominal values

    def splitting(self, *groups: str) -> "Space":
        return replace(self, split=self.split | set(groups))

    def fixing(self, group: str) -> "Space":
        return replace(self, fixed=self.fixed | {group})

    @cached_property
    def _coordinates(self) -> list[tuple[str, Array]]:
        """Each coordinate's group, and the parameters that it moves."""
        return [
            (group, moved)
            for group, members in self.scales.groups.items()
            if group not in self.fixed
            for moved in (members[:, None] if group in self.split else [members])
        ]

    @cached_property
    def group(self) -> Array:
        """The name of each coordinate's group."""
        return np.array([group for group, _ in self._coordinates])

    @cached_property
    def basis(self) -> Array:
        """`(coordinates, parameters)`: a point times this is the parameters' offsets."""
        numbers = np.arange(len(self.scales.names))
        return np.array([np.isin(numbers, moved) for _, moved in self._coordinates], float)

    @cached_property
    def low(self) -> Array:
        return np.array([self.scales.low[moved].min() for _, moved in self._coordinates])

    @cached_property
    def high(self) -> Array:
        return np.array([self.scales.high[moved].max() for _, moved in self._coordinates])

    @cached_property
    def prior_sd(self) -> Array:
        return self.point_of(self.scales.prior_sd)

    @cached_property
    def prior_precision(self) -> Array:
        """The inverse covariance of the Gaussian prior, whose mean is the nominal point, 0."""
        correlation = LIKENESS * (self.group[:, None] == self.group) + (1 - LIKENESS) * np.eye(len(self))
        return np.linalg.inv(correlation * np.outer(self.prior_sd, self.prior_sd))

    def __len__(self) -> int:
        return len(self._coordinates)

    def values(self, points: Array) -> Array:
        return self.scales.values(points @ self.basis)

    def point_of(self, offsets: Array) -> Array:
        """Return the point nearest to these offsets of the parameters."""
        return self.basis @ offsets / self.basis.sum(axis=1)

    def within(self, finer: "Space") -> Array:
        """Return `(coordinates, finer coordinates)`: a point times this is the same point in `finer`."""
        return 1.0 * (self.basis @ finer.basis.T > 0)

    def penalty(self, points: Array) -> Array:
        """Return minus the log of the prior density, up to a constant."""
        return np.sum(points @ self.prior_precision * points, axis=-1) / 2
