"""Twins of the logged steps in a simulator with Box observations, and what they show of its randomness."""

from dataclasses import dataclass

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.transitions import Transitions
from offenv.grounding.box.actuator import Actuator
from offenv.grounding.box.chart import Chart
from offenv.grounding.box.wiring import Wiring, choose_wiring, replay_wired
from offenv.grounding.corrected import require_outcomes
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import least_squares
from offenv.learning.whitening import autocorrelation
from offenv.rollouts.replay import Replay, replay

_BUDGET = 4e6  # of step cost
_MOST_REPEATS = 16
_MOST_CELLS = 2e7


@dataclass(frozen=True, eq=False)
class Survey:
    chart: Chart
    wiring: Wiring
    twins: Replay  # one variant for each repeat
    rows: Array  # the logged steps that have both a twin and a known outcome
    negligible: Array  # by column: errors of this size are rounding

    def offsets(self, sim: BatchedSimulator, logs: Transitions) -> Array:
        """Real minus twin, `(repeats, rows, columns)`."""
        twins = self.twins.observation[:, self.rows]
        return self.chart.offset(sim.spec, logs.next_observation[None, self.rows], twins)


def survey(sim: BatchedSimulator, logs: Transitions, rng: np.random.Generator) -> Survey:
    spec = sim.spec
    twins = replay(sim, logs, np.stack([logs.action] * 2), rng)
    rows = _usable(twins, logs)
    chart = Chart.of(spec, twins.observation[0, rows], logs.observation)
    step = _rms(chart.offset(spec, logs.next_observation[rows], logs.observation[rows]))
    negligible = 1e-5 * step + 1e-6 * np.maximum(
        _rms(logs.observation), np.isin(np.arange(len(step)), chart.circles)
    )
    negligible += 1e-12
    plain = Survey(chart, Wiring(Actuator(), (1.0,) * len(step)), twins, rows, negligible)

    first, second = plain.offsets(sim, logs)
    error, scatter = _rms(first), _rms(first - second) / np.sqrt(2)
    random = bool((scatter > negligible).any())
    wiring = plain.wiring
    if (error > negligible).any():
        noisy = _taken_back(
            (first + second) / 2, spec.encode(logs.observation[rows], logs.action[rows]), logs.time[rows]
        )
        wiring = choose_wiring(sim, logs, chart, 1e-3 * error**2 + (10 * negligible) ** 2, noisy, rng)
    by_luck = (twins.terminated[0] != twins.terminated[1]).any() or not np.allclose(*twins.reward[:, rows])
    repeats = 1
    if random or by_luck:
        affordable = min(_BUDGET / (len(logs) * sim.step_cost), _MOST_CELLS / logs.observation.size)
        repeats = int(np.clip(affordable, 2, _MOST_REPEATS))
    if wiring == plain.wiring and repeats <= 2:
        twins = twins.first(repeats)
    else:
        twins = replay_wired(sim, logs, chart, [wiring] * repeats, rng)
    return Survey(chart, wiring, twins, _usable(twins, logs), negligible)


def _taken_back(error: Array, place: Array, time: Array) -> Array:
    """The columns where one step's error is partly undone by the next: the mark of sensor noise."""
    features = np.column_stack([np.ones(len(place)), Scaling.of(place)(place)])
    left = error - features @ least_squares(features, error)
    return np.array([autocorrelation(column, time, 1)[1] < -0.15 for column in left.T])


def _usable(twins: Replay, logs: Transitions) -> Array:
    return require_outcomes(twins.valid.all(axis=0) & logs.next_known)


def _rms(values: Array) -> Array:
    return np.sqrt(np.mean(values**2, axis=0))
