"""Hypotheses about how the logs were meant: each undoes one mistake, and says what it was."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic, Severity
from offenv.core.spec import EnvSpec, clip_to
from offenv.core.transitions import Transitions
from offenv.core.words import listed

_DEGREES = 180 / math.pi
_UNITS = (_DEGREES, 1000.0, 100.0, 10.0, 2 * math.pi)
_SLIGHT = (2.0, 3.5)  # a real difference in gearing or length could look like these
_GAINS = (0.25, 0.35, 0.5, 0.7, 1.4, 2.0, 2.8, 4.0)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A possible mistake in the set-up, and the logs as they would be without it."""

    logs: Transitions  # with the mistake undone
    diagnostic: Diagnostic
    gain: float = 6.0  # by which some column's squared error must fall for this to be believed
    skip_gain_check: bool = False  # a stronger motor would explain the same, but not why the range is just so


def mistake(code: str, message: str, columns: Iterable[str], severity: Severity = "fatal") -> Diagnostic:
    return Diagnostic(code, message, severity, columns=tuple(columns))


def real_gaps(logs: Transitions, spec: EnvSpec) -> Iterator[Transitions]:
    """Yield the logs as stronger or weaker motors would have them. A mistake must do better."""
    if isinstance(spec.action_space, Box):
        width = logs.action.shape[1]
        for moved in np.unique(np.vstack([np.ones(width), np.eye(width)]), axis=0)[::-1]:
            yield from (_acting(logs, spec, logs.action * gain**moved) for gain in _GAINS)


def shifted(logs: Transitions, spec: EnvSpec) -> Hypothesis:
    """Suppose that each action was logged a row too late."""
    last = (logs.first_rows + logs.lengths - 1)[logs.episode]
    message = (
        f"The actions ({listed(logs.action_names)}) look shifted by a step: each step is explained by the "
        "next row's action. Put each action on the row of the observation that it was chosen from."
    )
    meant = _acting(logs, spec, logs.command[np.minimum(np.arange(len(logs)) + 1, last)])
    return Hypothesis(meant, mistake("shifted-actions", message, logs.action_names), gain=2.5)


def delayed(logs: Transitions, spec: EnvSpec) -> Hypothesis:
    """Suppose that each action was logged a row too early, which a real delay looks just like."""
    message = (
        f"Each step is explained by the previous row's action ({listed(logs.action_names)}). That is taken "
        "as a real delay. If the actions are only shifted by a step in the logs, shift them back."
    )
    meant = _acting(logs, spec, logs.command[np.arange(len(logs)) - (logs.time > 0)])
    return Hypothesis(meant, mistake("delayed-actions", message, logs.action_names, "note"), gain=2.5)


def stretched(logs: Transitions, spec: EnvSpec, extremes: Array) -> Iterator[Hypothesis]:
    """Yield the actions stretched to the action space. `extremes` are the logs' least and greatest."""
    space, command, (least, most) = spec.action_space, logs.command, extremes
    if not (isinstance(space, Box) and np.isfinite(span := space.high - space.low).all()):
        return
    reason = (
        f"The actions ({listed(logs.action_names)}) look unscaled: they run from {least.min():.3g} to "
        f"{most.max():.3g}, and fit the logs once stretched to the action space, {space.low.min():.3g} to "
        f"{space.high.max():.3g}. Log the actions in the simulator's units."
    )
    reach = np.abs(extremes).max()
    ranges = [(-1.0, 1.0), (0.0, 1.0)] if reach <= 1.5 else []
    if np.mean(command != logs.action) > 0.3:
        ranges += [(least, most), (-reach, reach)]
    for low, high in ranges:
        meant = space.low + span * (command - low) / np.maximum(high - low, 1e-12)
        hypothesis = Hypothesis(
            _acting(logs, spec, meant),
            mistake("unscaled-actions", reason, logs.action_names),
            skip_gain_check=True,
        )
        yield (
            replace(hypothesis, gain=2.5) if 0.98 < reach <= 1 else hypothesis
        )  # just filling the range is a clue


def of_actions(logs: Transitions, spec: EnvSpec) -> Iterator[Hypothesis]:
    """Yield the actions in other units, signs or orders."""
    command, names = logs.command, logs.action_names
    if not isinstance(spec.action_space, Box):
        return
    for factor in (*_UNITS, *(1 / unit for unit in _UNITS)):
        message = f"The actions look unscaled. {_rescaled(names, factor).message}"
        yield Hypothesis(_acting(logs, spec, command / factor), mistake("unscaled-actions", message, names))
    for column in range(len(names)):
        flipped = command * np.where(np.arange(len(names)) == column, -1, 1)
        yield Hypothesis(_acting(logs, spec, flipped), _rescaled([names[column]], -1))
    for pair in combinations(range(len(names)), 2):
        yield Hypothesis(_acting(logs, spec, _swap(command, pair)), _swapped(names, pair))


def of_observations(logs: Transitions, suspects: Array, simulated: Array) -> Iterator[Hypothesis]:
    """Yield the observations in other units, orders or signs. `simulated` are the simulator's own."""
    names, both = logs.observation_names, (logs.observation, logs.next_observation)
    sizes = [np.sqrt(np.mean(each**2, axis=0)) + 1e-12 for each in (logs.observation, simulated)]

    def scaled(columns: Array, factor: float, severity: Severity = "fatal") -> Hypothesis:
        divisor = np.where(np.isin(np.arange(len(names)), columns), factor, 1)
        found = replace(_rescaled([names[column] for column in columns], factor), severity=severity)
        return Hypothesis(_seeing(logs, *(each / divisor for each in both)), found)

    units = (*_UNITS, *(1 / unit for unit in _UNITS))
    for factor in units:
        nearer = np.flatnonzero(np.abs(np.log(sizes[0] / sizes[1] / factor)) < abs(math.log(factor)) / 2)
        yield from (scaled(group, factor) for group in (nearer, suspects) if len(group) > 1)
    for pair in combinations(suspects.tolist(), 2):
        yield Hypothesis(_seeing(logs, *(_swap(each, pair) for each in both)), _swapped(names, pair))
    for column in suspects[:, None]:
        yield from (scaled(column, factor) for factor in (-1, *units))
        yield from (scaled(column, factor**power, "warning") for factor in _SLIGHT for power in (1, -1))


def _rescaled(names: list[str] | tuple[str, ...], factor: float) -> Diagnostic:
    subject = f"The column {names[0]} looks" if len(names) == 1 else f"The columns {listed(names)} look"
    if factor == -1:
        return mistake(
            "flipped-sign", f"{subject} flipped in sign. Use the simulator's direction in the logs.", names
        )
    message = f"{subject} rescaled: about {factor:.4g} times the simulator's. Check the units."
    if math.isclose(max(factor, 1 / factor), _DEGREES):
        logged, simulated = ("degrees", "radians") if factor > 1 else ("radians", "degrees")
        message = f"{subject} to be in {logged}, where the simulator uses {simulated}. Convert the logs."
    return mistake("other-units", message, names)


def _swapped(names: tuple[str, ...], pair: tuple[int, int]) -> Diagnostic:
    both = [names[column] for column in pair]
    message = f"The columns {listed(both)} look swapped. List the logs' columns in the simulator's order."
    return mistake("swapped-columns", message, both)


def _swap(values: Array, pair: tuple[int, int]) -> Array:
    swapped = values.copy()
    swapped[:, pair] = values[:, pair[::-1]]
    return swapped


def _acting(logs: Transitions, spec: EnvSpec, command: Array) -> Transitions:
    return replace(logs, command=command, action=clip_to(spec.action_space, command))


def _seeing(logs: Transitions, observation: Array, next_observation: Array) -> Transitions:
    return replace(logs, observation=observation, next_observation=next_observation)
