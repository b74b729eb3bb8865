"""Results by condition: the metrics of the episodes that start in each range of a command, goal or state."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import fdtrc

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code
from offenv.core.metrics import RETURN, Condition, MetricEstimate
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions
from offenv.core.words import suggestion
from offenv.rollouts.metrics import metric_scale
from offenv.rollouts.run import member_spread
from offenv.trust.evaluation import Evaluation
from offenv.trust.extrapolation import about_the_overlap, share_in_doubt
from offenv.trust.metrics import ModelledMetric

Columns = dict[str, Callable[[Array], Array]]  # each gives a number for every first observation

_RANGES, _MOST_VALUES = 4, 8  # a column with few values gets a row for each, and any other is cut in quarters
_FEWEST_EPISODES, _FEWEST_STEPS = 8, 20  # in a range, to show it and to measure its own overlap
# Unless the user names some, these many columns are shown, if they clearly explain this share of the return's
# variance. A command need only have a clear effect.
_MOST_COLUMNS, _FALSE_ALARMS, _EXPLAINED = 2, 1e-3, 0.25


def open_columns(by: Sequence[str] | Mapping[str, Any], spec: EnvSpec, logs: Transitions) -> Columns:
    """Check the option `by`: names of observation columns, or functions of a batch of first observations."""
    if isinstance(by, Mapping):
        columns: Columns = {name: partial(_of_function, name, each, spec) for name, each in by.items()}
        for column in columns.values():
            column(logs.observation[logs.first_rows])
        return columns
    known = _every_column(spec.observation_names) | _every_column(logs.observation_names)
    if unknown := [name for name in by if name not in known]:
        raise InputError(f"by names {unknown[0]!r}, which is no column. {suggestion(unknown[0], [*known])}")
    return {name: known[name] for name in by}


def by_condition(
    evaluation: Evaluation, modelled: dict[str, ModelledMetric], value: float, confidence: float
) -> tuple[Condition, ...]:
    """Break the metrics down. The returns are moved to average `value`, which has had more corrections."""
    problem, rollouts = evaluation.problem, evaluation.behind_the_value
    if evaluation.raw.rollouts is None:
        return ()
    columns = _telling_columns(evaluation) if problem.by is None else problem.by
    returns = modelled[RETURN].episodes
    modelled = modelled | {RETURN: replace(modelled[RETURN], episodes=returns - returns.mean() + value)}
    logged_starts, found = problem.logs.observation[problem.logs.first_rows], []
    for name, column in columns.items():
        values, simulated, logged = map(
            column, (rollouts.first_observations, evaluation.simulated.first_observations, logged_starts)
        )
        edges = _edges(values)
        own, plain, real = (np.searchsorted(edges, each) for each in (values, simulated, logged))
        parts = [k for k in range(len(edges) + 1) if np.sum(own == k) >= _FEWEST_EPISODES and k in plain]
        rows = [(own == k, plain == k) for k in parts]
        metrics = {key: list(_within(evaluation, each, rows, confidence)) for key, each in modelled.items()}
        for index, (k, (inside, _)) in enumerate(zip(parts, rows, strict=True)):
            ends = float(values[inside].min()), float(values[inside].max())
            estimates = {key: each[index] for key, each in metrics.items()}
            found.append(Condition(name, ends, float(inside.mean()), int(np.sum(real == k)), estimates))
    return tuple(found)


def _within(
    evaluation: Evaluation, whole: ModelledMetric, rows: list[tuple[Array, Array]], confidence: float
) -> Iterator[MetricEstimate]:
    """Estimate a metric in each range. Where the correction is larger, so is the model's error."""
    raw, overlap, members = evaluation.raw, evaluation.overlap, evaluation.behind_the_value.members
    moved = np.array([abs(whole.episodes[own].mean() - whole.simulated[plain].mean()) for own, plain in rows])
    for (own, plain), correction in zip(rows, moved, strict=True):
        episodes, inherited = whole.episodes[own], whole.inherited
        larger = max(correction / (math.sqrt(np.mean(moved**2)) or 1.0), 1.0)
        error = max(larger * whole.error, member_spread(episodes, members[own]))
        near = (
            (overlap.distance <= 1)[own[raw.occupancy.episode[overlap.rows]]] if _paired(evaluation) else ()
        )
        if len(near) >= _FEWEST_STEPS and (share := float(np.mean(near))) < overlap.share:
            inherited += (finding := about_the_overlap(raw, share),)
            at_stake = metric_scale(whole.metric, episodes) if finding.severity == "fatal" else correction
            error = math.hypot(error, (share_in_doubt(share) - share_in_doubt(overlap.share)) * at_stake)
        part = replace(whole, episodes=episodes, simulated=whole.simulated[plain], error=error)
        yield replace(part, inherited=inherited).estimate(confidence)


def _paired(evaluation: Evaluation) -> bool:
    """Return whether the overlap was measured on the very episodes that give the value."""
    return evaluation.raw.uses_logs and evaluation.behind_the_value is evaluation.raw.rollouts


def _telling_columns(evaluation: Evaluation) -> Columns:
    """Choose the columns whose start best explains the return, by a one-way analysis of variance."""
    rollouts, exogenous = evaluation.behind_the_value, evaluation.problem.sim.spec.exogenous
    columns, returns = _every_column(evaluation.problem.logs.observation_names), rollouts.returns
    centred, explained = returns - returns.mean(), {}
    if returns.std() <= 1e-9 * abs(returns.mean()):
        return {}
    for index, (name, column) in enumerate(columns.items()):
        values = column(rollouts.first_observations)
        group = np.unique(np.searchsorted(_edges(values), values), return_inverse=True)[1]
        between, within = int(group.max()), len(returns) - int(group.max()) - 1
        if between == 0 or within <= 0:
            continue
        share = float(np.sum(np.bincount(group, centred) ** 2 / np.bincount(group)) / np.sum(centred**2))
        chance = fdtrc(between, within, share / between / (max(1 - share, 1e-12) / within))
        if chance < _FALSE_ALARMS and (index in exogenous or share > _EXPLAINED):
            explained[name] = share
    return {name: columns[name] for name in sorted(explained, key=lambda n: -explained[n])[:_MOST_COLUMNS]}


def _edges(values: Array) -> Array:
    """Return the boundaries between ranges. Each belongs to the range below it."""
    distinct = np.unique(values)
    if len(distinct) <= _MOST_VALUES:
        return (distinct[1:] + distinct[:-1]) / 2
    return np.unique(np.quantile(values, np.arange(1, _RANGES) / _RANGES))


def _every_column(names: Sequence[str]) -> Columns:
    return {name: partial(_of_column, index) for index, name in enumerate(names)}


def _of_column(index: int, starts: Array) -> Array:
    return starts.reshape(len(starts), -1)[:, index]


def _of_function(name: str, function: Any, spec: EnvSpec, starts: Array) -> Array:
    advice = "Give a function(obs) of a batch of first observations, with one finite number for each."
    with users_code(f"The condition {name!r}", advice):
        values = np.asarray(function(spec.as_given(starts)), np.float64)
    if values.shape != (len(starts),) or not np.isfinite(values).all():
        raise InputError(f"The condition {name!r} returned NaN, or the shape {values.shape}. {advice}")
    return values
