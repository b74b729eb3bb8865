"""Entries as a network trains on them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from offenv.core.arrays import Array
from offenv.estimators.beta_dice.features import clocks
from offenv.estimators.flow.bases import network_inputs
from offenv.estimators.flow.design import Design
from offenv.estimators.flow.steps import Points, Steps
from offenv.learning.compiled import forward
from offenv.learning.game import STEPS_A_ROUND
from offenv.learning.network import Networks

RESTARTS = 2
_HIDDEN = 64
_BATCH, _SIDE_BATCH = 256, 64


class Batch(NamedTuple):
    now: Array  # (rows, inputs)
    following: Array
    carry: Array
    reward: Array  # in units of `Batches.reward_size`
    starts: Array
    simulated: Array
    simulated_reward: Array


class Batches:
    """Draws entries in proportion to their shares, which is to weigh them, with less noise."""

    def __init__(self, steps: Steps, rng: np.random.Generator) -> None:
        self._steps, self._rng = steps, rng
        self.inputs = network_inputs(steps, rng)
        self._now, self._starts, self._simulated = map(
            self.inputs, (steps.now, steps.starts, steps.simulated)
        )
        self._following = np.stack([self.inputs(points) for points in steps.following])
        self._cumulative = np.cumsum(steps.share)
        self.reward_size = float(np.sqrt(steps.share @ steps.reward**2)) or 1.0

    def networks(self) -> tuple[Any, Any]:
        """The weights and biases of a new network for each restart."""
        networks = Networks.initial(RESTARTS, (self._now.shape[1], _HIDDEN, _HIDDEN, 1), self._rng)
        return networks.weights, networks.biases

    def draw(self) -> Batch:
        steps, rng, side = self._steps, self._rng, (STEPS_A_ROUND, _SIDE_BATCH)
        rows = np.searchsorted(
            self._cumulative[:-1], (np.arange(_BATCH) + rng.random((STEPS_A_ROUND, _BATCH))) / _BATCH
        )
        simulated = rng.integers(len(self._simulated), size=side)
        batch = (
            self._now[rows],
            self._following[rng.integers(len(self._following), size=rows.shape), rows],
            steps.carry[rows],
            steps.reward[rows] / self.reward_size,
            self._starts[rng.integers(len(self._starts), size=side)],
            self._simulated[simulated],
            steps.simulated_reward[simulated] / self.reward_size,
        )
        return Batch(*(column.astype(np.float32, copy=False) for column in batch))

    def last_layer(self, restart: int, *networks: Networks) -> Design:
        """All that the networks' last layers see, with their inputs and functions of time beside it."""
        table = clocks(self._steps.objective)

        def basis(points: Points) -> Array:
            inputs = self.inputs(points)
            return np.column_stack(
                [table[points.time], inputs, *(n.features(restart, inputs) for n in networks)]
            )

        return Design.of(self._steps, basis)


def outputs(network: tuple[Any, Any], *inputs: Any) -> list[jax.Array]:
    """`(restarts, rows)` for each group of inputs, from one pass."""
    joined = forward(*network, jnp.concatenate(inputs))[..., 0]
    return jnp.split(joined, np.cumsum([len(group) for group in inputs[:-1]]).tolist(), axis=1)
