"""A pool of live environments, stepped one by one, that looks like a batched simulator."""

import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code
from offenv.simulators.gym.survey import API_ADVICE, Survey
from offenv.simulators.gym.wrappers import (
    Tap,
    is_bookkeeping,
    layers_of,
    same_observation,
    without_bookkeeping,
)
from offenv.simulators.random_actions import as_sample

_MAX_BATCH = 256
_UNKNOWN_STEP_COST = 50.0  # microseconds
_CUSTOMISED_STEP_COST = 15.0  # added, for the user's wrappers and for checking their observations
SET_OBSERVATION_ADVICE = (
    "Give the outermost wrapper, or the environment, a set_observation(obs) method that takes the "
    "observation as it is returned; or move the change into the policy."
)


def seeds_for(n: int, rng: np.random.Generator) -> Array:
    return rng.integers(2**31, size=n)


class _Copy:
    """One live environment, and the way to set its observation."""

    def __init__(self, env: gymnasium.Env, survey: Survey) -> None:
        layers = layers_of(env)
        self.base = layers[-1]
        self.write: Callable[[Any], None] | None = None
        # The observation as `write` understands it, where the user's code could make the outer one differ.
        self.read: Callable[[], Any] | None = None
        if survey.can_sync and survey.setter is not None:
            self.write = layers[survey.setter].set_observation
            if not all(map(is_bookkeeping, layers[: survey.setter])):
                tap = Tap(layers[survey.setter])
                self.read = lambda: tap.observation
        elif survey.can_sync and survey.family is not None:
            self.write = partial(survey.family.write, self.base)
            if survey.customised:
                self.read = partial(survey.family.read, self.base)
        if survey.family is not None and survey.family.lift_limits is not None:
            survey.family.lift_limits(self.base)
        self.env = without_bookkeeping(layers)


class _Lease:
    """The State: it has its environments to itself until it is garbage collected."""

    def __init__(self, copies: list[_Copy], pool: list[_Copy], width: int) -> None:
        self.copies = copies
        self.observation = np.empty((len(copies), width))
        self.ended = np.zeros(len(copies), dtype=bool)
        self.altered = False  # some observation was not the one that sync understands
        weakref.finalize(self, pool.extend, copies)


class EnvironmentBatch:
    def __init__(self, make: Callable[[], gymnasium.Env], survey: Survey) -> None:
        self._make, self._survey = make, survey
        self._pool: list[_Copy] = []
        self._actions = survey.members["action_space"]
        self._is_box = isinstance(survey.members["observation_space"], Box)
        self._width = math.prod(survey.members["observation_space"].shape)
        family_cost = survey.family.step_cost if survey.family else _UNKNOWN_STEP_COST
        self.declared = {
            "max_batch": _MAX_BATCH,
            "step_cost": family_cost + _CUSTOMISED_STEP_COST * survey.customised,
            "_unlimited": survey.family is not None and survey.family.lift_limits is not None,
            **survey.members,
        }
        vars(self).update(self.declared)
        self.sync = self.set_observations if survey.can_sync else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process makes environments of its own."""
        return type(self), (self._make, self._survey)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[_Lease, Array]:
        return self.reset_with(seeds_for(n, rng))

    def reset_with(self, seeds: Array) -> tuple[_Lease, Array]:
        n = len(seeds)
        copies = [self._pool.pop() if self._pool else _Copy(self._make(), self._survey) for _ in range(n)]
        lease = _Lease(copies, self._pool, self._width)
        if len({id(copy.base) for copy in copies}) < n:
            raise InputError(
                "The simulator function returned the same environment twice. It must make a new one at each "
                "call, as lambda: gymnasium.make(...) does. If only one can exist, give it max_batch = 1."
            )
        with users_code("The environment's reset", API_ADVICE):
            for row, seed in enumerate(seeds.tolist()):
                lease.observation[row], _ = copies[row].env.reset(seed=seed)
        return lease, lease.observation

    def step(
        self, lease: _Lease, action: Array, rng: np.random.Generator, active: Array
    ) -> tuple[_Lease, Array, Array, Array]:
        """Each environment draws from the generator that its reset seeded, so `rng` is not needed."""
        return lease, *self.step_active(lease, action, active)

    def step_active(self, lease: _Lease, action: Array, active: Array) -> tuple[Array, Array, Array]:
        observation, actions = lease.observation, as_sample(self._actions, action)
        reward, terminated = np.zeros((len(active), 1)), np.zeros((len(active), 1), dtype=bool)
        ended = lease.ended.tolist()
        with users_code("The environment's step", API_ADVICE):
            for row in np.flatnonzero(active).tolist():
                copy = lease.copies[row]
                if ended[row] and self._survey.family is not None:
                    self._survey.family.revive(copy.base)
                try:
                    observation[row], reward[row], terminated[row], _, _ = copy.env.step(actions[row])
                except Exception:
                    if not ended[row]:
                        raise
                    reward[row] = np.nan  # Gymnasium lets it refuse to carry on after terminating
                    continue
                if copy.read is not None and not same_observation(observation[row], copy.read()):
                    lease.altered = True
        lease.ended |= terminated[:, 0]
        return observation, reward[:, 0], terminated[:, 0]

    def set_observations(self, lease: _Lease, observation: Array) -> _Lease:
        if lease.altered:
            raise InputError(
                "A wrapper or subclass changes the environment's observation in some states, so it cannot be "
                f"synced to the logs. {SET_OBSERVATION_ADVICE}"
            )
        rows = observation.reshape(lease.observation.shape)
        # Skipping unchanged rows makes the built-in sync exact. The user's own is always called, and checked.
        needed = (rows != lease.observation).any(axis=1) | (self._survey.setter is not None)
        lease.observation[:] = rows
        targets = observation if self._is_box else observation.tolist()
        with users_code("The environment's set_observation", "It is given one observation at a time."):
            for row in np.flatnonzero(needed).tolist():
                write = lease.copies[row].write
                assert write is not None
                write(targets[row])
        return lease
