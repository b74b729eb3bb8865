"""Score a generation of settings on the grounded ensemble."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.cores import serial_algebra
from offenv.core.errors import InputError, users_code
from offenv.core.metrics import RETURN
from offenv.core.protocols import Policy
from offenv.core.seeds import stream
from offenv.decisions.search import Settings
from offenv.estimators.rivals import member_metrics
from offenv.learning.folds import MEMBERS
from offenv.parallel.workers import Workers, in_order
from offenv.rollouts.metrics import RETURN_ALONE
from offenv.rollouts.starts import begin
from offenv.study import Fit, Study

_FEWEST_STARTS, _MOST_STARTS = 2, 8  # for each member, in a generation
_TASK_COST = 3e6  # nominal microseconds; settings share a batch up to this, since a small one costs as much


@dataclass(frozen=True)
class PolicyMaker:
    function: Callable[..., Any]

    def __call__(self, settings: Settings) -> Any:
        call = ", ".join(f"{name}={value:.4g}" for name, value in settings.items())
        with users_code(f"make_policy({call})", "It takes each setting by name, and returns a policy."):
            return self.function(**settings)


class Scorer:
    """Scores settings by their mean return over the members, less the members' disagreement.

    That is the root mean squared distance from the mean, of the members of the furthest model. The work is
    cut up by its nominal cost and not by the workers, so any number of those gives one result.
    """

    def __init__(self, workers: Workers, study: Any, fit: Any, make_policy: Any, start: Settings) -> None:
        """The `Study`, the `Fit` and the `PolicyMaker` are those that the workers share."""
        self._workers, self._shared = workers, (study, fit, make_policy)
        self._models, self._starts, self._together = in_order(
            workers, [(_sizes, *self._shared, start)], "Sizing"
        )[0]

    def __call__(self, population: Sequence[Settings], generation: int) -> list[float]:
        groups = [population[at : at + self._together] for at in range(0, len(population), self._together)]
        calls = [
            (_member_values, *self._shared, group, model, self._starts, generation)
            for model in range(self._models)
            for group in groups
        ]
        found = [each for group in in_order(self._workers, calls, "Trying settings") for each in group]
        scores = [_score(found[at :: len(population)]) for at in range(len(population))]
        if max(scores) == -math.inf:
            raise InputError(f"{found[0]} This happened with every setting tried. Narrow the ranges.")
        return scores


def _score(by_model: Sequence[Array | str]) -> float:
    own, *rivals = by_model
    if isinstance(own, str):
        return -math.inf
    values = np.array([own, *(each for each in rivals if not isinstance(each, str))])
    return float(own.mean() - np.sqrt(np.mean((values - own.mean()) ** 2, axis=1)).max())


def _sizes(study: Study, fit: Fit, make_policy: PolicyMaker, start: Settings) -> tuple[int, int, int]:
    """Return the number of models, of starts for each member, and of settings that share a batch."""
    problem, policy = study.problem(fit), study.open(make_policy(start))
    grounding, budget = problem.fits["grounding"], problem.budget
    sim, models = grounding.model.wrap(problem.sim), (grounding.model, *grounding.alternatives.rivals)
    cost = MEMBERS * problem.objective.steps * budget.step_cost(sim, policy.step_cost)  # of one start
    allowed = min(budget.tuning / cost, (budget.max_rollouts or math.inf) / (MEMBERS * len(models)))
    starts = int(np.clip(allowed, _FEWEST_STARTS, _MOST_STARTS))
    room = min(each.wrap(problem.sim).max_batch for each in models) / (starts * MEMBERS)
    return len(models), starts, max(int(min(_TASK_COST / (starts * cost), room)), 1)


def _member_values(
    study: Study,
    fit: Fit,
    make_policy: PolicyMaker,
    group: Sequence[Settings],
    model_number: int,
    count: int,
    generation: int,
) -> list[Array | str]:
    """Return each setting's value in each member of one model, or else why it could not run.

    All the settings of a generation share their `count` starts.
    """
    problem, purpose = replace(study.problem(fit), metrics=RETURN_ALONE), f"generation {generation}"
    grounding, rng = problem.fits["grounding"], stream(problem.seed, f"{purpose} starts")
    model = (grounding.model, *grounding.alternatives.rivals)[model_number]
    sizes = np.diff([*range(0, count, problem.sim.max_batch), count]).tolist()
    starts = np.concatenate([begin(problem.sim, n, problem.objective.starts, rng)[1] for n in sizes])

    def run(policies: list[Policy]) -> list[Array | str]:
        every, members = np.concatenate([starts] * len(policies)), np.arange(MEMBERS)
        try:
            returns = member_metrics(problem, _SideBySide(policies), model, every, members, purpose)[RETURN]
        except InputError as error:  # some settings drive the simulator or the policy to overflow
            return [run([each])[0] for each in policies] if policies[1:] else [str(error)]
        return list(returns.reshape(len(policies), count, MEMBERS).mean(axis=1))

    with serial_algebra():
        return run([study.open(make_policy(each)) for each in group])


class _SideBySide:
    """Policies that each drive an equal share of one batch."""

    has_memory, sees_images, step_cost = True, False, 0.0

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = policies

    def reset(self, n: int) -> list[Any]:
        return [each.reset(n // len(self._policies)) for each in self._policies]

    def act(self, memory: Any, observation: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        shares = zip(self._policies, memory, np.split(observation, len(memory)), strict=True)
        memories, actions = zip(*(each.act(own, seen, rng) for each, own, seen in shares), strict=True)
        return memories, np.concatenate(actions)

    def remember(self, memory: Any, command: Array) -> Any:
        shares = zip(self._policies, memory, np.split(command, len(memory)), strict=True)
        return [each.remember(own, taken) for each, own, taken in shares]
