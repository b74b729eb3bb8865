"""Run a policy in a simulator until its mean return is known well enough."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.budget import FULL, Budget
from offenv.core.metrics import RETURN, TERMINATION
from offenv.core.objective import Objective
from offenv.core.progress import stage
from offenv.core.protocols import BatchedSimulator, Policy
from offenv.rollouts.control_variate import StartControlVariate
from offenv.rollouts.metrics import STANDARD_METRICS, Metrics, StepBatch, Tally
from offenv.rollouts.occupancy import Occupancy, OccupancyRecorder
from offenv.rollouts.scale import Earnings, return_scale
from offenv.rollouts.starts import begin
from offenv.rollouts.worst import Trajectory, TrajectoryRecorder, lowest

BESIDE_THE_REST = 0.25  # noise of this share of the other errors widens the interval by 3%
_FEWEST_EPISODES, _MOST_EPISODES = 64, 200_000
_LARGEST_BATCH = 4096
IDLE_COST = 0.3  # nominal microseconds to carry a finished copy through one more step of its batch


@dataclass(frozen=True, eq=False)
class Rollouts:
    """Simulated episodes of one policy. The arrays have a row for each episode."""

    value: float  # the mean of `adjusted_returns`
    standard_error: float
    metrics: dict[str, Array]
    adjusted_returns: Array  # after the control variate on the initial state
    first_observations: Array
    members: Array  # which ensemble member ran each episode; zeros for a plain simulator
    occupancy: Occupancy
    # The control variate at each further start. Their mean is part of every adjusted return.
    extra_start_values: Array = field(default_factory=lambda: np.zeros(1))
    worst: tuple[Trajectory, ...] = ()
    spent: float = 0.0  # of an allowance

    @property
    def returns(self) -> Array:
        return self.metrics[RETURN]

    @property
    def terminated(self) -> Array:
        return self.metrics[TERMINATION] > 0

    def mean_of(self, metric: str) -> tuple[float, float]:
        """Return a metric's mean, and the standard error of that."""
        if metric == RETURN:
            return self.value, self.standard_error
        episodes = self.metrics[metric]
        return float(episodes.mean()), float(episodes.std(ddof=1) / math.sqrt(len(episodes)))


def roll_out(
    policy: Policy,
    sim: BatchedSimulator,
    objective: Objective,
    rng: np.random.Generator,
    budget: Budget = FULL,
    *,
    allowance: float | None = None,
    precision: float = 0.003,
    metrics: Metrics = STANDARD_METRICS,
    other_error: float = 0.0,
    fewest: int | None = None,
    label: str = "Simulating",
) -> Rollouts:
    """Add batches of episodes until the standard error is small, or the allowance is spent.

    Small is `precision` times the return's scale, or little beside `other_error`, which is what else widens
    the interval. The allowance is `budget.rollouts` by default, and gives way to the `fewest` episodes. The
    simulator's random numbers are apart from the policy's, so policies that are run with one seed have common
    random numbers.
    """
    allowance, step_cost = allowance or budget.rollouts, budget.step_cost(sim, policy.step_cost)
    most = min(budget.max_rollouts or _MOST_EPISODES, _MOST_EPISODES)
    width = int(np.prod(sim.spec.observation_space.shape or (1,)))
    recorder = OccupancyRecorder(objective.gamma, width, rng.spawn(1)[0])
    control_variate = StartControlVariate(sim, objective.starts, budget, rng, fewest or 0)
    batches: list[tuple[Array, ...]] = []
    worst: list[Trajectory] = []
    done, spent = 0, 0.0

    def run_batch(n: int) -> Iterator[float]:
        """Play `n` episodes to their end, and yield what each step cost."""
        for_starts, for_simulator, for_policy = rng.spawn(3)
        state, first = begin(sim, n, objective.starts, for_starts)
        tally, courses = Tally(metrics, n, objective.gamma, sim), TrajectoryRecorder(first, objective.steps)
        returns = tally.totals[RETURN]
        batches.append((first, _members(state, n), *tally.totals.values()))
        observation, memory, alive = first.copy(), policy.reset(n), np.ones(n, bool)
        for time in range(objective.steps):
            memory, action = policy.act(memory, observation, for_policy)
            state, reached, reward, terminated = sim.step(state, action, for_simulator, alive)
            step = StepBatch(observation, action, reward, reached, terminated)
            recorder.record(time, alive, done + np.arange(n), returns, step)
            tally.add(time, alive, step, state)
            courses.record(time, alive, reached, terminated, time == objective.steps - 1)
            yield alive.sum() * step_cost + n * IDLE_COST
            alive = alive & ~terminated
            if not alive.any():
                break
            # A finished copy keeps its last live observation: the policy is never shown what lies beyond.
            observation[alive] = reached[alive]
        worst.extend(courses.worst(returns, done))

    # The first look is large enough that a rare failure is not mistaken for no spread at all.
    wanted = min(int(np.clip(allowance / 4 / (objective.steps * step_cost), _FEWEST_EPISODES, 2048)), most)
    wanted = max(wanted, fewest or 0)
    sizes = _batch_sizes(wanted, min(sim.max_batch, _LARGEST_BATCH))
    n, ceiling = next(sizes), math.inf
    with stage(label, max(allowance, wanted * objective.steps * step_cost)) as advance:
        while True:
            while 0 < n <= ceiling - done and (done + n / 2 <= wanted or done < (fewest or 0)):
                for cost in run_batch(n):
                    spent += cost
                    advance(cost)
                done += n
                n = min(next(sizes), (budget.max_rollouts or sys.maxsize) - done)
            first, members, *totals = map(np.concatenate, zip(*batches, strict=True))
            found = dict(zip(metrics, totals, strict=True))
            adjusted, extra = control_variate(first, found[RETURN])
            value = float(adjusted.mean())
            error = float(np.sqrt(adjusted.var(ddof=1) / done + extra.var() / len(extra)))
            occupancy = recorder.finish(found[RETURN])
            scale = return_scale(objective, Earnings.of_rollouts(occupancy, found[RETURN]))
            needed = done * (error / max(precision * scale, BESIDE_THE_REST * other_error, 1e-12)) ** 2
            affordable = min(done * allowance / spent, most)
            wanted = int(min(1.2 * needed, affordable))
            # Past its limit the control variate is lost, and more episodes may not make up for that.
            pays = len(extra) > 1 and error < found[RETURN].std() / math.sqrt(affordable)
            ceiling = control_variate.most_episodes if pays else math.inf
            if needed <= done or wanted < max(1.2 * done, done + n / 2) or done + n > ceiling:
                return Rollouts(
                    value, error, found, adjusted, first, members, occupancy, extra, lowest(worst), spent
                )


def _members(state: Any, n: int) -> Array:
    """Return each copy's ensemble member, or zeros for a simulator that is no ensemble."""
    return getattr(state, "members", np.zeros(n, int))


def _batch_sizes(first_look: int, largest: int) -> Iterator[int]:
    """Yield batch sizes that are the same for every policy, so that they share their random numbers."""
    done, smallest = 0, math.ceil(first_look / math.ceil(first_look / largest))
    while True:
        yield (size := min(max(done, smallest), largest))
        done += size


def member_spread(returns: Array, members: Array) -> float:
    """Estimate the standard deviation of the members' values, less what rollout noise alone would give it."""
    groups = [group for member in np.unique(members) if len(group := returns[members == member]) > 1]
    if len(groups) < 2:  # with one episode each, the members' spread cannot be told from that of episodes
        return float(returns.std(ddof=1)) if np.ptp(members) else 0.0
    between = np.var([group.mean() for group in groups], ddof=1)
    noise = np.mean([group.var(ddof=1) / len(group) for group in groups])
    return float(np.sqrt(max(between - noise, 0)))


def dry_run(
    policy: Policy, sim: BatchedSimulator, rng: np.random.Generator, metrics: Metrics = STANDARD_METRICS
) -> None:
    """Take one step, so that user code that does not work is reported before any long fit."""
    n = min(sim.max_batch, 7)
    state, observation = sim.reset(n, rng)
    action, alive = policy.act(policy.reset(n), observation, rng)[1], np.ones(n, bool)
    state, reached, reward, terminated = sim.step(state, action, rng, alive)
    Tally(metrics, n, 1.0).add(0, alive, StepBatch(observation, action, reward, reached, terminated), state)
