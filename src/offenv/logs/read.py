"""`read_logs`: any source of logs into checked episodes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from offenv.core.episodes import Logs
from offenv.core.errors import InputError, warn
from offenv.core.words import counted
from offenv.logs.clock import split_at_pauses
from offenv.logs.columns import ColumnMap, Patterns, as_patterns
from offenv.logs.converting import Column, ColumnOptions, Converting, Numbers, Order
from offenv.logs.memory import describe, read_episodes
from offenv.logs.missing import split_at_missing
from offenv.logs.options import Reading
from offenv.logs.rewards import RewardFunction, with_rewards

Source = str | os.PathLike[str] | Iterable[Any]


def read_logs(
    source: Source,
    *,
    observation: Patterns | None = None,
    action: Patterns | None = None,
    reward: Patterns | RewardFunction | None = None,
    episode: Patterns | None = None,
    terminated: Patterns | None = None,
    truncated: Patterns | None = None,
    success: Patterns | None = None,
    time: Patterns | None = None,
    policy: Patterns | None = None,
    next_observation: Patterns | None = None,
    ended_early: Literal["truncated", "terminated"] = "truncated",
    episode_length: int | None = None,
    period: float | None = None,
    time_unit: Literal["s", "ms", "us", "ns"] | None = None,
    policy_from: Literal["file", "folder", "parent"] | None = None,
    include: Patterns | None = None,
    exclude: Patterns | None = None,
    observation_order: Order | None = None,
    observation_scale: Numbers | None = None,
    observation_offset: Numbers | None = None,
    action_order: Order | None = None,
    action_scale: Numbers | None = None,
    action_offset: Numbers | None = None,
    orientation: Sequence[Column] | None = None,
    to_world_frame: Sequence[Column] | None = None,
    to_body_frame: Sequence[Column] | None = None,
    action_shift: int = 0,
) -> Logs:
    """Read logs of the real system: a file, a folder or list of files, a data frame, or a list of episodes.

    In a table, a row holds an observation, the action taken there and the reward that followed. The
    default columns are `episode`, `obs_0...`, `action_0...`, `reward`, `terminated`, `truncated`, `time`,
    `policy` and `next_obs_0...`, or the format's own. Each option maps other columns, by a name, a glob or a
    list of them; `[]` maps none.

    Args:
        reward: Also a function `reward(obs, action, next_obs)` of a batch of steps.
        success: In place of rewards: an episode in which this flag is ever true terminates with reward 1.
        ended_early: An episode that just stops was cut off. With "terminated", every episode shorter than
            the longest counts as terminated instead, which is right when a safety stop ends the log.
        episode_length: The steps after which an episode is cut off, where nothing marks that.
        period: The seconds of a control step. Streams at other rates are aligned to it.
        time_unit: That of a time column of plain numbers, where its name does not say.
        policy_from: Names each episode's controller after its file, the folder that holds its files, or that
            folder's parent.
        include: Names or globs of the files and subfolders to read. By default, all are.
        exclude: Names or globs of those to leave out.
        observation_order: For each of the simulator's columns, the logged one that holds it, by position or
            name. A mapping gives only those that move.
        observation_scale: The simulator's column is `offset + scale * logged`, once the columns are in order.
            One number, one for each column, or a mapping for some.
        observation_offset: See `observation_scale`.
        action_order: As `observation_order`.
        action_scale: As `observation_scale`.
        action_offset: As `observation_offset`.
        orientation: The columns of the body's orientation, once converted: an angle, its cosine and sine,
            roll, pitch and yaw, or a quaternion as w, x, y, z.
        to_world_frame: The columns of vectors that were logged in the body's frame, and are to be turned.
        to_body_frame: Likewise, those that were logged in the world's.
        action_shift: Gives each step the action that was logged so many rows later.
    """
    if ended_early not in ("truncated", "terminated"):
        raise InputError(f"ended_early should be 'truncated' or 'terminated', not {ended_early!r}.")
    if reward and success:
        raise InputError("reward= and success= both give the rewards. Leave one out.")
    columns = ColumnMap(
        {
            "observation": observation,
            "action": action,
            "reward": [] if callable(reward) or success else reward,
            "episode": episode,
            "terminated": terminated,
            "truncated": truncated,
            "success": success,
            "time": time,
            "policy": [] if policy_from and policy is None else policy,
            "next_observation": next_observation,
        }
    )
    chosen = as_patterns("include", include or []), as_patterns("exclude", exclude or [])
    reading = Reading(columns, period, episode_length, time_unit, policy_from, *chosen)
    convert = Converting(
        ColumnOptions("observation", observation_order, observation_scale, observation_offset),
        ColumnOptions("action", action_order, action_scale, action_offset),
        orientation,
        to_world_frame,
        to_body_frame,
        action_shift,
    )
    logs = _split_at_pauses(_read(source, reading))
    if ended_early == "terminated" and logs:
        logs = _terminate_short_episodes(logs)
    # Only now, or the piece before a missing value would be taken for an episode that ended early.
    logs = Logs(chain.from_iterable(map(split_at_missing, logs)), logs.observation_names, logs.action_names)
    logs = convert(logs)
    if callable(reward):
        logs = with_rewards(logs, reward)
    if not logs:
        raise InputError("The logs are empty. At least one episode of the real system is needed.")
    return logs


def _read(source: Source, reading: Reading) -> Logs:
    if isinstance(source, str | os.PathLike):
        source = [source]
    if hasattr(source, "columns") or isinstance(source, Mapping):
        from offenv.logs.files import Log  # PyArrow is slow to import
        from offenv.logs.formats.frames import open_arrays, open_frame
        from offenv.logs.tables import read_tables

        _refuse_path_options(reading)
        table = open_arrays(source, reading.columns) if isinstance(source, Mapping) else open_frame(source)
        return read_tables([Log(table)], reading)
    if hasattr(source, "observations"):
        raise InputError("The logs should be a list of episodes. Put a single episode in a list: [episode].")
    try:
        items = iter(source)
    except TypeError:
        raise InputError(
            f"The logs should be a path, a data frame or a list of episodes, not a {type(source).__name__}."
        ) from None
    head = list(islice(items, 1))
    if head and isinstance(head[0], str | os.PathLike):
        from offenv.logs.files import open_logs
        from offenv.logs.folders import LeftOut
        from offenv.logs.tables import read_tables

        paths, left_out = [_path(item) for item in chain(head, items)], LeftOut()
        logs = read_tables(open_logs(paths, reading, left_out), reading)
        left_out.warn()
        return logs
    _refuse_path_options(reading)
    if head and reading.given:
        raise InputError(f"{reading.given[0]}= maps the columns of a file. Leave it out for episodes.")
    names = (source.observation_names, source.action_names) if isinstance(source, Logs) else ()
    return read_episodes(chain(head, items), *names)


def _refuse_path_options(reading: Reading) -> None:
    if given := reading.given_for_paths:
        raise InputError(f"{given[0]}= goes by the names of files. Leave it out for logs in memory.")


def _split_at_pauses(logs: Logs) -> Logs:
    split = [split_at_pauses(episode) for episode in logs]
    if paused := [index for index, pieces in enumerate(split) if len(pieces) > 1]:
        warn(
            f"The logs' time jumps within {counted(len(paused), 'episode')}, first in "
            f"{describe(paused[0], logs[paused[0]].source)} after "
            f"{counted(len(split[paused[0]][0]), 'step')}. Each gap ends an episode, and starts another."
        )
    return Logs(chain.from_iterable(split), logs.observation_names, logs.action_names)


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
