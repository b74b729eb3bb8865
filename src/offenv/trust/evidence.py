"""What a report draws, as plain JSON, so that a saved result is enough to draw it."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array, digest
from offenv.core.errors import InputError
from offenv.core.seeds import stream
from offenv.trust.evaluation import Evaluation

_PERIODS, _MOST_COLUMNS, _WORST_COLUMNS = 40, 8, 3
_FEWEST_STEPS = 3  # in a period, for its quantiles to be drawn
_PROBE_STEPS = 20
_PACKAGES = ("offenv", "numpy", "jax", "gymnasium")


def gather_evidence(evaluation: Evaluation) -> dict[str, Any]:
    """Collect the report's trajectories, errors by column, overlap over time, versions and hashes."""
    multi_step, names = evaluation.raw.multi_step, evaluation.problem.logs.observation_names
    errors = []
    if multi_step is not None:
        for index in np.argsort(-multi_step.before / multi_step.motion):
            sizes = _short(
                np.array([multi_step.motion[index], multi_step.before[index], multi_step.after[index]])
            )
            row = dict(zip(("motion", "simulator", "grounded"), sizes, strict=True))
            errors.append({"column": names[multi_step.columns[index]], **row})
    return {
        "trajectories": _trajectories(evaluation),
        "errors": errors,
        "steps_ahead": None if multi_step is None else multi_step.steps,
        "replay": evaluation.raw.traces and evaluation.raw.traces.as_evidence(),
        "worst_rollouts": _worst_rollouts(evaluation),
        "overlap": _overlap_in_time(evaluation),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
        "hashes": _hashes(evaluation),
    }


def _trajectories(evaluation: Evaluation) -> list[dict[str, Any]]:
    """For the reward and the columns that the simulator gets most wrong: quantiles over time."""
    logs, raw, spec = evaluation.problem.logs, evaluation.raw, evaluation.problem.sim.spec
    sources = {"simulated": evaluation.simulated.occupancy, "logged": logs}
    if raw.sim is not None:
        sources["grounded"] = raw.occupancy
    columns = np.setdiff1d(np.arange(len(logs.observation_names)), spec.exogenous)
    if raw.multi_step is not None:
        columns = raw.multi_step.columns[np.argsort(-raw.multi_step.before / raw.multi_step.motion)]
    panels = [("reward", {kind: source.reward for kind, source in sources.items()})]
    if isinstance(spec.observation_space, Box):
        panels += [
            (logs.observation_names[c], {kind: source.observation[:, c] for kind, source in sources.items()})
            for c in columns[:_MOST_COLUMNS]
        ]
    periods = {kind: _periods(source.time, evaluation) for kind, source in sources.items()}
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


def _worst_rollouts(evaluation: Evaluation) -> dict[str, Any] | None:
    """The episodes with the lowest returns, in the columns where they stray most from the usual ones."""
    rollouts, names = evaluation.behind_the_value, evaluation.problem.logs.observation_names
    if evaluation.raw.rollouts is None or not rollouts.worst:
        return None
    usual = rollouts.occupancy.observation.reshape(len(rollouts.occupancy), -1)
    seen = [each.observations.reshape(len(each.times), -1) for each in rollouts.worst]
    strayed = np.abs(np.concatenate(seen) - usual.mean(axis=0)).max(axis=0) / (usual.std(axis=0) + 1e-12)
    periods = _periods(rollouts.occupancy.time, evaluation)
    return {
        "of": len(rollouts.returns),
        "episodes": [
            {
                "return": _short(np.array([each.value]))[0],
                "terminated": bool(rollouts.terminated[each.episode]),
                "times": each.times.tolist(),
            }
            for each in rollouts.worst
        ],
        "columns": [
            {
                "column": names[c],
                "usual": [[t, *_short(np.quantile(usual[rows, c], [0.1, 0.5, 0.9]))] for t, rows in periods],
                "traces": [_short(each[:, c]) for each in seen],
            }
            for c in np.argsort(-strayed, kind="stable")[:_WORST_COLUMNS]
        ],
    }


def _overlap_in_time(evaluation: Evaluation) -> list[list[float]]:
    periods = _periods(evaluation.raw.occupancy.time[evaluation.overlap.rows], evaluation)
    return [
        [time, round(float(np.mean(evaluation.overlap.distance[rows] <= 1)), 3)] for time, rows in periods
    ]


def _periods(time: Array, evaluation: Evaluation) -> list[tuple[float, Array]]:
    """The middle of each period that the policy reaches, and the rows in it."""
    last = max(evaluation.simulated.occupancy.time.max(), evaluation.raw.occupancy.time.max())
    length = int(last) // _PERIODS + 1
    periods = [
        (start, np.flatnonzero(time // length == start // length)) for start in range(0, last + 1, length)
    ]
    return [(start + (length - 1) / 2, rows) for start, rows in periods if len(rows) >= _FEWEST_STEPS]


def _hashes(evaluation: Evaluation) -> dict[str, str]:
    """The simulator and the policy are black boxes, so they are known by what they do with the logs."""
    logs, sim, rng = evaluation.problem.logs, evaluation.problem.sim, stream(0, "hashes")
    memory, ended = evaluation.policy.reset(1), not evaluation.problem.can_simulate
    state, observation = (None, evaluation.simulated.returns) if ended else sim.reset(1, rng)
    simulated, chosen = [observation], []
    for row in range(min(_PROBE_STEPS, logs.lengths[0])):
        memory, action = evaluation.policy.act(memory, logs.observation[[row]], stream(row, "hashes"))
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
