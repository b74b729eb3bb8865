"""The screening's findings in words. Episodes and steps are numbered as the user gave them."""

from collections.abc import Sequence

import numpy as np

from offenv.checks.faults.series import readings, runs
from offenv.checks.faults.systems import Change
from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.transitions import Transitions
from offenv.core.words import counted, listed

_MOST_NAMED = 6
Place = tuple[int, int, str, float]  # an episode, a step, a column and its value


def copied(logs: Transitions, original: Array) -> Diagnostic:
    copies = np.flatnonzero(original != np.arange(logs.episodes))
    pairs = [f"{logs.numbers[at]} of {logs.numbers[original[at]]}" for at in copies]
    message = (
        f"The logs hold {counted(len(copies), 'duplicate episode')} (episode {_some(pairs)}). Each is "
        "counted once. Check whether a file was read twice."
    )
    return Diagnostic("copied-episodes", message, "note", _numbers(logs, copies))


def places(logs: Transitions, cells: Array, values: Array, names: Sequence[str]) -> list[Place]:
    """List the cells of a mask over the rows, or over the `readings`."""
    episode = logs.episode if len(cells) == len(logs) else readings(logs)[1]
    step, values = np.arange(len(cells)) - np.searchsorted(episode, episode), values.reshape(len(cells), -1)
    return [
        (int(logs.numbers[episode[row]]), int(step[row]), names[int(column)], float(values[row, column]))
        for row, column in np.argwhere(cells).tolist()
    ]


def spiked(found: list[Place]) -> Diagnostic:
    rows: dict[tuple[int, int], list[str]] = {}
    for episode, step, name, value in sorted(found):
        rows.setdefault((episode, step), []).append(f"{name} reads {value:.6g}")
    named = [f"episode {at[0]}, step {at[1]}, where {_some(said, 2)}" for at, said in rows.items()]
    more = f"; and {len(named) - _MOST_NAMED:,} more" if len(named) > _MOST_NAMED else ""
    message = (
        f"The logs spike in {counted(len(rows), 'row')}, and nothing else shows a real event there: "
        f"{'; '.join(named[:_MOST_NAMED])}{more}. Those steps are not learnt from, and count in logged "
        "returns at interpolated values."
    )
    episodes, columns = sorted({each[0] for each in found}), dict.fromkeys(each[2] for each in sorted(found))
    return Diagnostic("spikes", message, "note", tuple(episodes), tuple(columns))


def frozen(logs: Transitions, cells: Array) -> Diagnostic:
    starts, stops = runs(np.any(cells, axis=1), logs.episode)
    spans = [
        f"episode {logs.numbers[logs.episode[start]]} (steps {logs.time[start]} to {logs.time[stop - 1] + 1})"
        for start, stop in zip(starts, stops, strict=True)
    ]
    columns = _names(logs, np.any(cells, axis=0))
    message = (
        f"The reading of {_some(columns)} is stuck while the system moves on, in {_some(spans)}. Those steps "
        "are left out, and the returns of those episodes are not used."
    )
    return Diagnostic("frozen-sensor", message, "note", _numbers(logs, logs.episode[starts]), columns)


def garbled(logs: Transitions, cells: Array) -> Diagnostic:
    episodes, columns = (
        _numbers(logs, np.flatnonzero(np.any(cells, axis=1))),
        _names(logs, np.any(cells, axis=0)),
    )
    message = (
        f"In {_episodes(episodes)}, the readings of {_some(columns)} look like noise: they do not follow the "
        f"dynamics of the other episodes. {'It is' if len(episodes) == 1 else 'They are'} left out."
    )
    return Diagnostic("garbled-episodes", message, "note", episodes, columns)


def auto_reset(logs: Transitions, rows: Array) -> Diagnostic:
    episodes = _numbers(logs, logs.episode[rows])
    message = (
        f"In {_episodes(episodes)}, the last observation is the start of another episode: the environment "
        "seems to auto-reset. Those last steps are not learnt from. Log the observation from before the "
        "reset."
    )
    return Diagnostic("auto-reset", message, "note", episodes)


def much_left_out(logs: Transitions, share: float) -> Diagnostic:
    message = (
        f"The checks for faults left out {share:.0%} of the logged steps. The rest may not be a fair sample, "
        "and may hold faults that were missed. Mend the logging, and log again."
    )
    return Diagnostic("much-left-out", message, "warning")


def changed(logs: Transitions, change: Change) -> Diagnostic:
    columns, (first, second) = _names(logs, change.effect.columns), change.values
    what, unit = {
        "motors": ("the motors' effect", "times the simulator's"),
        "action": (f"the actions' effect on {columns[0]}", "times the simulator's"),
        "step": (f"the change of {columns[0]} in a step", "times the simulator's"),
        "push": (f"the simulator's mean error in {columns[0]}", "of a usual step"),
        "agreement": ("the simulator predicts", "of the steps"),
    }[change.effect.kind]
    what += "" if change.effect.kind == "agreement" else " is"
    if change.groups is None:
        message = (
            f"The system drifts: {what} {first:.2f} {unit} at the start of the logs, and {second:.2f} at the "
            "end. The estimate is for their average. For the system as it is now, use the latest episodes."
        )
        return Diagnostic("drift", message, "warning", (), columns)
    one, other = (_numbers(logs, each) for each in change.groups)
    message = (
        f"The logs seem to be of two systems: {what} {first:.2f} {unit} in {_episodes(one)}, and "
        f"{second:.2f} in {_episodes(other)}. An estimate from both is right for neither. Evaluate each "
        "group on its own."
    )
    return Diagnostic("two-systems", message, "warning", other if len(other) <= len(one) else one, columns)


def _numbers(logs: Transitions, episodes: Array) -> tuple[int, ...]:
    return tuple(np.unique(logs.numbers[episodes]).tolist())


def _names(logs: Transitions, columns: Array) -> tuple[str, ...]:
    return tuple(np.array(logs.observation_names)[columns].tolist())


def _some(items: Sequence[str], most: int = _MOST_NAMED) -> str:
    return listed([*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else items)


def _episodes(numbers: Sequence[int]) -> str:
    """As in "episodes 0 to 9, 12 and 13"."""
    spans = []
    for run in np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) > 1) + 1):
        spans += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run)
    return f"episode{'s' * (len(numbers) > 1)} {_some(spans, 4 * _MOST_NAMED)}"
