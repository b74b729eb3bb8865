"""The corrections with only a few numbers, found by replaying the logs under each candidate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.actuator import Actuator
from offenv.grounding.box.chart import Chart
from offenv.grounding.box.overdrive import Overdriven
from offenv.grounding.box.residual_fit import EXPLAINED
from offenv.learning.folds import Split, t_statistic
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import least_squares
from offenv.rollouts.replay import Replay, replay

_DELAYS = (1, 2, 3, 4, 6, 9)
_LAGS = (0.3, 0.6, 0.8, 0.9)
_GAINS = (0.5, 0.75, 1.3)
_TRUSTS = (0.5, 0.2, 0.07, 0.02)
_OFTEN_LIMITED = 0.01
_OVERDRIVE_STRIDES = (1.08, 1.02, 1.005, 1.001)
_ROUNDS = 5
_BUDGET = 100_000  # of step cost, for one candidate
_MOST_ROWS, _FEWEST_ROWS, _LONGEST = 8000, 800, 400
_SMALLEST_GAIN = 0.04  # in the log of a column's squared error


@dataclass(frozen=True)
class Wiring:
    actuator: Actuator
    # For each column, the share of a surprise that is real. The rest is sensor noise: seen, but not kept.
    trust: tuple[float, ...]

    @property
    def filters(self) -> bool:
        return min(self.trust) < 1

    def driving(self, sim: BatchedSimulator, chart: Chart) -> BatchedSimulator:
        """The simulator that takes this actuator's output."""
        return Overdriven(sim, chart) if self.actuator.overdrives and not sim.unlimited else sim


def replay_wired(
    sim: BatchedSimulator,
    logs: Transitions,
    chart: Chart,
    wirings: Sequence[Wiring],
    rng: np.random.Generator,
) -> Replay:
    """The wirings must agree on whether they overdrive."""
    spec = sim.spec
    applied = {actuator: actuator.applied_along(logs, spec.action_space) for actuator in _actuators(wirings)}
    trust = np.array([wiring.trust for wiring in wirings])

    def settle(twin: Array, logged: Array, variant: Array, time: int) -> Array:
        # Early on there are few measurements to average, so each counts for more.
        return chart.settle(spec, twin, logged, np.maximum(trust[variant], 1 / (time + 1)))

    actions = np.stack([applied[wiring.actuator] for wiring in wirings])
    return replay(wirings[0].driving(sim, chart), logs, actions, rng, settle)


def _actuators(wirings: Sequence[Wiring]) -> set[Actuator]:
    return {wiring.actuator for wiring in wirings}


def choose_wiring(
    sim: BatchedSimulator,
    logs: Transitions,
    chart: Chart,
    floor: Array,
    noisy: Array,
    rng: np.random.Generator,
) -> Wiring:
    """Start from none, and take one change at a time while held-out episodes clearly prefer it.

    `floor` is the squared error, by column, below which nothing more is to be gained. Only `noisy`
    columns may be filtered.
    """
    logs = _affordable(logs, sim, rng)
    split = Split.of(logs.episode, logs.controller, rng)
    chosen = Wiring(Actuator(), (1.0,) * len(floor))
    continuous = isinstance(sim.spec.action_space, Box)
    pending: list[Wiring] = []
    for index in range(_ROUNDS):
        candidates = list(dict.fromkeys([chosen, *_neighbours(chosen, continuous, noisy, index), *pending]))
        candidates += [other for each in candidates for other in _overdriven(each, chosen, sim, logs)]
        found = {}
        for overdrives in {candidate.actuator.overdrives for candidate in candidates}:
            alike = [candidate for candidate in candidates if candidate.actuator.overdrives == overdrives]
            twins = replay_wired(sim, logs, chart, alike, rng)
            found |= {each: _errors(sim, logs, chart, twins, i, each, split) for i, each in enumerate(alike)}
        errors, whole = (np.array(part) for part in zip(*(found[each] for each in candidates), strict=True))
        # A false gain may tidy a tiny remainder while it makes a large error for the linear term to undo.
        floors = np.maximum(floor, EXPLAINED * whole)[:, None]
        losses = np.log(errors + floors) * split.totals(np.ones(len(logs)))[:, None]
        best = _held_out_choice(losses.sum(axis=2), split, len(logs))
        # A filter may help some columns and hurt others: the mix of the best for each is tried next.
        same = [i for i, candidate in enumerate(candidates) if candidate.actuator == chosen.actuator]
        by_column = losses[same].sum(axis=1)
        by_column[0] -= _SMALLEST_GAIN * len(logs)
        mixed = tuple(candidates[same[i]].trust[column] for column, i in enumerate(by_column.argmin(axis=0)))
        chosen = candidates[best]
        pending = [replace(chosen, trust=mixed)]
        if best == 0 and (pending[0] in candidates):
            break
    return _refine_overdrive(sim, logs, chart, chosen, floor, rng) if chosen.actuator.overdrives else chosen


def _refine_overdrive(
    sim: BatchedSimulator,
    logs: Transitions,
    chart: Chart,
    wiring: Wiring,
    floor: Array,
    rng: np.random.Generator,
) -> Wiring:
    """By absolute errors. Overdriving is rough at a few steps, so squared errors favour too low a gain."""
    for stride in _OVERDRIVE_STRIDES:
        gains = wiring.actuator.gain * stride ** np.arange(-2, 3)
        candidates = [replace(wiring, actuator=replace(wiring.actuator, gain=float(gain))) for gain in gains]
        twins = replay_wired(sim, logs, chart, candidates, rng)
        errors = np.abs(chart.offset(sim.spec, logs.next_observation[None], twins.observation))
        sizes = errors[:, twins.valid.all(axis=0) & logs.next_known].sum(axis=1) / len(logs)
        wiring = candidates[int(np.argmin(np.log(sizes + np.sqrt(floor)).sum(axis=1)))]
    return wiring


def _affordable(logs: Transitions, sim: BatchedSimulator, rng: np.random.Generator) -> Transitions:
    rows = int(np.clip(_BUDGET / sim.step_cost, _FEWEST_ROWS, _MOST_ROWS))
    return logs.beginnings(*logs.affordable(rows, _LONGEST, rng))


def _neighbours(wiring: Wiring, continuous: bool, noisy: Array, index: int) -> Iterator[Wiring]:
    actuator, stride = wiring.actuator, 0.5 ** max(index - 1, 0)
    delays = [actuator.delay - 1, actuator.delay + 1, *(() if actuator.delay else _DELAYS)]
    changes = [replace(actuator, primed=not actuator.primed)] if actuator.delay or actuator.lag else []
    if continuous:
        delays += [actuator.delay - stride / 2, actuator.delay + stride / 2]
        nearby = [0.0, *(actuator.lag**1.4**turn for turn in (-stride, stride))]
        changes += [replace(actuator, lag=lag) for lag in (nearby if actuator.lag else _LAGS)]
        nearby = [1.0, *(actuator.gain * 1.15**turn for turn in (-stride, stride))]
        changes += [replace(actuator, gain=gain) for gain in (nearby if actuator.gain != 1 else _GAINS)]
        if actuator.lag:  # a lag may be standing in for a delay, which shows only when both change
            changes += [
                replace(actuator, delay=actuator.delay + 1, lag=actuator.lag**power) for power in (1.5, 3)
            ]
    changes += [replace(actuator, delay=float(delay)) for delay in delays if delay >= 0]
    yield from (replace(wiring, actuator=changed) for changed in changes)
    yield from (replace(wiring, trust=tuple(np.where(noisy, trust, 1.0).tolist())) for trust in _TRUSTS)


def _overdriven(candidate: Wiring, chosen: Wiring, sim: BatchedSimulator, logs: Transitions) -> list[Wiring]:
    """The same gain with no limit, if that is new and would often matter."""
    actuator, space = candidate.actuator, sim.spec.action_space
    only_gain = replace(candidate, actuator=replace(actuator, gain=chosen.actuator.gain)) == chosen
    if actuator.overdrives or actuator.gain <= 1 or not only_gain or sim.max_batch < 2:
        return []
    wanted = actuator.gain * logs.action
    often = np.mean(wanted != clip_to(space, wanted)) > _OFTEN_LIMITED
    return [replace(candidate, actuator=replace(actuator, overdrives=True))] if often else []


def _errors(
    sim: BatchedSimulator,
    logs: Transitions,
    chart: Chart,
    twins: Replay,
    variant: int,
    wiring: Wiring,
    split: Split,
) -> tuple[Array, Array]:
    """Mean squared errors by unit and column, less what a linear term or the last errors would explain.

    So a delay or gain is credited only with what nothing plainer can do. Then the whole errors, by column.
    """
    spec = sim.spec
    usable = (twins.valid[variant] & logs.next_known)[:, None]
    error = usable * chart.offset(spec, logs.next_observation, twins.observation[variant])
    encoded = spec.encode(twins.start[variant], wiring.actuator.applied_along(logs, spec.action_space))
    earlier = [np.roll(error, lag, axis=0) * (logs.time >= lag)[:, None] for lag in (1, 2)]
    plain = np.column_stack([np.ones(len(logs)), Scaling.of(encoded)(encoded)])
    features = usable * np.column_stack([plain, *earlier])
    features = features if features.shape[1] < len(logs) / 10 else features[:, :1]
    left = error - features @ least_squares(features, error, ridge=1e-8)
    rows = np.maximum(split.totals(usable[:, 0]), 1)
    return np.column_stack([split.totals(column**2) / rows for column in left.T]), np.mean(error**2, axis=0)


def _held_out_choice(losses: Array, split: Split, rows: int) -> int:
    """The best candidate, if choosing without each fold gains on that fold; else 0, the incumbent."""
    gain = np.zeros(split.units)
    for fold in np.unique(split.far_fold):
        held_out = split.far_fold == fold
        choice = np.argmin(losses[:, ~held_out].sum(axis=1))
        gain[held_out] = (losses[0] - losses[choice])[held_out]
    clear = t_statistic(gain) > 2.5 and gain.sum() > _SMALLEST_GAIN * rows
    return int(np.argmin(losses.sum(axis=1))) if clear else 0
