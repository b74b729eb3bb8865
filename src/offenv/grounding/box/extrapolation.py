"""A simulator made to obey actions beyond its limits, for a real actuator that is stronger than its own."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator, Step
from offenv.core.spec import clip_to
from offenv.grounding.box.actuator import Actuator
from offenv.grounding.box.data import FitData
from offenv.grounding.box.manifold import ObservationManifold
from offenv.grounding.corrected import CorrectedSimulator, Parameters
from offenv.rollouts.replay import replay


class PastLimits(CorrectedSimulator):
    """Extrapolates a step linearly in the action: f(u) = 2 f(limit) - f(2 limit - u).

    Each copy is a pair of the base's. One steps at the limit, and one as far within it as the action is
    beyond. The pair must be synced before each step.
    """

    def __init__(self, base: BatchedSimulator, manifold: ObservationManifold) -> None:
        super().__init__(base, own_cost=0.0, copies=2)
        self._manifold = manifold

    def reset(self, n: int, rng: np.random.Generator, parameters: Parameters = None) -> tuple[object, Array]:
        paired = {name: values.repeat(2) for name, values in (parameters or {}).items()}
        state, observation = self.base.reset(2 * n, rng, paired)
        return state, observation[::2]

    def sync(self, state: object, observation: Array) -> object:
        return self.base.sync(state, observation.repeat(2, axis=0))

    def step(self, state: object, action: Array, rng: np.random.Generator, active: Array) -> Step:
        space = self.spec.action_space
        limited = clip_to(space, action)
        actions = np.stack([limited, clip_to(space, 2 * limited - action)], axis=1).reshape(
            2 * len(action), -1
        )
        state, reached, reward, terminated = self.base.step(state, actions, rng, active.repeat(2))
        extends = ~np.isnan(reward[1::2])
        beyond = self._manifold.minus(self.spec, reached[::2], reached[1::2]) * extends[:, None]
        reward = reward[::2] + np.where(extends, reward[::2] - reward[1::2], 0)
        return Step(state, self._manifold.plus(self.spec, reached[::2], beyond), reward, terminated[::2])


def driven_by(actuator: Actuator, sim: BatchedSimulator, manifold: ObservationManifold) -> BatchedSimulator:
    """Return a simulator that can take this actuator's output."""
    return PastLimits(sim, manifold) if actuator.passes_limits and not sim.unlimited else sim


def extrapolation_share(data: FitData) -> Array:
    """Return the share of each column's squared error that extrapolating brings, and reality does not have.

    It is measured by extrapolating from further within the limits, where the simulator can check the result.
    """
    space, applied, logs = data.spec.action_space, data.applied, data.logs
    if data.base.unlimited or np.array_equal(limited := clip_to(space, applied), applied):
        return np.zeros(logs.observation.shape[1])
    actions = np.stack([clip_to(space, limited - k * (applied - limited)) for k in range(3)])
    predictions = replay(data.base, logs, actions, data.rng)
    outer, inner = data.manifold.minus(data.spec, predictions.observation[:2], predictions.observation[1:])
    own = np.sum((outer - inner)[predictions.valid.all(axis=0)] ** 2, axis=0) / len(logs)
    return np.minimum(own / np.maximum(np.mean(data.steps.error**2, axis=0), 1e-300), 1)
