"""A grounded simulator as a Gymnasium vector environment."""

import math
from copy import deepcopy
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from offenv.core.arrays import Array
from offenv.core.errors import InputError, warn
from offenv.core.spec import clip_to
from offenv.grounding.fit import Model
from offenv.grounding.training.copies import Copies
from offenv.simulators.as_env import conformed
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.members import is_integer


def check_settings(num_envs: Any, step_limit: Any, penalty: Any, name: str = "num_envs") -> None:
    if not (is_integer(num_envs) and num_envs >= 1):
        raise InputError(f"{name} is {num_envs!r}. Give a whole number, 1 or more.")
    if step_limit is not None and not (is_integer(step_limit) and step_limit >= 1):
        raise InputError(f"max_episode_steps is {step_limit!r}. Give a whole number, 1 or more, or None.")
    if isinstance(penalty, bool) or not (isinstance(penalty, Real) and 0 <= float(penalty) < math.inf):
        raise InputError(f"penalty is {penalty!r}. Give a finite number, 0 or more.")


class GroundedVectorEnv(VectorEnv):
    """`GroundedSimulator.as_vector_env` makes one, and describes it."""

    def __init__(
        self,
        base: CheckedSimulator,
        model: Model,
        starts: Array,
        num_envs: int,
        step_limit: int | None,
        penalty: float,
        autoreset_mode: AutoresetMode | str,
    ) -> None:
        check_settings(num_envs, step_limit, penalty)
        modes = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP
        if not any(autoreset_mode in (mode, mode.value) for mode in modes):
            raise InputError(f"autoreset_mode is {autoreset_mode!r}. Give 'NextStep' or 'SameStep'.")
        self.num_envs, self.max_episode_steps, self.penalty = int(num_envs), step_limit, float(penalty)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self._spec, self._began = (spec := base.spec), False
        self._copies = Copies(base, model, starts, self.num_envs, step_limit)
        if penalty and not self._copies.members_differ:
            warn("The members of this grounded simulator have the same dynamics, so penalty does nothing.")
        given = spec.observation_space if spec.parts is None else spec.parts._tree
        self.single_observation_space, self.single_action_space = deepcopy(given), deepcopy(spec.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if not (seed is None or (is_integer(seed) and seed >= 0)):
            raise InputError(f"seed is {seed!r}. Give one whole number, 0 or more, for all the copies.")
        if options:
            raise InputError(f"reset takes no options, and got {list(options)}. The copies reset themselves.")
        super().reset(seed=None if seed is None else int(seed))
        self._began = False
        observation, self._began = self._copies.reset(self.np_random), True
        return self._given(observation), _masked(np.ones(self.num_envs, bool), member=self._copies.members)

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        if not self._began:
            raise gymnasium.error.ResetNeeded("Call reset before the first step.")
        copies, rng, space = self._copies, self.np_random, self._spec.action_space
        action, idle = clip_to(space, conformed(actions, space, self.num_envs, "actions")), ~copies.running
        step, members = copies.step(action, rng), copies.members
        found = {"disagreement": step.disagreement, "cut_short": step.cut_short}
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            observation, info = copies.begin(idle, rng), _masked(~idle, **found)
        else:
            ended = ~copies.running
            observation, info = copies.begin(ended, rng), _masked(~ended, **found)
            if ended.any():
                last, given = np.full(self.num_envs, None), self._given(step.observation)
                for row in np.flatnonzero(ended):
                    last[row] = _row(given, row)
                info |= _masked(ended, final_obs=last)
                info |= {"final_info": _masked(ended, **found, member=members), "_final_info": ended}
        info |= _masked(np.ones(self.num_envs, bool), member=copies.members)
        reward = step.reward - self.penalty * step.disagreement
        return self._given(observation), reward, step.terminated, step.truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        self._began = False
        self._copies.close()

    def _given(self, observation: Array) -> Any:
        """Return a batch in the form, the types and the bounds of the user's own space."""
        spec = self._spec
        return _typed(
            self.single_observation_space, spec.as_given(clip_to(spec.observation_space, observation))
        )


def _masked(mask: Array, **values: Array) -> dict[str, Array]:
    """Follow Gymnasium's convention: `_key` says which copies have `key`, and the others hold zeros."""
    info = {}
    for key, value in values.items():
        info[key], info[f"_{key}"] = value if value.dtype == object else value * mask, mask.copy()
    return info


def _typed(space: Any, values: Any) -> Any:
    if isinstance(space, Dict):
        return {key: _typed(space[key], values[key]) for key in space}
    whole = isinstance(space, Box) and not np.issubdtype(space.dtype, np.floating)
    return (np.rint(values) if whole else values).astype(space.dtype, copy=False)


def _row(batch: Any, row: Any) -> Any:
    return {key: _row(part, row) for key, part in batch.items()} if isinstance(batch, dict) else batch[row]
