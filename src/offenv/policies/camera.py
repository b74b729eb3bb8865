"""Policies that see: each observation is rendered by the simulator before they are given it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

from offenv.core.arrays import Array, from_device
from offenv.core.camera import Camera, Images
from offenv.core.errors import InputError
from offenv.core.parts import Parts, leaves
from offenv.core.spec import EnvSpec
from offenv.core.words import suggestion
from offenv.policies.adapter import Steps, Wrapped
from offenv.policies.wrappers import flat

Columns = Sequence[str | int]

BATCH_SIZE = 64
# Nominal microseconds to render an image: about what Mesa's software renderer takes on one core.
_IMAGE_COST, _PIXEL_COST = 200.0, 0.05


def with_images(
    policy: Any,
    *,
    state: Columns | None = None,
    render_only: bool = False,
    channels_first: bool = False,
    scale: bool = False,
    batch_size: int = BATCH_SIZE,
) -> Any:
    """Shows the policy `{"pixels": images, "state": obs}`, as Gymnasium's AddRenderObservation does.

    The simulator renders the images from the observation: uint8 `(n, height, width, channels)`, or a dict of
    those by camera.

    Args:
        state: The columns that the policy may read, by name or number. By default it gets all.
        render_only: Gives it the images alone, in place of the dict.
        channels_first: Makes them `(n, channels, height, width)`.
        scale: Makes them float32, from 0 to 1.
        batch_size: The most rows that are rendered and shown to the policy at once, which bounds memory.
    """
    check_batch_size(batch_size)
    if render_only and state is not None:
        raise InputError("With render_only the policy gets no state. Leave one of the two options out.")

    def formatted(images: Images) -> Any:
        if isinstance(images, dict):
            return {name: formatted(each) for name, each in images.items()}
        if channels_first:
            images = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
        return images.astype(np.float32) / 255 if scale else images

    def view(spec: EnvSpec, images: Images, observation: Array) -> Any:
        if render_only:
            return formatted(images)
        seen = spec.as_given(observation) if state is None else pick(spec, observation, state)
        return {"pixels": formatted(images), "state": seen}

    def inner_spec(spec: EnvSpec) -> EnvSpec:
        blank = np.zeros((1, *(spec.observation_space.shape or ())))
        space = _space_of(view(spec, camera_of(spec).example, blank))
        parts = Parts(space) if isinstance(space, Dict) else None
        return replace(
            spec, observation_space=space if parts is None else parts.space, parts=parts, camera=None
        )

    def wrap(inner: Steps, spec: EnvSpec) -> Steps:
        camera = camera_of(spec)
        steps = in_batches(inner, spec, lambda obs: view(spec, camera.render(obs), obs), batch_size)
        return seeing(steps, camera.example)

    return Wrapped(policy, wrap, inner_spec)


def camera_of(spec: EnvSpec) -> Camera:
    if spec.camera is None:
        raise InputError(
            "The policy needs images, and the simulator renders none. Give a batched simulator "
            'render(obs), a MujocoSimulator cameras={"name": (height, width)}, or a Gymnasium environment '
            'that can be synced render_mode="rgb_array".'
        )
    if isinstance(spec.observation_space, Box) and spec.observation_space.shape != (
        len(spec.observation_names),
    ):
        raise InputError(
            "Images are rendered from one observation, so a policy that sees them cannot be inside "
            "with_history. Keep past images in the policy's own memory."
        )
    return spec.camera


def seeing(steps: Steps, example: Images) -> Steps:
    """Marks the steps as using such images, and charges for rendering them."""
    cost = sum(_IMAGE_COST + _PIXEL_COST * each[0, :, :, 0].size for each in leaves(example).values())
    return replace(steps, sees_images=True, step_cost=steps.step_cost + cost)


def in_batches(inner: Steps, spec: EnvSpec, view: Callable[[Array], Any], size: int) -> Steps:
    """Runs a policy on `view(observation)`, `size` rows at a time. Each batch has its own memory."""

    def split(rows: Array) -> list[Array]:
        return [rows[first : first + size] for first in range(0, len(rows), size)]

    def reset(n: int) -> tuple[Any, ...]:
        return tuple(inner.reset(min(size, n - first)) for first in range(0, n, size))

    def act(memories: tuple[Any, ...] | None, obs: Any, rng: np.random.Generator) -> tuple[Any, Array]:
        if spec.parts is not None:
            obs = flat(spec, obs)
        batches, following, actions = split(obs), [], []
        for memory, batch in zip(memories or [None] * len(batches), batches, strict=True):
            memory, action = inner.act(memory, view(batch), rng)
            following.append(memory)
            actions.append(_rows(action, len(batch)))
        return tuple(following) if inner.has_memory else None, np.concatenate(actions)

    def remember(memories: tuple[Any, ...], command: Array) -> tuple[Any, ...]:
        return tuple(inner.remember(*pair) for pair in zip(memories, split(command), strict=True))

    return (
        replace(inner, act=act, reset=reset, remember=remember)
        if inner.has_memory
        else replace(inner, act=act)
    )


def pick(spec: EnvSpec, observation: Array, columns: Columns) -> Array:
    """The chosen columns of a batch, in the order given."""
    names = spec.observation_names
    if isinstance(columns, str) or not isinstance(columns, Iterable) or not len(columns):
        raise InputError(f"The columns to show the policy are {columns!r}. List their names or numbers.")
    for column in columns:
        if column not in names and not (isinstance(column, Integral) and 0 <= int(column) < len(names)):
            raise InputError(f"The observation has no column {column!r}. {suggestion(str(column), names)}")
    numbers = [names.index(column) if isinstance(column, str) else column for column in columns]
    return observation.reshape(len(observation), -1)[:, numbers]


def check_batch_size(size: Any) -> None:
    if not (isinstance(size, Integral) and int(size) >= 1):
        raise InputError(f"batch_size is {size!r}. Give a whole number, 1 or more.")


def _rows(action: Any, n: int) -> Array:
    rows = np.asarray(from_device(action))
    if rows.shape[:1] != (n,):
        raise InputError(
            f"The policy returned shape {rows.shape} for {n} observation(s). It takes a batch, and must "
            "return one row of actions for each."
        )
    return rows


def _space_of(batch: Any) -> Box | Dict:
    if isinstance(batch, dict):
        return Dict({key: _space_of(part) for key, part in batch.items()})
    if batch.dtype == np.uint8:
        return Box(0, 255, batch.shape[1:], np.uint8)
    return Box(-np.inf, np.inf, batch.shape[1:], np.float64)
