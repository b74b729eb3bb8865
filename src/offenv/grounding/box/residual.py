"""An ensemble for real minus simulated: a sparse linear term, then a network for what that leaves."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.grounding.box.features import Inputs
from offenv.learning.network import Networks
from offenv.learning.scaling import Scaling
from offenv.learning.support import Support


@dataclass(frozen=True, eq=False)
class NetworkTerm:
    networks: Networks
    input_scale: Array  # for the leading features, which are all that it sees
    output_scale: Array  # in the target's units, times the share that held-out data allowed

    def predict(self, member: int, features: Array) -> Array:
        inputs = features[:, : len(self.input_scale)] * self.input_scale
        return self.networks.predict(member, inputs) * self.output_scale


@dataclass(frozen=True, eq=False)
class Residual:
    scaling: Scaling
    low: Array  # features are held within these, a little beyond the logged range
    high: Array
    coefficients: Array  # (members, features + 1, outputs), the constant last
    network: NetworkTerm | None
    limit: Array  # (outputs,)

    def features(self, inputs: Inputs) -> Array:
        return np.clip(self.scaling(inputs.joined()), self.low, self.high)

    def predict(self, inputs: Inputs, members: Array, support: Support, place: Array) -> Array:
        """Each row's correction by its own member, faded to nothing away from the logs."""
        features = self.features(inputs)
        linear, local = (np.zeros((len(features), len(self.limit))) for _ in range(2))
        for member in np.unique(members):
            rows = np.flatnonzero(members == member)
            own, coefficients = features[rows], self.coefficients[member]
            linear[rows] = own @ coefficients[:-1] + coefficients[-1]
            if self.network is not None:
                local[rows] = self.network.predict(member, own)
        if self.network is not None:
            linear += local * support.closely(place)[:, None]
        return np.clip(linear, -self.limit, self.limit) * support.broadly(place)[:, None]
