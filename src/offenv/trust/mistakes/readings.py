"""Other ways to read the logs: each undoes one mistake, and says what it was."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec, clip_to
from offenv.core.transitions import Transitions
from offenv.core.words import listed

_DEGREES = 180 / math.pi
_UNITS = (_DEGREES, 1000.0, 100.0, 10.0, 2 * math.pi)
_SLIGHT = (2.0, 3.5)  # a real difference in gearing or length could look like these
_GAINS = (0.25, 0.35, 0.5, 0.7, 1.4, 2.0, 2.8, 4.0)


@dataclass(frozen=True, eq=False)
class Reading:
    logs: Transitions
    reason: str
    fatal: bool = True
    gain: float = 6.0  # by which some column's squared error must fall for this to be believed
    like_a_motor: bool = False  # a stronger motor would explain the same, but not why the range is just so


def real_gaps(logs: Transitions, spec: EnvSpec) -> Iterator[Transitions]:
    """Stronger or weaker motors. A mistake must explain the logs better than these."""
    if isinstance(spec.action_space, Box):
        width = logs.action.shape[1]
        for moved in np.unique(np.vstack([np.ones(width), np.eye(width)]), axis=0)[::-1]:
            yield from (_acting(logs, spec, logs.action * gain**moved) for gain in _GAINS)


def shifted(logs: Transitions, spec: EnvSpec) -> Iterator[Reading]:
    rows, names = np.arange(len(logs)), listed(logs.action_names)
    last = (logs.first_rows + logs.lengths - 1)[logs.episode]
    yield Reading(
        _acting(logs, spec, logs.command[np.minimum(rows + 1, last)]),
        f"The actions ({names}) look shifted by a step: each step is explained by the next row's action. "
        "Put each action on the row of the observation that it was chosen from.",
        gain=2.5,
    )


def delayed(logs: Transitions, spec: EnvSpec) -> Reading:
    return Reading(
        _acting(logs, spec, logs.command[np.arange(len(logs)) - (logs.time > 0)]),
        f"Each step is explained by the previous row's action ({listed(logs.action_names)}). That is taken "
        "as a real delay. If the actions are only shifted by a step in the logs, shift them back.",
        fatal=False,
        gain=2.5,
    )


def stretched(logs: Transitions, spec: EnvSpec, extremes: Array) -> Iterator[Reading]:
    """`extremes` are the least and greatest command in the whole of the logs."""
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
        reading = Reading(_acting(logs, spec, meant), reason, like_a_motor=True)
        yield replace(reading, gain=2.5) if 0.98 < reach <= 1 else reading  # just filling the range is a clue


def of_actions(logs: Transitions, spec: EnvSpec) -> Iterator[Reading]:
    command, names = logs.command, logs.action_names
    if not isinstance(spec.action_space, Box):
        return
    for factor in (*_UNITS, *(1 / unit for unit in _UNITS)):
        reason = f"The actions look unscaled. {_rescaled(names, factor)}"
        yield Reading(_acting(logs, spec, command / factor), reason)
    for column in range(len(names)):
        flipped = command * np.where(np.arange(len(names)) == column, -1, 1)
        yield Reading(_acting(logs, spec, flipped), _rescaled([names[column]], -1))
    for pair in combinations(range(len(names)), 2):
        yield Reading(_acting(logs, spec, _swap(command, pair)), _swapped(names, pair))


def of_observations(logs: Transitions, suspects: Array, simulated: Array) -> Iterator[Reading]:
    """`simulated` are observations that the simulator reached by itself."""
    names, both = logs.observation_names, (logs.observation, logs.next_observation)
    sizes = [np.sqrt(np.mean(each**2, axis=0)) + 1e-12 for each in (logs.observation, simulated)]

    def scaled(columns: Array, factor: float, fatal: bool = True) -> Reading:
        divisor = np.where(np.isin(np.arange(len(names)), columns), factor, 1)
        reason = _rescaled([names[column] for column in columns], factor)
        return Reading(_seeing(logs, *(each / divisor for each in both)), reason, fatal)

    units = (*_UNITS, *(1 / unit for unit in _UNITS))
    for factor in units:
        nearer = np.flatnonzero(np.abs(np.log(sizes[0] / sizes[1] / factor)) < abs(math.log(factor)) / 2)
        yield from (scaled(group, factor) for group in (nearer, suspects) if len(group) > 1)
    for pair in combinations(suspects.tolist(), 2):
        yield Reading(_seeing(logs, *(_swap(each, pair) for each in both)), _swapped(names, pair))
    for column in suspects[:, None]:
        yield from (scaled(column, factor) for factor in (-1, *units))
        yield from (scaled(column, factor**power, fatal=False) for factor in _SLIGHT for power in (1, -1))


def _rescaled(names: list[str] | tuple[str, ...], factor: float) -> str:
    subject = f"The column {names[0]} looks" if len(names) == 1 else f"The columns {listed(names)} look"
    if factor == -1:
        return f"{subject} flipped in sign. Use the simulator's direction in the logs."
    if math.isclose(max(factor, 1 / factor), _DEGREES):
        logged, simulated = ("degrees", "radians") if factor > 1 else ("radians", "degrees")
        return f"{subject} to be in {logged}, where the simulator uses {simulated}. Convert the logs."
    return f"{subject} rescaled: about {factor:.4g} times the simulator's. Check the units."


def _swapped(names: tuple[str, ...], pair: tuple[int, int]) -> str:
    return (
        f"The columns {names[pair[0]]} and {names[pair[1]]} look swapped. List the logs' columns in the "
        "simulator's order."
    )


def _swap(values: Array, pair: tuple[int, int]) -> Array:
    swapped = values.copy()
    swapped[:, pair] = values[:, pair[::-1]]
    return swapped


def _acting(logs: Transitions, spec: EnvSpec, command: Array) -> Transitions:
    return replace(logs, command=command, action=clip_to(spec.action_space, command))


def _seeing(logs: Transitions, observation: Array, next_observation: Array) -> Transitions:
    return replace(logs, observation=observation, next_observation=next_observation)
