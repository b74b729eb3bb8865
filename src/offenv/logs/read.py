"""`read_logs`: any source of logs into checked episodes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from offenv.core.episodes import Logs
from offenv.core.errors import InputError
from offenv.logs.columns import ColumnMap, Patterns
from offenv.logs.memory import read_episodes

Source = str | os.PathLike[str] | Iterable[Any]


def read_logs(
    source: Source,
    *,
    observation: Patterns | None = None,
    action: Patterns | None = None,
    reward: Patterns | None = None,
    episode: Patterns | None = None,
    terminated: Patterns | None = None,
    time: Patterns | None = None,
    policy: Patterns | None = None,
    next_observation: Patterns | None = None,
    ended_early: Literal["truncated", "terminated"] = "truncated",
) -> Logs:
    """Read logs of the real system: a CSV or Parquet file, a folder or list of them, or a list of episodes.

    In a table, a row holds an observation, the action taken there and the reward that followed. The
    default columns are `episode`, `obs_0...`, `action_0...`, `reward`, `terminated`, `time`, `policy` and
    `next_obs_0...`. Each option maps other columns, by a name, a glob or a list of them; `[]` maps none.

    An episode that just stops was cut off. With `ended_early="terminated"`, every episode shorter than
    the longest counts as terminated instead, which is right when a safety stop ends the log.
    """
    if ended_early not in ("truncated", "terminated"):
        raise InputError(f"ended_early should be 'truncated' or 'terminated', not {ended_early!r}.")
    columns = ColumnMap(
        {
            "observation": observation,
            "action": action,
            "reward": reward,
            "episode": episode,
            "terminated": terminated,
            "time": time,
            "policy": policy,
            "next_observation": next_observation,
        }
    )
    logs = _read(source, columns)
    if not logs:
        raise InputError("The logs are empty. At least one episode of the real system is needed.")
    return _terminate_short_episodes(logs) if ended_early == "terminated" else logs


def _read(source: Source, columns: ColumnMap) -> Logs:
    if isinstance(source, str | os.PathLike):
        source = [source]
    if isinstance(source, Mapping) or hasattr(source, "observations"):
        raise InputError("The logs should be a list of episodes. Put a single episode in a list: [episode].")
    try:
        if hasattr(source, "columns"):  # a data frame would iterate over its column names
            raise TypeError
        items = iter(source)
    except TypeError:
        raise InputError(
            f"The logs should be a path or a list of episodes, not a {type(source).__name__}. "
            "Save a table as CSV or Parquet, and pass its path."
        ) from None
    head = list(islice(items, 1))
    if head and isinstance(head[0], str | os.PathLike):
        from offenv.logs.files import read_files  # PyArrow is slow to import

        return read_files([_path(item) for item in chain(head, items)], columns)
    if head and columns.given:
        raise InputError(
            f"{next(iter(columns.given))}= maps the columns of a file. Leave it out for episodes."
        )
    names = (source.observation_names, source.action_names) if isinstance(source, Logs) else ()
    return read_episodes(chain(head, items), *names)


def _path(item: object) -> Path:
    if not isinstance(item, str | os.PathLike):
        raise InputError("The logs mix paths and episodes. Read each with read_logs, and add the results.")
    if item == "":  # Path("") is the working folder
        raise InputError("The path of the logs is empty. Name a file or a folder.")
    return Path(os.path.expanduser(item))  # noqa: PTH111 (Path.expanduser raises on a name like ~x.csv)


def _terminate_short_episodes(logs: Logs) -> Logs:
    longest = max(map(len, logs))
    episodes = (
        replace(episode, terminations=np.arange(len(episode)) == len(episode) - 1)
        if len(episode) < longest
        else episode
        for episode in logs
    )
    return Logs(episodes, logs.observation_names, logs.action_names)
