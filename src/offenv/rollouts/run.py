"""Run a policy in a simulator until its mean return is known well enough."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.objective import Objective
from offenv.core.progress import Advance, stage
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.rollouts.evening import StartControlVariate
from offenv.rollouts.occupancy import Occupancy, OccupancyRecorder
from offenv.rollouts.starts import begin

BUDGET = 10e6  # of step cost, which is about a microsecond
_BESIDE_THE_REST = 0.25  # noise of this share of the other errors widens the interval by 3%
_FEWEST_EPISODES = 64
_LARGEST_BATCH = 4096
_MOST_EPISODES = 200_000
_HURRY = 10
IDLE_COST = 0.3  # of carrying a finished copy through one more step of its batch


@dataclass(frozen=True, eq=False)
class Rollouts:
    value: float
    standard_error: float
    returns: Array  # of each episode, discounted
    adjusted_returns: Array  # less the luck of the start; `value` is their mean
    terminated: Array  # whether each episode did
    first_observations: Array
    members: Array  # which ensemble member ran each episode; zeros for a plain simulator
    occupancy: Occupancy
    spare: Array = field(default_factory=lambda: np.zeros(1))  # evening adds their mean to every return


def roll_out(
    policy: Policy,
    sim: BatchedSimulator,
    objective: Objective,
    rng: np.random.Generator,
    *,
    budget: float = BUDGET,
    precision: float = 0.003,
    members_of: Callable[[Any], Array] | None = None,
    other_error: Callable[[Array], float] = lambda returns: 0.0,
    label: str = "Simulating",
) -> Rollouts:
    """Add batches of episodes until the standard error is small or `budget` is spent.

    Small is `precision` of the value, or little beside what else is known to widen the interval: the
    members' spread, and `other_error` of the returns. The budget counts `sim.step_cost`, not the clock, so
    that one seed gives one result. The simulator's random numbers are apart from the policy's, so that
    policies run with one seed share them.
    """
    width = int(np.prod(sim.spec.observation_space.shape or (1,)))
    recorder = OccupancyRecorder(objective.gamma, width, rng.spawn(1)[0])
    even_out = StartControlVariate(sim, objective.starts, rng)
    batches: list[tuple[Array, ...]] = []
    done, spent = 0, 0.0
    # The first look is large enough that a rare failure is not mistaken for no spread at all.
    wanted = int(np.clip(budget / 4 / (objective.steps * sim.step_cost), _FEWEST_EPISODES, 2048))
    sizes = _batch_sizes(wanted, min(sim.max_batch, _LARGEST_BATCH))
    n = next(sizes)
    with stage(label, budget) as advance:
        while True:
            while done + n / 2 <= wanted:
                for_starts, for_simulator, for_policy = rng.spawn(3)
                state, first = begin(sim, n, objective.starts, for_starts)
                members = np.zeros(n, int) if members_of is None else members_of(state)
                episodes = _Episodes(state, first, done + np.arange(n))
                del state  # only one may be alive when the next batch is reset
                spent += episodes.run(policy, sim, objective, for_simulator, for_policy, recorder, advance)
                batches.append((first, episodes.returns, episodes.terminated, members))
                done, n = done + n, next(sizes)
            first, returns, terminated, members = map(np.concatenate, zip(*batches, strict=True))
            evened, spare = even_out(first, returns)
            value = float(evened.mean())
            error = float(np.sqrt(evened.var(ddof=1) / done + spare.var() / len(spare)))
            elsewhere = max(member_spread(evened, members), other_error(returns))
            enough = max(precision * abs(value), _BESIDE_THE_REST * elsewhere, 1e-12)
            needed = done * (error / enough) ** 2
            wanted = int(min(1.2 * needed, done * budget / spent, _MOST_EPISODES))
            if needed <= done or wanted < max(1.2 * done, done + n / 2):
                occupancy = recorder.finish(returns)
                return Rollouts(value, error, returns, evened, terminated, first, members, occupancy, spare)


def hurried(sim: BatchedSimulator) -> BatchedSimulator:
    """The same simulator, as if it were dearer. Every budget is in step cost, so each buys fewer steps."""
    dearer: Any = copy.copy(sim)
    dearer.step_cost, dearer.reset_cost = sim.step_cost * _HURRY, sim.reset_cost * _HURRY
    return dearer


def _batch_sizes(first_look: int, largest: int) -> Iterator[int]:
    """The same for every policy: a batch of another size would deal its random numbers to other episodes."""
    done, smallest = 0, math.ceil(first_look / math.ceil(first_look / largest))
    while True:
        yield (size := min(max(done, smallest), largest))
        done += size


def member_spread(returns: Array, members: Array, *, beyond_luck: bool = False) -> float:
    """The standard deviation of the members' values, less what rollout noise alone would give them.

    `beyond_luck` also takes off that noise's own scatter, so that members who agree usually give zero.
    """
    groups = [group for member in np.unique(members) if len(group := returns[members == member]) > 1]
    if len(groups) < 2:
        return 0.0
    between = np.var([group.mean() for group in groups], ddof=1)
    noise = np.mean([group.var(ddof=1) / len(group) for group in groups])
    return float(np.sqrt(max(between - noise * (1 + beyond_luck * math.sqrt(2 / (len(groups) - 1))), 0)))


def dry_run(policy: Policy, sim: BatchedSimulator, rng: np.random.Generator) -> None:
    """Take one step, so that a policy or simulator that does not work is reported before any long fit."""
    n = min(sim.max_batch, 7)
    state, observation = sim.reset(n, rng)
    sim.step(state, policy.act(policy.reset(n), observation, rng)[1], rng, np.ones(n, bool))


class _Episodes:
    """One batch of episodes, and the only holder of their simulator state."""

    def __init__(self, state: Any, first: Array, numbers: Array) -> None:
        self._state, self._first, self._numbers = state, first, numbers
        self.returns, self.terminated = np.zeros(len(first)), np.zeros(len(first), bool)

    def run(
        self,
        policy: Policy,
        sim: BatchedSimulator,
        objective: Objective,
        for_simulator: np.random.Generator,
        for_policy: np.random.Generator,
        recorder: OccupancyRecorder,
        advance: Advance,
    ) -> float:
        """Play them to the end, and say what that cost."""
        observation, n = self._first.copy(), len(self._first)
        memory, alive, spent = policy.reset(n), np.ones(n, bool), 0.0
        for time in range(objective.steps):
            memory, action = policy.act(memory, observation, for_policy)
            self._state, following, reward, terminated = sim.step(self._state, action, for_simulator, alive)
            recorder.record(
                time, alive, self._numbers, self.returns, observation, action, reward, following, terminated
            )
            self.returns[alive] += objective.gamma**time * reward[alive]
            cost = alive.sum() * sim.step_cost + n * IDLE_COST
            spent += cost
            advance(cost)
            alive = alive & ~terminated
            if not alive.any():
                break
            # A finished copy keeps its last live observation: the policy is never shown what lies beyond.
            observation[alive] = following[alive]
        self._state, self.terminated = None, ~alive
        return spent
