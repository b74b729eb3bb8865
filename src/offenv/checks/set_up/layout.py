"""What a simulator's columns are to each other, found by driving it for a moment."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box
from scipy.optimize import linear_sum_assignment

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec, clip_to
from offenv.core.transitions import Transitions

_HOLDS, _HOLD = 3, 10  # each copy holds so many random actions, for so many steps each
SURVEY_STEPS = _HOLDS * _HOLD
_NO_BOUND = 1e5  # a range as wide as this stands in for an infinite one
_RATE = 0.9  # the least correlation of a column's steps with the column that is its rate
_FOLLOWS = 0.8  # likewise, of a servo's position with the target that it has held
_SERVO_SLOPE = (0.7, 1.3)  # and it has moved about as far as the target


@dataclass(frozen=True, eq=False)
class Layout:
    start: Array  # the mean observation after a reset
    start_spread: Array
    size: Array  # each column's root mean square, under random actions
    reach: Array  # and its largest absolute value
    rates: dict[int, int]  # a position's column: that of its velocity
    joints: dict[int, int]  # an action's column: that of the position which it drives
    servos: bool  # whether the actions are targets for those positions, in the same units

    @property
    def home(self) -> Array:
        """The mean start, without the figures that its noise blurs."""
        places = np.minimum(np.floor(-np.log10(self.start_spread + 1e-12)), 6).astype(int)
        return np.array([round(value, each) for value, each in zip(self.start, places, strict=True)])

    def with_rates(self, positions: list[int]) -> list[int]:
        return positions + [self.rates[each] for each in positions if each in self.rates]


def survey(sim: BatchedSimulator, logs: Transitions, copies: int, rng: np.random.Generator) -> Layout:
    """Hold random actions from a reset. The logs only lend actions to a simulator that has no bounds."""
    if not isinstance(sim.spec.observation_space, Box):
        return Layout(np.zeros(1), np.zeros(1), np.ones(1), np.ones(1), {}, {}, False)
    runs = [
        _run(sim, logs, min(sim.max_batch, copies - done), rng) for done in range(0, copies, sim.max_batch)
    ]
    seen, actions, alive = (np.concatenate(each, axis=1) for each in zip(*runs, strict=True))
    steps = sim.spec.difference(seen[1:], seen[:-1])[alive]
    names = sim.spec.observation_names
    named = {at: names.index(f"{name}_dot") for at, name in enumerate(names) if f"{name}_dot" in names}
    rates = paired_with_rates(sim.spec, seen[:-1][alive], seen[1:][alive], named)
    joints, servos = {}, False
    if rates and isinstance(sim.spec.action_space, Box):
        positions, held = list(rates), alive & (np.arange(SURVEY_STEPS) % _HOLD == _HOLD - 1)[:, None]
        targets, reached = actions[held], seen[1:][held][:, positions]
        follows = correlation(targets, reached)
        pushes = correlation(actions[alive], steps[:, list(rates.values())])
        pairs = list(zip(*linear_sum_assignment(-(follows**2) - pushes**2), strict=True))
        joints = {int(action): positions[at] for action, at in pairs}
        followed = [
            follows[action, at] > _FOLLOWS
            and _SERVO_SLOPE[0] < np.polyfit(targets[:, action], reached[:, at], 1)[0] < _SERVO_SLOPE[1]
            for action, at in pairs
        ]
        servos = bool(2 * sum(followed) > actions.shape[-1])  # the floor may hold a few back
    every = np.vstack([seen[0], seen[1:][alive]])
    size, reach = np.sqrt(np.mean(every**2, axis=0)), np.abs(every).max(axis=0)
    return Layout(seen[0].mean(axis=0), seen[0].std(axis=0), size, reach, rates, joints, servos)


def bounded(space: Box) -> Array:
    """Return whether each action has bounds that are meant as such."""
    return space.high.astype(float) - space.low < _NO_BOUND


def correlation(first: Array, second: Array) -> Array:
    """Return that of each column of one with each of the other; 0 for a constant column."""
    if len(first) < 3:
        return np.zeros((first.shape[1], second.shape[1]))
    first, second = (each - each.mean(axis=0) for each in (first, second))
    return first.T @ second / (np.outer(*(np.linalg.norm(each, axis=0) for each in (first, second))) + 1e-20)


def _run(
    sim: BatchedSimulator, logs: Transitions, n: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return the observations, the actions and whether each step counts, with time as the first axis."""
    space, drawn = sim.spec.action_space, logs.action[rng.integers(len(logs), size=(_HOLDS, n))]
    if isinstance(space, Box) and bounded(space).all():
        # A quarter of the range about its middle, so that a robot does not fall at once.
        drawn = space.low + (space.high - space.low) * rng.uniform(3 / 8, 5 / 8, drawn.shape)
    actions, alive = np.repeat(clip_to(space, drawn), _HOLD, axis=0), np.zeros((SURVEY_STEPS, n), bool)
    state, first = sim.reset(n, rng)
    seen, running = np.repeat(first[None], SURVEY_STEPS + 1, axis=0), np.ones(n, bool)
    for time, action in enumerate(actions):
        try:
            state, seen[time + 1], _, terminated = sim.step(state, action, rng, running)
        except InputError:  # the run of a policy will report it, if it is more than these actions' fault
            break
        alive[time], running = running, running & ~terminated
        if not running.any():
            break
    return seen, actions, alive


def paired_with_rates(spec: EnvSpec, before: Array, after: Array, known: dict[int, int]) -> dict[int, int]:
    """Find, for each column that has one, the column that is its rate. Some pairs may be known already."""
    steps, rates = spec.difference(after, before), dict(known)
    fit = np.maximum(correlation(steps, after), correlation(steps, before + after))
    np.fill_diagonal(fit, 0)
    for flat in np.argsort(-fit, axis=None)[: np.sum(fit > _RATE)]:
        position, rate = divmod(int(flat), len(fit))
        if not {position, rate} & {*rates, *rates.values(), *spec.exogenous}:
            rates[position] = rate
    return dict(sorted(rates.items()))
