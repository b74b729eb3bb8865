"""Hypotheses that are fitted: match the logged columns to what the simulator says they should hold."""

import math
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np
from gymnasium.spaces import Box
from scipy.optimize import linear_sum_assignment

from offenv.checks.set_up.hypothesis import ROLES, UNITS, Hypothesis, is_unit, rounded
from offenv.checks.set_up.layout import Layout, correlation, paired_with_rates
from offenv.checks.set_up.motors import MOST_GAIN, PROBE, most_bias
from offenv.checks.set_up.replays import FLOOR, Replays, Steps, inward, loss, spans
from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions
from offenv.logs.column_conversion import ColumnConversion
from offenv.rollouts.replay import replay

_DELAYS = (-1.0, 0.0, 0.5, 1.0, 1.5, 2.0)  # in steps
_NEAR = math.log(1.35)  # a fitted factor this near to a unit, or to 1, is that unit and a real gap
_SLIP = math.log(1.7)  # wheels that slip, or a filter, can put a position and its rate this far apart
_RELATED = 0.5  # with less correlation, a slope says only that these are the wrong actions
_FEW_PAIRS = 4  # so few that every order may be tried
_LOST = 0.5  # with a median error over this, the mean action is a better start than the logged ones
_STAYING = 0.05  # a match must be this much closer to move a column, on a scale from 0 to 1
_ROUND_SCALES = np.outer(10.0 ** np.arange(-3, 4), [1, 2, 2.5, 3, 4, 5]).ravel()
_PERIODS = np.geomspace(0.05, 20, 241)


def delays(spec: EnvSpec) -> list[float]:
    return [delay for delay in _DELAYS if delay.is_integer() or isinstance(spec.action_space, Box)]


def of_actions(replays: Replays, layout: Layout, current: Hypothesis) -> Iterator[Hypothesis]:
    """Solve for the action that each step implies, and regress it on the logged ones."""
    spec, judged = replays.sim.spec, replays.steps(current).judged
    if not isinstance(space := spec.action_space, Box) or judged.sum() < 3:
        return
    implied, columns = _implied_actions(replays, current, space)[judged], list(range(space.shape[0]))

    def matching(hypothesis: Hypothesis) -> tuple[Array, Array]:
        """Return the logged action that is most like each implied one, and their correlations."""
        fit = correlation(implied, hypothesis.commands(replays.logs)[judged])
        sources = linear_sum_assignment(-np.abs(fit) - _STAYING * np.eye(len(fit)))[1]
        return sources, fit[columns, sources]

    # In a periodic gait, one leg looks like another at the wrong delay.
    delayed = [replace(current, delay=delay) for delay in delays(spec)]
    timed = max(delayed, key=lambda each: np.abs(matching(each)[1]).sum())
    for each in dict.fromkeys([timed, current]):
        moved = replace(each, action=each.action.moved(columns, matching(each)[0].tolist()))
        yield moved
        yield from _regressed(implied, moved.commands(replays.logs)[judged], space, layout, moved)
    yield from _regressed(implied, current.commands(replays.logs)[judged], space, layout, current)


def _regressed(
    implied: Array, logged: Array, space: Box, layout: Layout, current: Hypothesis
) -> Iterator[Hypothesis]:
    """Fit each action's sign, then a scale for all or for each, then an offset."""
    columns, scale = range(logged.shape[1]), np.abs(current.action.scale)
    fit = np.diag(correlation(implied, logged))
    slopes = fit * implied.std(axis=0) / (logged.std(axis=0) + 1e-20)
    signs, sizes = np.where(slopes < 0, -1, 1), np.where(slopes == 0, 1, np.abs(slopes))
    yield replace(current, action=current.action.scaled(columns, signs))
    for size in (np.median(sizes), sizes) if np.median(np.abs(fit)) > _RELATED else ():
        for tidy in _tidy_action_scales(scale * size, layout):
            total = np.where(np.abs(np.log(size)) < _NEAR, scale, tidy)
            factors = signs * total / scale
            scaled, offset = (
                current.action.scaled(columns, factors),
                np.mean(implied - factors * logged, axis=0),
            )
            yield replace(current, action=scaled)
            if np.any(np.abs(offset) > most_bias(layout) * spans(space, implied)):
                yield replace(current, action=scaled.shifted(columns, rounded(offset, 3)))


def _implied_actions(replays: Replays, current: Hypothesis, space: Box) -> Array:
    """Take one Gauss-Newton step on each row's action."""
    if np.median(replays.errors(current)) > _LOST:
        mean = replays.actions(current).mean(axis=0)
        current = replace(current, action=ColumnConversion.of(current.action.order, 0, mean))
    steps, actions = replays.steps(current), replays.actions(current)
    change, width = inward(space, actions, PROBE), actions.shape[1]
    effects = np.stack([replays.effect(current, change * one) for one in np.eye(width)], axis=-1)
    weights = 1 / (steps.motion * np.sqrt(steps.errors() + FLOOR))
    design, wanted = weights[:, None] * effects, weights * (steps.real - steps.predicted)
    normal = design.swapaxes(1, 2) @ design
    # An action with no effect in a row, as when its motor is saturated, stays as it is there.
    normal += np.diag(0.01 * np.diag(normal.mean(axis=0)) + 1e-12)
    amounts = np.linalg.solve(normal, np.einsum("rca,rc->ra", design, wanted)[..., None])[..., 0]
    return actions + change * np.clip(amounts, -1 / PROBE, 1 / PROBE)


def _tidy_action_scales(fitted: Array, layout: Layout) -> Iterator[Array]:
    """Yield the nearest round numbers, and then the nearest units. What a real motor could be is 1."""
    real = np.abs(np.log(fitted)) < (_NEAR if layout.servos else math.log(MOST_GAIN))
    for known in (_ROUND_SCALES, np.array(UNITS)):
        gaps = np.abs(np.log(fitted[:, None] / known))
        tidy = np.where(gaps.min(axis=1) < _NEAR, known[gaps.argmin(axis=1)], rounded(fitted, 2))
        yield np.where(real, 1.0, tidy)


def open_loop(
    sim: BatchedSimulator, beginnings: Transitions, current: Hypothesis, rng: np.random.Generator
) -> Array | None:
    """Return the observations that the logged actions lead to from a reset; None if the simulator fails."""
    try:
        actions = current.actions(beginnings, sim.spec)[None]
        return replay(sim, beginnings, actions, rng, lambda predicted, *_: predicted).start[0]
    except InputError:
        return None


def of_order(
    beginnings: Transitions, simulated: Array, layout: Layout, current: Hypothesis
) -> Iterator[Hypothesis]:
    """Match each simulated column of an open-loop run to the logged one that is most like it."""
    logged, within = current.observations(beginnings.observation), beginnings.time[1:] > 0
    if not within.any():
        return
    levels, steps = (simulated, logged), [np.diff(each, axis=0)[within] for each in (simulated, logged)]
    likeness, conversion = (_likeness(*levels) + _likeness(*steps)) / 2, current.observation
    groupings = [np.arange(len(conversion))[None]]
    if len(joints := sorted(layout.joints.values())) > 1:  # a joint's position and velocity move together
        groupings.insert(0, np.reshape(layout.with_rates(joints), (2, -1)))
    for groups in groupings:
        fit = np.mean([likeness[np.ix_(group, group)] for group in groups], axis=0)
        for closeness in (fit, np.abs(fit)):
            sources = linear_sum_assignment(-closeness - _STAYING * np.eye(len(fit)))[1]
            signs = np.sign(fit * closeness + 1e-20)[np.arange(len(fit)), sources]
            for part in (np.arange(len(fit)), *_cycles(sources)):
                columns = groups[:, part].ravel().tolist()
                moved = conversion.moved(columns, groups[:, sources[part]].ravel().tolist())
                yield replace(current, observation=moved.scaled(columns, np.tile(signs[part], len(groups))))


def of_pairs(replays: Replays, layout: Layout, current: Hypothesis) -> Iterator[Hypothesis]:
    """Find positions and their rates by how they move, and put them where the simulator has such."""
    logs, conversion = replays.logs, current.observation
    before, after = (conversion(each[replays.judged]) for each in (logs.observation, logs.next_observation))
    found = paired_with_rates(replays.sim.spec, before, after, {})
    if not found or len(found) > len(layout.rates):
        return
    logged, simulated = (np.array(list(each.items())) for each in (found, layout.rates))
    nearest = linear_sum_assignment(np.sum(logged[:, None] != simulated, axis=-1))[1]
    for places in permutations(nearest) if len(nearest) <= _FEW_PAIRS else [nearest]:
        columns, sources = simulated[list(places)].ravel().tolist(), logged.ravel().tolist()
        displaced, vacated = sorted({*columns} - {*sources}), sorted({*sources} - {*columns})
        yield replace(current, observation=conversion.moved(columns + vacated, sources + displaced))


def _likeness(first: Array, second: Array) -> Array:
    """Compare each column of one with each of the other: 1 if they are equal, and -1 if opposite."""
    return 2 * first.T @ second / (np.add.outer(np.sum(first**2, axis=0), np.sum(second**2, axis=0)) + 1e-20)


def _cycles(sources: Array) -> Iterator[Array]:
    left = set(np.flatnonzero(sources != np.arange(len(sources))).tolist())
    while left:
        cycle = [min(left)]
        while sources[cycle[-1]] != cycle[0]:
            cycle.append(int(sources[cycle[-1]]))
        left -= set(cycle)
        yield np.array(cycle)


def of_scales(steps: Steps, layout: Layout, current: Hypothesis, suspects: list[int]) -> Iterator[Hypothesis]:
    """Rescale a column that moves too far or too little for the simulator, or else its rate."""
    real, predicted = (np.abs(each[steps.judged]).sum(axis=0) for each in (steps.real, steps.predicted))
    for column in (each for each in suspects if real[each] and predicted[each]):
        factor = predicted[column] / real[column]
        groups = [([column], factor)]
        if (rate := layout.rates.get(column)) is not None:
            groups.append(([rate], 1 / factor))
        groups += [([position, rate], factor) for position, rate in layout.rates.items() if rate == column]
        for columns, fitted in groups:
            scale = abs(current.observation.scale[columns[0]])
            if is_unit(scale) and abs(math.log(fitted)) < (_SLIP if scale == 1 else _NEAR):
                continue
            for total in _tidy_scales(scale * fitted):
                yield replace(current, observation=current.observation.scaled(columns, total / scale))


def _tidy_scales(fitted: float) -> list[float]:
    """Return the units that are near, or else the factor itself."""
    return [unit for unit in (1, *UNITS) if abs(math.log(fitted / unit)) < _NEAR] or [float(f"{fitted:.3g}")]


def snapped(current: Hypothesis) -> Iterator[Hypothesis]:
    """Put the next unit up, or down, in the place of a factor that is none."""
    for role in ROLES:
        conversion = current.of(role)
        sizes = np.where(conversion.offset, 1, rounded(np.abs(conversion.scale), 12))
        for size in (each for each in sorted(set(sizes.tolist())) if not is_unit(each)):
            columns, units = np.flatnonzero(sizes == size).tolist(), sorted(UNITS)
            at = bisect(units, size)
            for unit in units[max(at - 1, 0) : at + 1]:
                yield current.converting(role, conversion.scaled(columns, unit / size))


def of_period(steps: Steps, current: Hypothesis) -> Iterator[Hypothesis]:
    """Find the one factor on the simulator's motion that fits best, as another control period would."""
    predicted = steps.predicted / current.period
    factor = min(_PERIODS, key=lambda factor: loss(steps.predicting(factor * predicted).errors()))
    if abs(math.log(factor)) > _NEAR:
        yield replace(current, period=float(factor))
