"""One logged stretch beside its open-loop replay, before and after the simulator is corrected."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.budget import Budget
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.transitions import Transitions
from offenv.grounding.box.model import BoxModel
from offenv.grounding.fit import Grounding
from offenv.rollouts.replay import Replay, replay
from offenv.storage.archive import stored

_STEPS, _FEWEST_STEPS = 60, 6  # of a stretch
_SYNCED = 1 / 6  # the share of it that follows the log first, so that hidden state can settle
_CANDIDATES, _MOST_STRETCHES, _COLUMNS = 100, 5, 4
_DRAWS = 4  # a random simulator's replays are averaged
_FURTHEST = 1e3  # standard deviations of a column, beyond which a diverging replay is not followed


@stored("traces", "episode", "first_step", "columns", "real", "simulated", "corrected")
@dataclass(frozen=True, eq=False)
class Traces:
    """The arrays are `(steps, columns)`. A replay has fewer steps if it terminated."""

    episode: int
    first_step: int
    columns: tuple[str, ...]
    real: Array
    simulated: Array
    corrected: Array | None  # None if nothing was corrected

    def as_evidence(self) -> dict[str, Any]:
        """Return it as plain JSON. The errors are root mean squares over the steps that every replay has."""
        replays = {"simulated": self.simulated, "grounded": self.corrected}
        replays = {kind: each for kind, each in replays.items() if each is not None}
        steps = min(map(len, replays.values()))
        errors = {kind: _rms((each[:steps] - self.real[:steps])[1:]) for kind, each in replays.items()}
        columns = [
            {
                "column": name,
                "traces": {
                    kind: _short(each[:, at]) for kind, each in {**replays, "logged": self.real}.items()
                },
                "errors": {kind: _short(each)[at] for kind, each in errors.items()},
            }
            for at, name in enumerate(self.columns)
        ]
        return {"episode": self.episode, "first_step": self.first_step, "columns": columns}


def replay_traces(
    base: BatchedSimulator, grounding: Grounding, logs: Transitions, seed: int, budget: Budget
) -> Traces | None:
    """Replay a few stretches, and keep the one that the correction helps by the median amount.

    Its columns are those in which either replay is furthest off. The result is None for a
    Discrete observation, or if no episode is long enough.
    """
    model, validator, rng = grounding.model, grounding.alternatives.validator, stream(seed, "traces")
    logs = logs if grounding.sample is None else grounding.sample.of(logs)
    known = logs.lengths - ~logs.next_known[logs.first_rows + logs.lengths - 1]
    length = min(_STEPS, int(np.quantile(known, 0.75)))
    if not isinstance(model, BoxModel) or length < _FEWEST_STEPS:
        return None
    spread = logs.observation.std(axis=0)
    varies = spread > 1e-7 * np.abs(logs.observation).max(axis=0)  # by more than rounding
    columns = np.setdiff1d(np.flatnonzero(varies), base.spec.exogenous)
    if not len(columns):
        return None

    corrected, synced = model.wrap(base), int(_SYNCED * length)
    count = budget.multi_step_error / (2 * _DRAWS * length * budget.step_cost(corrected))
    firsts = np.flatnonzero((logs.time % length == 0) & (logs.time + length <= known[logs.episode]))
    rows = rng.permutation(firsts)[:_CANDIDATES, None] + np.arange(length)
    # A stretch at rest would show nothing.
    motion = (logs.observation[rows][..., columns].std(axis=1) / spread[columns]).mean(axis=1)
    rows = rows[motion >= np.median(motion)][: int(np.clip(count, 1, _MOST_STRETCHES))]
    episodes = logs.episode[rows[:, 0]]
    stretches = logs.select(rows.ravel(), np.full(len(rows), length), episodes)
    exogenous = np.isin(np.arange(len(spread)), base.spec.exogenous)

    def observer(predicted: Array, logged: Array, variant: Array, time: int) -> Array:
        return logged if time <= synced else np.where(exogenous, logged, predicted)

    try:
        replays = [replay(base, stretches, np.stack([stretches.action] * _DRAWS), rng, observer)]
        if model.corrects:
            replays.append(validator.replay(base, stretches, episodes, _DRAWS, rng, observer))
    except InputError:  # a simulator need not survive so long in open loop, and no estimate rests on this
        return None

    runs, sizes = [_misses(base, each, stretches, synced, spread) for each in replays], {}
    for index, own in enumerate(zip(*runs, strict=True)):
        if (steps := min(map(len, own))) > 1:
            sizes[index] = np.array([_rms(miss[1:steps, columns]) / spread[columns] for miss in own])
    if not sizes:
        return None
    gains = sorted(sizes, key=lambda index: (sizes[index][0].mean() - sizes[index][-1].mean(), index))
    typical = gains[(len(gains) - 1) // 2]
    shown, kept = columns[np.argsort(-sizes[typical].max(axis=0))[:_COLUMNS]], rows[typical, synced:]
    real = np.vstack([logs.observation[kept[:1]], logs.next_observation[kept]])
    real[:, list(base.spec.angles)] = np.unwrap(real[:, list(base.spec.angles)], axis=0)
    before, *after = ((real[: len(run[typical])] + run[typical])[:, shown] for run in runs)
    return Traces(
        int(stretches.numbers[typical]),
        int(logs.time[kept[0]]),
        tuple(logs.observation_names[column] for column in shown),
        real[:, shown],
        before,
        after[0] if after else None,
    )


def _misses(
    sim: BatchedSimulator, run: Replay, stretches: Transitions, synced: int, spread: Array
) -> list[Array]:
    """Return each stretch's replay less its log, from the last sync until a draw terminates."""
    miss = sim.spec.difference(run.observation, stretches.next_observation[None])
    miss = np.clip(miss, -_FURTHEST * spread, _FURTHEST * spread).mean(axis=0)
    misses = []
    for stretch in range(stretches.episodes):
        rows = np.flatnonzero(stretches.episode == stretch)[synced:]
        ended = run.terminated[:, rows].any(axis=0)
        intact = np.logical_and.accumulate(run.valid[:, rows].all(axis=0)) & (np.cumsum(ended) == ended)
        misses.append(np.vstack([np.zeros_like(spread), miss[rows[intact]]]))
    return misses


def _rms(values: Array) -> Array:
    return np.sqrt(np.mean(values**2, axis=0))


def _short(values: Array) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
