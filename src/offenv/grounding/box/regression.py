"""An ensemble of regressions: a sparse linear term, plus a network for what that leaves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.features import Inputs
from offenv.learning.members import by_member
from offenv.learning.network import Networks
from offenv.learning.scaling import Scaling
from offenv.learning.support import Nearness
from offenv.storage.archive import stored


@stored("network_term", "networks", "input_scale", "output_scale")
@dataclass(frozen=True, eq=False)
class NetworkTerm:
    """The members' networks, with the scales of their inputs and outputs."""

    networks: Networks
    input_scale: Array  # for the leading features, which are all that it sees
    output_scale: Array  # in the target's units, times the share that held-out data allowed

    def predict(self, member: int | Array, features: Array) -> Array:
        inputs = features[..., : len(self.input_scale)] * self.input_scale
        return self.networks.predict(member, inputs) * self.output_scale


class _Used(NamedTuple):
    """The features that some member reads. A sparse term reads few."""

    which: Array
    coefficients: Array
    mean: Array
    std: Array
    low: Array
    high: Array

    def of(self, inputs: Inputs) -> Array:
        """Return them, scaled but not clipped."""
        first, parts = 0, []
        for part in (inputs.present, inputs.past, inputs.nonlinear):
            mask, first = self.which[first : first + part.shape[1]], first + part.shape[1]
            parts.append(part if mask.all() else part[:, mask])
        features = np.concatenate(parts, axis=1, dtype=np.float32)
        features -= self.mean
        features /= self.std
        return features


@stored("regression", "scaling", "low", "high", "coefficients", "network", "limit")
@dataclass(frozen=True, eq=False)
class Regression:
    """Predicts w_far * clip(linear + w_near * network), for each ensemble member.

    The weights fade it away from the logs: w_far is `Support.mahalanobis_weight`, and w_near is
    `Support.nearest_neighbour_weight`.
    """

    scaling: Scaling
    low: Array  # features are held within these, a little beyond the logged range
    high: Array
    coefficients: Array  # (members, features + 1, outputs), the constant last
    network: NetworkTerm | None
    limit: Array  # (outputs,)

    @cached_property
    def _used(self) -> "_Used":
        used = np.asarray(self.coefficients[:, :-1].any(axis=(0, 2)))
        used[: len(self.network.input_scale) if self.network else 0] = True
        by_feature = (self.scaling.mean, self.scaling.std, self.low, self.high)
        return _Used(
            used, self.coefficients[:, :-1][:, used], *(each[used].astype(np.float32) for each in by_feature)
        )

    def scaled(self, share: float) -> "Regression":
        """Return the regression that predicts this share of what this one does."""
        network = self.network and replace(self.network, output_scale=share * self.network.output_scale)
        return replace(
            self, coefficients=share * self.coefficients, network=network, limit=share * self.limit
        )

    def features(self, inputs: Inputs) -> Array:
        """Return the inputs as the terms see them: joined, scaled and clipped."""
        return np.clip(self.scaling(inputs.joined()), self.low, self.high)

    def predict(self, inputs: Inputs, members: Array, nearness: Nearness) -> Array:
        """Return each row's correction by its own member, `(rows, outputs)`, faded away from the logs."""
        linear, local = (np.zeros((len(members), len(self.limit))) for _ in range(2))
        used, features = self._used, self._used.of(inputs)
        np.minimum(np.maximum(features, used.low, out=features), used.high, out=features)
        for member, rows in by_member(members):
            own = features[rows]
            linear[rows] = own @ used.coefficients[member] + self.coefficients[member, -1:]
            if self.network is not None:
                local[rows] = self.network.predict(member, own)
        if self.network is not None:
            linear += local * nearness.nearest_neighbour[:, None]
        return np.clip(linear, -self.limit, self.limit) * nearness.mahalanobis[:, None]

    def unfaded(self, inputs: Inputs, members: Array) -> Array:
        """Return every row's prediction by each of these members, `(members, rows, outputs)`, with no bound.

        The linear terms see unclipped features, so that the members part ever further beyond the logs.
        """
        used, features = self._used, self._used.of(inputs)
        found = features @ used.coefficients[members] + self.coefficients[members, -1:]
        if self.network is not None:
            features = np.clip(features, used.low, used.high)
            found += np.stack([self.network.predict(member, features) for member in members])
        return found
