"""Turns what a policy returns into actions of our own, or says what is wrong with it."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.spec import Space, clip_to

BATCH_ADVICE = (
    "A policy takes a batch, with one row an observation: write obs[:, 0], not obs[0]. To use a function "
    "f of one observation, pass offenv.one_at_a_time(f)."
)


def read_actions(returned: Any, observation: Array, space: Space, name: str) -> Array:
    """A new array: float64 `(n, width)` within a Box, or int64 `(n,)` within a Discrete."""
    n = len(observation)
    action = _as_array(returned, (n, space.shape[0]) if isinstance(space, Box) else (n,), space, name)
    if isinstance(space, Box):
        valid, requirement = np.isfinite(action), "finite"
    else:
        first, last = int(space.start), int(space.start + space.n - 1)
        valid = (action >= first) & (action <= last) & (action == np.floor(action))
        requirement = f"a whole number from {first} to {last}, since the action space is {space}"
    if not valid.all():
        place = tuple(np.argwhere(~valid)[0])
        value = "NaN" if np.isnan(action[place]) else f"{action[place]:g}"
        column = f" in action column {place[1]}" if action.ndim == 2 else ""
        seen = np.array2string(np.asarray(observation[place[0]]), precision=4, threshold=12)
        raise InputError(
            f"{name} returned {value}{column} for the observation {seen} (row {place[0]}). "
            f"Every action must be {requirement}."
        )
    return clip_to(space, action) if isinstance(space, Box) else action.astype(np.int64)


def _as_array(returned: Any, shape: tuple[int, ...], space: Space, name: str) -> Array:
    wanted = f"an array of actions of shape {shape}"
    if returned is None:
        raise InputError(f"{name} returned None; it must return {wanted}.")
    try:
        action = np.asarray(returned).astype(np.float64, copy=False)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} returned a {type(returned).__name__} that is not an array of numbers ({error}). "
            f"It must return {wanted}, and nothing else."
        ) from error
    n = shape[0]
    if action.shape == shape or {action.shape, shape} == {(n,), (n, 1)}:
        return action.reshape(shape)
    if action.ndim != 2 or len(action) != n:
        advice = BATCH_ADVICE
    elif isinstance(space, Discrete):
        advice = (
            "Return the chosen actions, not their scores or probabilities: take argmax(axis=1), or sample."
        )
    else:
        advice = f"The simulator's action space has {shape[1]} column(s)."
    raise InputError(
        f"{name} returned shape {action.shape} for {n} observation(s); it must return {wanted}. {advice}"
    )
