"""How much of the gap between the simulator's return and the real one each fitted parameter explains.

The parameters are set to their fitted values one group after another, so the changes in return add up.
"""

import math
from collections.abc import Mapping
from itertools import chain

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import stdtrit

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.parameters import Contribution, FittedParameter, Parameter
from offenv.core.progress import stage
from offenv.core.protocols import Policy
from offenv.core.results import Estimate
from offenv.core.seeds import stream
from offenv.estimators.problem import Problem, RawEstimate
from offenv.grounding.corrected import FixedParameters
from offenv.grounding.fitted import fitted_values
from offenv.rollouts.paired import paired_returns
from offenv.rollouts.run import Rollouts
from offenv.rollouts.starts import begin

# Episodes for each setting of the parameters. Groups are lumped together until there are enough.
_FEWEST_EPISODES, _ENOUGH_EPISODES, _MOST_EPISODES = 4, 10, 1024
_CALL_COST = 100.0  # nominal microseconds for one step of a batch, however small


def contributions(
    problem: Problem, policy: Policy, simulated: Rollouts, raw: RawEstimate, estimate: Estimate
) -> tuple[Contribution, ...]:
    """Split `estimate.value - estimate.sim_value` among the groups that moved, and all other corrections.

    The result is empty if none moved, in a quick look, or if the allowance pays for too few episodes.
    """
    budget, steps = problem.budget, problem.objective.steps
    moved = _moved(estimate.parameters, problem.sim.free_parameters)
    if raw.model is None or raw.rollouts is None or budget.quick or not moved:
        return ()
    episode_cost = steps * budget.step_cost(problem.sim, policy.step_cost) + budget.reset_cost(problem.sim)
    affordable = int(budget.contributions / (_ENOUGH_EPISODES * episode_cost + steps * _CALL_COST))
    settings = min(max(affordable, 2), len(moved) + 1)  # the first is the nominal one
    episodes = int((budget.contributions / settings - steps * _CALL_COST) / episode_cost)
    episodes = min(episodes, budget.max_rollouts or _MOST_EPISODES, _MOST_EPISODES)
    if episodes < _FEWEST_EPISODES:
        return ()

    parts = [*moved[: settings - 2], tuple(chain(*moved[settings - 2 :]))]
    fitted, given, returns = fitted_values(raw.model), {}, []
    with stage("Explaining the gap", settings) as advance:
        for part in [(), *parts]:
            given |= {
                name: x for name, x in fitted.items() if (estimate.parameters[name].group or name) in part
            }
            try:  # every setting gets the same random numbers
                returns.append(
                    _returns(problem, policy, given, episodes, stream(problem.seed, "contributions"))
                )
            except InputError:  # user code may fail at a half-fitted setting, on which no estimate rests
                return ()
            advance(1)

    scale = float(stdtrit(episodes - 1, (1 + estimate.confidence) / 2))

    def contribution(names: tuple[str, ...], changes: Array, other_error: float = 0.0) -> Contribution:
        error = math.hypot(changes.std(ddof=1) / math.sqrt(episodes), other_error)
        return Contribution(names, float(changes.mean()), scale * error)

    unexplained = estimate.value - estimate.sim_value - (returns[-1] - returns[0])
    found = (
        *map(contribution, parts, np.diff(returns, axis=0)),
        contribution((), unexplained, math.hypot(simulated.standard_error, raw.rollouts.standard_error)),
    )
    return found if all(math.isfinite(each.value + each.half_width) for each in found) else ()


def _moved(fitted: Mapping[str, FittedParameter], declared: Mapping[str, Parameter]) -> list[tuple[str, ...]]:
    """Name the groups and lone parameters that moved: first those that did by the most interval widths.

    Those that trade off are kept together, since apart they would have large effects that cancel.
    """
    widths: dict[str, float] = {}
    for name, each in fitted.items():
        if each.value != each.nominal:
            own = abs(each.value - each.nominal) / max(each.interval[1] - each.interval[0], 1e-300)
            widths[each.group or name] = max(own, widths.get(each.group or name, 0))
    names = sorted(widths, key=lambda name: -widths[name])
    # A trade-off may name a group that has no entry of its own.
    aliases = [{name, declared[name].group if name in declared else None} for name in names]
    linked = np.array(
        [[not each.isdisjoint(fitted[name].trades_off_with) for each in aliases] for name in names]
    )
    labels = connected_components(linked, directed=False)[1] if names else []
    together: dict[int, tuple[str, ...]] = {}
    for name, label in zip(names, labels, strict=True):
        together[label] = (*together.get(label, ()), name)
    return list(together.values())


def _returns(
    problem: Problem, policy: Policy, values: Mapping[str, float], episodes: int, rng: np.random.Generator
) -> Array:
    sim, objective = FixedParameters(problem.sim, values), problem.objective
    return paired_returns(
        policy,
        sim,
        objective,
        episodes,
        lambda batch, rng: begin(sim, len(batch), objective.starts, rng),
        rng,
    )
