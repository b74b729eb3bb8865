"""Hypotheses one step from the current one: another convention for order, sign, unit, zero or frame."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations, product

import numpy as np
from gymnasium.spaces import Box

from offenv.checks.set_up.hypothesis import DEGREES, ROLES, UNITS, Hypothesis, rounded
from offenv.checks.set_up.layout import Layout, bounded
from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec
from offenv.core.transitions import Transitions
from offenv.logs.body_frame import FrameChange
from offenv.logs.column_conversion import ColumnConversion

_FEW_ACTIONS = 4  # so few that every order may be tried
_UNIT_LENGTH = 0.02  # how far a logged quaternion, or a cosine and sine, may be from it
_FEW_COLUMNS = 8  # so few that any may be tried as an angle
_HEADING = re.compile(r"(.*[\W_])?(yaw|heading|theta|psi|rooty)", re.IGNORECASE)
_ANGULAR = re.compile(r"ang|gyro|roll|pitch|yaw|heading|theta|omega|\.w[xyz]$", re.IGNORECASE)
_AXIS = re.compile(r"(.*?)([xyz])((?:_dot)?)")


class Conventions:
    """Each method yields the likeliest hypotheses first, since a slow simulator can try only a few."""

    def __init__(self, spec: EnvSpec, layout: Layout, beginnings: Transitions, current: Hypothesis) -> None:
        """`beginnings` are those of a few episodes."""
        self._spec, self._layout, self._current = spec, layout, current
        self._observations, self._first_rows = (
            current.observation(beginnings.observation),
            beginnings.first_rows,
        )
        self._commands = current.action(beginnings.command)
        continuous = [isinstance(each, Box) for each in (spec.observation_space, spec.action_space)]
        self._columns = list(range(len(current.observation) * continuous[0]))
        self._actions = list(range(len(current.action) * continuous[1]))

    def _with(
        self, observation: ColumnConversion | None = None, action: ColumnConversion | None = None
    ) -> Hypothesis:
        current = self._current
        return replace(
            current, observation=observation or current.observation, action=action or current.action
        )

    def _either_or_both(
        self, observation: ColumnConversion, action: ColumnConversion
    ) -> Iterator[Hypothesis]:
        yield from (self._with(observation, action), self._with(None, action), self._with(observation))

    def _actions_times(self, factor: float) -> ColumnConversion:
        """Leave alone actions that are within their bounds: to shrink them would only silence wrong ones."""
        space, conversion = self._spec.action_space, self._current.action
        if not isinstance(space, Box):
            return conversion
        within = np.median(np.abs(self._commands) / np.maximum(-space.low, space.high).clip(1e-12)) <= 1
        if factor < 1 and bounded(space).all() and within and not self._layout.servos:
            return conversion
        return conversion.scaled(self._actions, factor)

    def units(self, simulated: Array | None) -> Iterator[Hypothesis]:
        """Convert the columns whose name or size suggests a unit. `simulated` is an open-loop run, if any."""
        current, logged, layout = self._current, _size(self._observations), self._layout
        named = [
            at
            for at in self._columns
            if at in self._spec.angles or _ANGULAR.search(self._spec.observation_names[at])
        ]
        groups = [
            (1 / DEGREES, layout.with_rates(each)) for each in ([*named, *layout.joints.values()], named)
        ]
        together = [*map(list, layout.rates.items()), *self._named_vectors()]
        for unit, size in product(
            UNITS, [layout.size + 1e-12] + ([] if simulated is None else [_size(simulated)])
        ):
            nearer = np.abs(np.log(unit * logged / size)) < abs(math.log(unit)) / 2
            columns = [column for column in self._columns if nearer[column]]
            fellows = [column for group in together if nearer[group].any() for column in group]
            groups += [(unit, columns + fellows), (unit, columns)]
        for unit, group in groups:
            observation = current.observation.scaled(group, unit)
            yield from self._either_or_both(observation, self._actions_times(unit))
        yield from (self._with(current.observation.scaled(self._columns, unit)) for unit in UNITS)

    def other_units(self) -> Iterator[Hypothesis]:
        """Extend a unit that is in use to more columns, or put another in its place."""
        current = self._current
        seen, taken = (np.abs(current.of(role).scale) for role in ROLES)
        for scale in sorted({*rounded(np.append(seen, taken), 12).tolist()} - {1}):
            for group in (
                *self._named_vectors(),
                *map(list, self._layout.rates.items()),
                *([at] for at in self._columns),
            ):
                yield self._with(current.observation.scaled(group, scale / seen[group]))
            yield self._with(None, self._actions_times(scale / taken[0]))
            for unit in UNITS:
                columns, actions = (
                    np.flatnonzero(np.isclose(each, scale)).tolist() for each in (seen, taken)
                )
                yield self._with(
                    current.observation.scaled(columns, unit / scale),
                    current.action.scaled(actions, unit / scale),
                )

    def zeros(self) -> Iterator[Hypothesis]:
        """Move the columns whose logs all start elsewhere than the simulator does to its start."""
        layout, conversion = self._layout, self._current.observation
        if not self._columns:
            return
        firsts = self._observations[self._first_rows]
        start, spread, home = firsts.mean(axis=0), firsts.std(axis=0), layout.home
        far = np.abs(start - layout.start) > 3 * (spread + layout.start_spread) + 0.05 * layout.size
        far[list(self._spec.exogenous)] = False
        joints = sorted(layout.joints.values())
        if far[joints].any():
            yield self._with(conversion.shifted(joints, home[joints]))
        amounts = np.where(np.abs(start) < 0.1 * np.abs(home), home, rounded(layout.start - start, 3))
        columns = np.flatnonzero(far).tolist()
        for group in (columns, *([column] for column in columns)):
            yield self._with(conversion.shifted(group, amounts[group]))

    def joint_orders(self) -> Iterator[Hypothesis]:
        """List the joints by type and not by limb, or the reverse, or the limbs in another order."""
        current, layout = self._current, self._layout
        positions = np.array(sorted(layout.joints.values()), int)
        columns = layout.with_rates(positions.tolist())
        for order in _regular_orders(len(self._actions)):
            action = current.action.moved(self._actions, order.tolist())
            if len(positions) < len(order):
                yield self._with(None, action)
            else:
                sources = layout.with_rates(positions[order].tolist())
                yield from self._either_or_both(current.observation.moved(columns, sources), action)

    def blocks(self) -> Iterator[Hypothesis]:
        """Reorder a quaternion, put velocities before positions or between them, or swap two vectors."""
        conversion, rates = self._current.observation, self._layout.rates
        for columns, turn in product(self._quaternions(), (1, -1)):
            yield self._with(conversion.moved(columns, np.roll(columns, turn).tolist()))
        for positions in (list(rates), sorted(self._layout.joints.values())):
            columns = self._layout.with_rates(positions)
            pairs = np.reshape(columns, (2, -1))
            yield self._with(conversion.moved(columns, pairs[::-1].ravel().tolist()))
            for listing in (columns, pairs.T.ravel().tolist()):
                yield self._with(conversion.moved(listing, sorted(columns)))
        for first, second in combinations(self._named_vectors(), 2):
            yield self._with(conversion.moved(first + second, second + first))

    def axes(self) -> Iterator[Hypothesis]:
        """Invert a quaternion, or point a vector's axes the other way, as with z down in place of z up."""
        conversion, vectors = self._current.observation, self._named_vectors()
        parts = [columns[1:] for columns in self._quaternions()]
        yield from (self._with(conversion.scaled(columns, -1)) for columns in parts + vectors)
        for group, axes in product((vectors + parts, *([each] for each in vectors)), ((1, 2), (0, 1))):
            yield self._with(conversion.scaled([each[axis] for each in group for axis in axes], -1))

    def frames(self) -> Iterator[Hypothesis]:
        """Turn a vector by the logged orientation, into the world's frame or out of it."""
        frame = self._current.frame
        for orientation in [frame.orientation] if frame else self._orientations():
            change = frame or FrameChange(orientation)
            taken = {*orientation, *change.to_world, *change.to_body}
            for vector in (tuple(each) for each in self._vectors(change.dimensions) if not taken & {*each}):
                yield replace(self._current, frame=replace(change, to_world=change.to_world + vector))
                yield replace(self._current, frame=replace(change, to_body=change.to_body + vector))

    def signs(self, suspects: list[int]) -> Iterator[Hypothesis]:
        current, driver = self._current, {joint: action for action, joint in self._layout.joints.items()}
        yield self._with(None, current.action.scaled(self._actions, -1))
        for position in self._layout.rates:
            observation = current.observation.scaled(self._layout.with_rates([position]), -1)
            action = current.action.scaled([driver[position]] if position in driver else [], -1)
            yield from self._either_or_both(observation, action)
        yield from (self._with(None, current.action.scaled([action], -1)) for action in self._actions)
        yield from (self._with(current.observation.scaled([column], -1)) for column in suspects)

    def swaps(self, suspects: list[int]) -> Iterator[Hypothesis]:
        """Swap two joints, two actions or two columns. `suspects` are columns, the worst explained first."""
        current, layout = self._current, self._layout
        rank = {column: at for at, column in enumerate(suspects)}

        def suspicion(action: int) -> int:
            columns = layout.with_rates([layout.joints[action]]) if action in layout.joints else []
            return min((rank.get(column, len(rank)) for column in columns), default=0)

        for pair in _pairs(sorted(self._actions, key=suspicion)):
            joints = [layout.joints[each] for each in pair] if {*pair} <= layout.joints.keys() else []
            observation = current.observation.moved(
                layout.with_rates(joints), layout.with_rates(joints[::-1])
            )
            yield from self._either_or_both(observation, current.action.moved(pair, pair[::-1]))

    def column_swaps(self, suspects: list[int]) -> Iterator[Hypothesis]:
        yield from (
            self._with(self._current.observation.moved(pair, pair[::-1])) for pair in _pairs(suspects)
        )

    def column_units(self, suspects: list[int]) -> Iterator[Hypothesis]:
        """Convert one column, or move an angle's zero by a quarter or half of a turn."""
        conversion = self._current.observation
        for column in suspects:
            yield from (self._with(conversion.scaled([column], unit)) for unit in UNITS)
            if column in self._layout.rates or column in self._spec.angles:
                for angle in (math.pi, -math.pi, math.pi / 2, -math.pi / 2):
                    yield self._with(conversion.shifted([column], angle))

    def _unit_runs(self, length: int) -> list[list[int]]:
        runs = [self._columns[first : first + length] for first in range(len(self._columns) - length + 1)]
        return [
            run
            for run in runs
            if np.abs(np.linalg.norm(self._observations[:, run], axis=1) - 1).max() < _UNIT_LENGTH
        ]

    def _quaternions(self) -> list[list[int]]:
        return [list(each) for each in self._spec.quaternions] or self._unit_runs(4)

    def _orientations(self) -> list[tuple[int, ...]]:
        names, columns = self._spec.observation_names, self._columns
        found = [tuple(each) for each in self._quaternions()]
        euler = [
            [at for at in columns if names[at].lower().endswith(end)] for end in ("roll", "pitch", "yaw")
        ]
        found += zip(*euler, strict=False)
        found += [tuple(run[::way]) for run in self._unit_runs(2) for way in (1, -1)]
        angles = [at for at in columns if at in self._spec.angles or _HEADING.fullmatch(names[at])]
        return found + [(at,) for at in angles or (columns if len(columns) <= _FEW_COLUMNS else [])]

    def _named_vectors(self) -> list[list[int]]:
        """Find the columns whose names differ only in x, y and z."""
        groups: dict[tuple[str, str], list[int]] = {}
        for column in self._columns:
            if named := _AXIS.fullmatch(self._spec.observation_names[column]):
                groups.setdefault((named[1], named[3]), []).append(column)
        inside = {column for quaternion in self._spec.quaternions for column in quaternion}
        return [group for group in groups.values() if len(group) == 3 and not inside & {*group}]

    def _vectors(self, length: int) -> list[list[int]]:
        """Return the named vectors, or else any neighbours. A position is never in the body's frame."""
        runs = [self._columns[first : first + length] for first in range(len(self._columns) - length + 1)]
        vectors = [each[:length] for each in self._named_vectors()] or runs
        if length == 2:  # seen from the side, an angle about y turns z toward x
            vectors += [each[::-1] for each in vectors]
        return [each for each in vectors if not {*each} <= self._layout.rates.keys()]


def _size(values: Array) -> Array:
    return np.sqrt(np.mean(np.square(values, dtype=float), axis=0)) + 1e-12


def _pairs(ranked: list[int]) -> list[list[int]]:
    """Return every pair, those among the first few before any other."""
    return [[first, second] for at, second in enumerate(ranked) for first in ranked[:at]]


def _regular_orders(count: int) -> Iterator[Array]:
    """Treat the joints as a table with a row for each limb, and read it in the other usual ways."""
    for limbs in (each for each in (4, 2, 3, 6) if count % each == 0 and count > each):
        rows = np.arange(limbs)
        sides = rows.reshape(-1, 2 if limbs % 2 == 0 else 1)
        for order in (rows, sides[:, ::-1], sides[::-1], sides.T, rows[::-1]):
            yield np.arange(count).reshape(-1, limbs).T[order.ravel()].ravel()  # the logs go by type
            yield np.arange(count).reshape(limbs, -1)[order.ravel()].ravel()
        yield np.arange(count).reshape(limbs, -1).T.ravel()  # the simulator goes by type
    yield np.arange(count)[::-1]
    if 0 < count <= _FEW_ACTIONS:
        yield from map(np.array, permutations(range(count)))
