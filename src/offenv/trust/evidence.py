"""What a report draws, as plain JSON, so that a saved result is enough to draw it."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array, digest
from offenv.core.errors import InputError
from offenv.core.seeds import stream
from offenv.trust.judge import Case

_PERIODS, _MOST_COLUMNS = 40, 8
_FEWEST_STEPS = 3  # in a period, for its quantiles to be drawn
_PROBE_STEPS = 20
_PACKAGES = ("offenv", "numpy", "jax", "gymnasium")


def gather_evidence(case: Case) -> dict[str, Any]:
    drift, names = case.raw.drift, case.problem.logs.observation_names
    errors = []
    if drift is not None:
        for index in np.argsort(-drift.before / drift.motion):
            sizes = _short(np.array([drift.motion[index], drift.before[index], drift.after[index]]))
            row = dict(zip(("motion", "simulator", "grounded"), sizes, strict=True))
            errors.append({"column": names[drift.columns[index]], **row})
    return {
        "trajectories": _trajectories(case),
        "errors": errors,
        "steps_ahead": None if drift is None else drift.steps,
        "overlap": _overlap_in_time(case),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
        "hashes": _hashes(case),
    }


def _trajectories(case: Case) -> list[dict[str, Any]]:
    """For the reward and the columns that the simulator gets most wrong: quantiles over time."""
    logs, raw, spec = case.problem.logs, case.raw, case.problem.sim.spec
    sources = {"simulated": case.simulated.occupancy, "logged": logs}
    if raw.sim is not None:
        sources["grounded"] = raw.occupancy
    columns = np.setdiff1d(np.arange(len(logs.observation_names)), spec.exogenous)
    if raw.drift is not None:
        columns = raw.drift.columns[np.argsort(-raw.drift.before / raw.drift.motion)]
    panels = [("reward", {kind: source.reward for kind, source in sources.items()})]
    if isinstance(spec.observation_space, Box):
        panels += [
            (logs.observation_names[c], {kind: source.observation[:, c] for kind, source in sources.items()})
            for c in columns[:_MOST_COLUMNS]
        ]
    periods = {kind: _periods(source.time, case) for kind, source in sources.items()}
    return [
        {
            "column": name,
            "bands": {
                kind: [
                    [time, *_short(np.quantile(each[rows], [0.1, 0.5, 0.9]))] for time, rows in periods[kind]
                ]
                for kind, each in values.items()
            },
        }
        for name, values in panels
    ]


def _overlap_in_time(case: Case) -> list[list[float]]:
    periods = _periods(case.raw.occupancy.time[case.overlap.rows], case)
    return [[time, round(float(np.mean(case.overlap.remoteness[rows] <= 1)), 3)] for time, rows in periods]


def _periods(time: Array, case: Case) -> list[tuple[float, Array]]:
    """The middle of each period that the policy reaches, and the rows in it."""
    last = max(case.simulated.occupancy.time.max(), case.raw.occupancy.time.max())
    length = int(last) // _PERIODS + 1
    periods = [
        (start, np.flatnonzero(time // length == start // length)) for start in range(0, last + 1, length)
    ]
    return [(start + (length - 1) / 2, rows) for start, rows in periods if len(rows) >= _FEWEST_STEPS]


def _hashes(case: Case) -> dict[str, str]:
    """The simulator and the policy are black boxes, so they are known by what they do with the logs."""
    logs, sim, rng = case.problem.logs, case.problem.sim, stream(0, "hashes")
    memory, ended = case.policy.reset(1), not case.problem.can_simulate
    state, observation = (None, case.simulated.returns) if ended else sim.reset(1, rng)
    simulated, chosen = [observation], []
    for row in range(min(_PROBE_STEPS, logs.lengths[0])):
        memory, action = case.policy.act(memory, logs.observation[[row]], stream(row, "hashes"))
        chosen.append(action)
        try:
            if not ended:
                state, observation, reward, ended = sim.step(state, logs.action[[row]], rng, np.ones(1, bool))
                simulated += [observation, reward]
        except InputError:  # it need not survive another controller's actions
            ended = True
    logged = [
        logs.observation,
        logs.command,
        logs.reward,
        logs.terminated,
        logs.next_observation,
        logs.lengths,
    ]
    return {"logs": digest(logged), "simulator": digest(simulated), "policy": digest(chosen)}


def _short(values: Array) -> list[float]:
    return [float(f"{value:.5g}") for value in values]
