"""How a simulator's spare copies can wait for their episode, since a batch is only ever reset whole."""

from enum import Enum, auto

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import Space, clip_to
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.gym.batch import EnvironmentBatch
from offenv.simulators.gym.spread import SpreadEnvironments
from offenv.simulators.gym.stock.batch import StockBatch
from offenv.simulators.keywords import KeywordSimulator
from offenv.simulators.mujoco.simulator import MujocoSimulator
from offenv.simulators.random_actions import random_actions

_COPIES, _STEPS = 4, 6  # of the trial; the steps outlast a usual delay


class Waiting(Enum):
    ANYWHERE = auto()  # a copy can be paused, and several States may be alive
    PAUSED = auto()  # a copy can be paused, in the one State
    HELD = auto()  # every copy is stepped, so a spare rests and is synced back to its start


def how_copies_wait(sim: CheckedSimulator) -> Waiting:
    """Only of offenv's own simulators is more known than the contract says."""
    inner = sim._simulator
    if isinstance(inner, KeywordSimulator):
        return how_copies_wait(inner._nominal)
    if not sim._takes_active:
        return Waiting.HELD
    if isinstance(inner, EnvironmentBatch):  # one that limits its copies has a reason, such as a licence
        return Waiting.PAUSED if "max_batch" in inner._survey.members else Waiting.ANYWHERE
    own = isinstance(inner, StockBatch | SpreadEnvironments)
    return Waiting.ANYWHERE if own or type(inner).reset is MujocoSimulator.reset else Waiting.PAUSED


def resting(space: Space, n: int) -> Array:
    """The action nearest to zero for each of `n` copies, or a Discrete's first."""
    if isinstance(space, Box):
        return clip_to(space, np.zeros((n, *space.shape)))
    return np.full(n, int(space.start))


def changes_while_held(sim: BatchedSimulator) -> bool:
    """Whether a copy that was held at its start then steps unlike a new one, by more than chance."""
    n, space = min(sim.max_batch, _COPIES), sim.spec.action_space

    def run(waits: int, seed: int) -> Array:
        state, start = sim.reset(n, np.random.default_rng(0))
        rng, alive, seen = np.random.default_rng(seed), np.ones(n, bool), []
        for _ in range(waits):
            state, _, _, ended = sim.step(state, resting(space, n), rng, np.zeros(n, bool))
            state, alive = sim.sync(state, start), alive & ~ended
        rng = np.random.default_rng(1)
        for _ in range(_STEPS):
            state, reached, reward, ended = sim.step(state, random_actions(space, n, rng), rng, alive)
            seen.append(np.where(alive[:, None], np.column_stack([reached, reward]), np.nan))
            alive = alive & ~ended
        return np.array(seen)

    new, held, again = run(0, 2), run(_STEPS, 2), run(_STEPS, 3)
    change, chance, size = (np.nan_to_num(np.abs(x)).max() for x in (held - new, held - again, new))
    return bool(change > 5 * chance + 1e-5 * size)
