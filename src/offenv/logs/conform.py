"""Checks that logs describe the same system as the simulator: widths, values, names and rate."""

import re
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.episodes import Logs
from offenv.core.errors import InputError
from offenv.core.spec import EnvSpec, Space
from offenv.logs.memory import describe
from offenv.logs.names import listed, plain
from offenv.logs.time_units import unit_advice

_RATE_TOLERANCE = 0.1


def fit_to_space(logs: Logs, field: str, space: Space) -> list[Array]:
    """Each episode's `observations` or `actions`, in the shape and type that the space calls for."""
    width = 1 if isinstance(space, Discrete) else space.shape[0]
    fitted = []
    for index, episode in enumerate(logs):
        values = getattr(episode, field)
        values = values[:, None] if values.ndim == 1 else values
        where = f"Logs, {describe(index, episode.source)}"
        if values.shape[1] != width:
            names = logs.observation_names if field == "observations" else None
            raise InputError(
                f"{where}: the {field} have width {values.shape[1]}{f' ({listed(names)})' if names else ''}, "
                f"but the simulator's have width {width}. Log or map the same columns, in the same order."
            )
        if isinstance(space, Discrete):
            fitted.append(_members(values[:, 0], space, field, where))
        else:
            fitted.append(values.astype(np.float64, copy=False))
    return fitted


def _members(values: Array, space: Discrete, field: str, where: str) -> Array:
    low, high = int(space.start), int(space.start) + int(space.n) - 1
    outside = (values < low) | (values > high) | (values != np.round(values))
    if outside.any():
        step = np.argmax(outside)
        raise InputError(
            f"{where}, step {step}: `{field}` has {values[step]:.12g}, outside the simulator's {space}. "
            f"Use whole numbers from {low} to {high}."
        )
    return values.astype(np.int64)


def check_column_order(logs: Logs, spec: EnvSpec) -> None:
    """Refuse rather than reorder: the order may have been chosen because the names mean other things."""
    logged = [_as_simulated(name) for name in logs.observation_names or ()]
    simulated = [_as_simulated(name) for name in spec.observation_names]
    if all(re.fullmatch(r"obs_\d+", name) for name in simulated):  # positions, not names
        return
    shared = set(logged) & set(simulated)
    if [name for name in logged if name in shared] != [name for name in simulated if name in shared]:
        raise InputError(
            f"The logs' observation columns, {listed(logs.observation_names or ())}, are in another order "
            f"than the simulator's, {listed(spec.observation_names)}. List them in the simulator's order "
            "with read_logs(observation=[...]). If only the names differ, pass list(logs)."
        )


def _as_simulated(name: str) -> str:
    """`/joint_states/elbow/velocity` is a simulator's `elbow_dot`, and `obs/goal_0` its `goal_0`."""
    if joint := re.fullmatch(r"(?:.*/)?([^/]+)/(position|velocity)", plain(name)):
        return f"{joint[1]}_dot" if joint[2] == "velocity" else joint[1]
    return re.sub(r"^obs(ervations?)?/", "", plain(name))


def in_parts_order(logs: Logs, spec: EnvSpec) -> Logs:
    """The keys of a Dict mean the same in the logs and the simulator, in whatever order."""
    logged = [_as_simulated(name) for name in logs.observation_names or ()]
    simulated = [_as_simulated(name) for name in spec.observation_names]
    if spec.parts is None or sorted(logged) != sorted(simulated):
        return logs
    order = [logged.index(name) for name in simulated]
    episodes = (replace(episode, observations=episode.observations[:, order]) for episode in logs)
    return Logs(episodes, spec.observation_names, logs.action_names)


def check_clock(logs: Logs, dt: float | None) -> None:
    """The mean step is compared: jitter and repeated stamps cancel in it, not in a median."""
    measured = [
        (f"Logs, {describe(index, episode.source)}", episode.times[-1] - episode.times[0], len(episode))
        for index, episode in enumerate(logs)
        if episode.times is not None
    ]
    if dt is not None and measured:
        overall = ("Logs", sum(item[1] for item in measured), sum(item[2] for item in measured))
        # Stamps may be a step off at an episode's ends, which only matters in a short one.
        for (where, seconds, count), slack in [(overall, 0.0), *((item, dt) for item in measured)]:
            if abs(seconds - count * dt) > _RATE_TOLERANCE * count * dt + slack:
                raise InputError(
                    f"{where}: a step takes {seconds / count:.4g} s, but the simulator's dt is {dt:.4g} s. "
                    f"Read them with period={dt:.4g} if they are faster. {unit_advice(seconds / count, dt)}"
                )
