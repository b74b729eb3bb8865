"""A policy that is a function of a batch of observations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code
from offenv.core.spec import EnvSpec
from offenv.policies.actions import BATCH_ADVICE, read_actions
from offenv.policies.adapter import Steps
from offenv.policies.calling import caller, names_rng, parameters
from offenv.policies.cost import declared_cost


def function_steps(function: Callable[..., Any], name: str) -> Steps:
    call = caller(function, 1, with_rng=names_rng(function))
    if call is None:
        raise InputError(
            f"{name} takes {parameters(function)}; it must take (obs) or (obs, rng). The generator "
            "is passed only to a parameter named rng. Bind any others with functools.partial."
        )
    return Steps(lambda memory, obs, rng: (memory, call((obs,), rng)), step_cost=declared_cost(function))


class FunctionPolicy:
    has_memory = False

    def __init__(self, steps: Steps, spec: EnvSpec, name: str) -> None:
        self._act, self._space, self._name = steps.act, spec.action_space, name
        self._spec, self._takes_batches, self.step_cost = spec, False, steps.step_cost
        self.sees_images = steps.sees_images

    def reset(self, n: int) -> None:
        return None

    def act(self, memory: Any, observation: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        if not self._takes_batches and observation.shape == (len(observation),) * 2:
            # In a square batch, a function that mistakes rows for columns still returns the right shape.
            self._actions(np.concatenate([observation, observation[:1]]), np.random.default_rng(0))
        action = self._actions(observation, rng)
        self._takes_batches = True
        return memory, action

    def remember(self, memory: Any, command: Array) -> Any:
        return memory

    def _actions(self, observation: Array, rng: np.random.Generator) -> Array:
        advice = "" if self._takes_batches else BATCH_ADVICE
        with users_code(
            self._name, f"It was given observations of shape {observation.shape}. {advice}".strip()
        ):
            _, returned = self._act(None, self._spec.as_given(observation), rng)
        return read_actions(returned, observation, self._space, self._name)
