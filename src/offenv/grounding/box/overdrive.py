"""A simulator made to obey actions beyond its limits, for a real actuator that is stronger than its own."""

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator, Step
from offenv.core.spec import clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.chart import Chart
from offenv.grounding.corrected import CorrectedSimulator
from offenv.rollouts.replay import replay


class Overdriven(CorrectedSimulator):
    """Each copy is a pair. One steps at the limit, and one as far within it as the action is beyond.

    Their difference is added to the first, which is exact where a step is linear in the action. The pair
    must be synced before each step.
    """

    def __init__(self, base: BatchedSimulator, chart: Chart) -> None:
        super().__init__(base, own_cost=0.0, copies=2)
        self._chart = chart

    def reset(self, n: int, rng: np.random.Generator) -> tuple[object, Array]:
        state, observation = self.base.reset(2 * n, rng)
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
        beyond = self._chart.offset(self.spec, reached[::2], reached[1::2]) * extends[:, None]
        reward = reward[::2] + np.where(extends, reward[::2] - reward[1::2], 0)
        return Step(state, self._chart.move(self.spec, reached[::2], beyond), reward, terminated[::2])


def own_share(
    sim: BatchedSimulator,
    logs: Transitions,
    chart: Chart,
    applied: Array,
    error: Array,
    rng: np.random.Generator,
) -> Array:
    """The share of each column's squared `error` that overdriving brings itself, and reality does not have.

    It is measured by overdriving from further within the limits, where the simulator can check the result.
    """
    space = sim.spec.action_space
    limited = clip_to(space, applied)
    twins = replay(
        sim, logs, np.stack([clip_to(space, limited - k * (applied - limited)) for k in range(3)]), rng
    )
    outer, inner = chart.offset(sim.spec, twins.observation[:2], twins.observation[1:])
    own = np.sum((outer - inner)[twins.valid.all(axis=0)] ** 2, axis=0) / len(logs)
    return np.minimum(own / np.maximum(np.mean(error**2, axis=0), 1e-300), 1)
