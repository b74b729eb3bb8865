"""Episodes that were simulated elsewhere, as if offenv had rolled them out."""

import numpy as np

from offenv.core.errors import InputError, warn
from offenv.core.metrics import RETURN
from offenv.core.objective import Objective
from offenv.core.protocols import Policy
from offenv.core.transitions import Transitions
from offenv.rollouts.metrics import Metrics, StepBatch, Tally, logged_steps
from offenv.rollouts.occupancy import OccupancyRecorder
from offenv.rollouts.run import Rollouts

_FEWEST_EPISODES = 10


def as_rollouts(
    steps: Transitions, objective: Objective, metrics: Metrics, rng: np.random.Generator, what: str
) -> Rollouts:
    """Turn recorded episodes into rollouts. `what` is how messages refer to them."""
    if steps.episodes < _FEWEST_EPISODES:
        raise InputError(
            f"{what} hold {steps.episodes} episodes. Simulate {_FEWEST_EPISODES} or more; hundreds are "
            "better."
        )
    terminated = steps.terminated[steps.first_rows + steps.lengths - 1]
    if (short := ~terminated & (steps.lengths < objective.steps)).any():
        raise InputError(
            f"{what} have an episode that stops after {steps.lengths[short].min()} of {objective.steps} "
            "steps "
            "without terminating. Mark terminations, simulate whole episodes, or give a shorter horizon."
        )
    recorder = OccupancyRecorder(objective.gamma, steps.observation[0].size, rng)
    tally = Tally(metrics, steps.episodes, objective.gamma)
    totals, returns = tally.totals, tally.totals[RETURN]
    for time, alive, step in logged_steps(steps, objective):
        episodes = np.flatnonzero(alive)
        living = StepBatch(*(column[episodes] for column in step))
        recorder.record(time, alive[episodes], episodes, returns[episodes], living)
        tally.add(time, alive, step)
    error, members = float(returns.std(ddof=1) / np.sqrt(len(returns))), np.zeros(len(returns), int)
    first = steps.observation[steps.first_rows]
    return Rollouts(float(returns.mean()), error, totals, returns, first, members, recorder.finish(returns))


def warn_if_anothers(policy: Policy, steps: Transitions, what: str) -> None:
    """Warn if recorded rollouts seem to be those of another policy.

    Only first steps are judged, where a policy has no memory yet, and only if it is deterministic there.
    """
    rows, rng = steps.first_rows[:256], np.random.default_rng(0)
    once, again = (policy.act(policy.reset(len(rows)), steps.observation[rows], rng)[1] for _ in range(2))
    agrees = np.isclose(once, steps.action[rows], 0.01, 0.01 * steps.action.std())
    if np.array_equal(once, again) and agrees.mean() < 0.8:
        warn(
            f"{what} do not begin with the actions that this policy takes. Check that they are its own, and "
            "give the action_space if the simulator clips them."
        )
