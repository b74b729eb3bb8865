"""Logged policies run in closed loop, each in a model fitted without it, against their real returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.metrics import RETURN
from offenv.core.objective import Objective
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.estimators.problem import Problem
from offenv.estimators.rivals import member_metrics
from offenv.grounding.alternatives import Validator
from offenv.rollouts.metrics import logged_metrics, metric_scale
from offenv.rollouts.scale import Earnings, return_scale

_MOST_POLICIES = 8
_FEWEST_RUNS, _MOST_RUNS = 16, 1024  # of each policy


@dataclass(frozen=True)
class Check:
    """One logged policy's mean of one metric, from the starts of its real episodes."""

    name: str
    metric: str
    predicted: float
    real: float
    noise: float  # the standard error of the difference, were the model right
    scale: float


def whole_episodes(logs: Transitions, objective: Objective) -> Array:
    """Return whether each episode ran to its end or to the horizon."""
    return logs.terminated[logs.last_rows] | objective.reached_by(logs.lengths)


def check_in_closed_loop(problem: Problem, validator: Validator) -> tuple[Check, ...]:
    """Check the given policies that have whole episodes in the logs, unless those are all the logs."""
    logs, objective, checks = problem.logs, problem.objective, []
    whole = whole_episodes(logs, objective) & logs.return_known
    own = {name: np.array([each == name for each in logs.controllers]) for name in problem.policies}
    names = [name for name, at in own.items() if name and at.any() and whole[at].all() and not at.all()]
    for name in map(str, stream(problem.seed, "closed loop").permutation(sorted(names))[:_MOST_POLICIES]):
        policy, episodes = problem.policies[name], np.flatnonzero(own[name])
        cost = objective.steps * problem.budget.step_cost(validator.model.wrap(problem.sim), policy.step_cost)
        runs = min(
            max(problem.budget.closed_loop / cost, _FEWEST_RUNS), problem.budget.max_rollouts or _MOST_RUNS
        )
        starts = logs.observation[logs.first_rows[episodes]]
        members = np.resize(validator.members[episodes], max(int(min(runs, _MOST_RUNS)) // len(episodes), 2))
        modelled = member_metrics(problem, policy, validator.model, starts, members)
        its_logs = logs.beginnings(episodes, len(logs))
        for metric, real in logged_metrics(problem.metrics, its_logs, objective).items():
            predicted, scale = modelled[metric], metric_scale(problem.metrics[metric], real)
            if metric == RETURN:
                scale = return_scale(objective, Earnings.of_logs(its_logs, objective))
            # Against this policy's own values, so that a miss on a good one does not swamp a poor one.
            scale, noise = max(scale, abs(real.mean() - predicted.mean())), paired_miss(real, predicted)[1]
            checks.append(Check(name, metric, float(predicted.mean()), float(real.mean()), noise, scale))
    return tuple(checks)


def paired_miss(real: Array, predicted: Array) -> tuple[float, float]:
    """Return the mean of the real returns less their predictions, `(episodes, repeats)`, and its noise.

    A few equal returns do not show that there is no scatter, so the model's own counts as one more episode.
    """
    missed, scatter = real - predicted.mean(axis=1), predicted.var(axis=1, ddof=1).mean()
    squares = np.sum((missed - missed.mean()) ** 2) + scatter * (1 + 1 / predicted.shape[1])
    return float(missed.mean()), math.sqrt(squares) / len(real)


def unexplained_share(checks: Sequence[Check]) -> float:
    """Return the root mean squared miss that noise clearly does not explain, as a share of the scale."""
    shares = np.array([(each.real - each.predicted, each.noise) for each in checks]).reshape(-1, 2)
    missed, noise = (shares / np.array([each.scale or np.inf for each in checks])[:, None]).T
    excess = np.sum(missed**2 - noise**2) - 2 * np.sqrt(2 * np.sum(noise**4))  # less two standard errors
    return math.sqrt(max(excess, 0) / max(len(checks), 1))
