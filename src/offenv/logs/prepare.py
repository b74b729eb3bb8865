"""`prepare`: logs, checked against a simulator, as the flat arrays that estimators use."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from offenv.core.arrays import Array
from offenv.core.episodes import Logs
from offenv.core.errors import InputError, warn
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec, clip_to
from offenv.core.transitions import Transitions
from offenv.logs.conform import check_clock, check_column_order, fit_to_space, in_parts_order
from offenv.logs.memory import describe
from offenv.logs.read import Source, read_logs
from offenv.logs.scoring import rescore

_CLEARLY_SHORTER = 0.8


def prepare(
    source: Source, sim: BatchedSimulator, clean: Callable[[Transitions], Transitions] | None = None
) -> Transitions:
    """Call this once for an evaluation: it gives the warnings about the logs.

    `clean` comes before the simulator's `score`, which would take a wild reading for the end of an episode.
    """
    logs = in_parts_order(read_logs(source), sim.spec)
    logged = flatten(logs, sim.spec)
    check_column_order(logs, sim.spec)
    check_clock(logs, sim.spec.dt)
    if not sim.can_score:
        _require_rewards(logs)
    steps = cleaned = logged if clean is None else clean(logged)

    def locate(row: int) -> str:
        index = int(cleaned.numbers[cleaned.episode[row]])
        return f"{describe(index, logs[index].source)}, step {cleaned.time[row]}"

    terminated = np.array([episode.terminations[-1] for episode in logs])
    if sim.can_score:
        steps, scored_terminated = rescore(cleaned, sim, locate)
        terminated[cleaned.numbers] |= scored_terminated
    warn_of_uneven_cut_offs(logged.lengths[cleaned.numbers[~terminated[cleaned.numbers]]], sim.step_limit)
    return steps


def flatten(logs: Logs, spec: EnvSpec) -> Transitions:
    """Missing rewards are NaN."""
    observations = fit_to_space(logs, "observations", spec.observation_space)
    command = np.concatenate(fit_to_space(logs, "actions", spec.action_space))
    lengths = np.array([len(episode) for episode in logs], np.int64)
    next_known = np.ones(len(command), bool)
    next_known[np.cumsum(lengths) - 1] = [episode.final_observation_known for episode in logs]
    rewards = [np.full(len(each), np.nan) if each.rewards is None else each.rewards for each in logs]
    return Transitions(
        observation=np.concatenate([each[:-1] for each in observations]),
        action=clip_to(spec.action_space, command),
        command=command,
        reward=np.concatenate(rewards),
        terminated=np.concatenate([episode.terminations for episode in logs]),
        next_observation=np.concatenate([each[1:] for each in observations]),
        next_known=next_known,
        lengths=lengths,
        controllers=tuple(episode.policy for episode in logs),
        observation_names=_names(logs.observation_names, spec.observation_names),
        action_names=_names(logs.action_names, [f"action_{column}" for column in range(command[0].size)]),
    )


def _names(logged: Sequence[str] | None, otherwise: Sequence[str]) -> tuple[str, ...]:
    """The logs' own, unless they are mere positions."""
    if logged is None or len(logged) != len(otherwise) or all(re.fullmatch(r"obs_\d+", n) for n in logged):
        return tuple(otherwise)
    return tuple(logged)


def _require_rewards(logs: Logs) -> None:
    for index, episode in enumerate(logs):
        if episode.rewards is None:
            raise InputError(
                f"Logs, {describe(index, episode.source)} has no rewards, and the simulator has no `score`. "
                "Give read_logs a reward column, a reward function or a success column, or give the "
                "simulator a `score`."
            )


def warn_of_uneven_cut_offs(lengths: Array, step_limit: int | None) -> None:
    if not len(lengths):
        return
    full = min(lengths.max(), step_limit or lengths.max())  # a log may run on past the task's end
    short = np.count_nonzero((lengths < _CLEARLY_SHORTER * full) & (lengths < full - 1))
    if short:
        warn(
            f"{short} logged episode(s) stop early without terminating (the shortest after {lengths.min()} "
            f"steps, the longest after {lengths.max()}), and are taken as cut off. If they ended in a "
            "failure or a safety stop, mark them terminated or use read_logs(ended_early='terminated')."
        )
