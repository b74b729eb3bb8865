"""A policy with memory: an object with `reset`, `act` and perhaps `remember`."""

from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code
from offenv.core.spec import EnvSpec
from offenv.policies.actions import read_actions
from offenv.policies.adapter import Steps
from offenv.policies.calling import accepts, caller, parameters
from offenv.policies.cost import declared_cost


def memory_steps(policy: Any, name: str) -> Steps:
    def misdeclared(method: str, expected: str) -> InputError:
        return InputError(
            f"{name} has {method}{parameters(getattr(policy, method))}; it must be {method}{expected}."
        )

    act = caller(policy.act, 2, with_rng=True)
    remember = getattr(policy, "remember", None) or Steps.remember
    if not accepts(policy.reset, 1):
        raise misdeclared("reset", "(n) -> memory, for n episodes at once")
    if act is None:
        raise misdeclared("act", "(memory, obs, rng) -> (memory, action)")
    if not (callable(remember) and accepts(remember, 1, 2)):
        raise misdeclared("remember", "(memory, action) -> memory")
    return Steps(
        lambda memory, obs, rng: act((memory, obs), rng), policy.reset, remember, declared_cost(policy)
    )


class MemoryPolicy:
    def __init__(self, steps: Steps, spec: EnvSpec, name: str) -> None:
        self._steps, self._spec, self._space, self._name = steps, spec, spec.action_space, name
        self.has_memory, self.step_cost = steps.has_memory, steps.step_cost
        self.sees_images = steps.sees_images

    def reset(self, n: int) -> Any:
        with users_code(f"{self._name}, in reset,", f"It is called as reset(n), here with n = {n}."):
            return self._steps.reset(n)

    def act(self, memory: Any, observation: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        with users_code(
            f"{self._name}, in act,",
            f"It is called as act(memory, obs, rng), here with a batch of shape {observation.shape}.",
        ):
            returned = self._steps.act(memory, self._spec.as_given(observation), rng)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise InputError(
                f"{self._name} returned a {type(returned).__name__} from act; "
                "it must return the pair (memory, action)."
            )
        return returned[0], read_actions(returned[1], observation, self._space, self._name)

    def remember(self, memory: Any, command: Array) -> Any:
        with users_code(f"{self._name}, in remember,", "It is called as remember(memory, action)."):
            updated = self._steps.remember(memory, command.copy())
        if updated is None and memory is not None:
            raise InputError(f"{self._name} returned None from remember; it must return the new memory.")
        return updated
