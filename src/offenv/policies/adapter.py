"""Policies that offenv builds from others, and that need to know the simulator's spaces."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.errors import InputError
from offenv.core.spec import EnvSpec
from offenv.policies.calling import accepts, caller, missing_for_memory, names_rng, parameters


def _no_memory(n: int) -> None:
    return None


def _forgets(memory: Any, command: Any) -> Any:
    return memory


@dataclass(frozen=True)
class Steps:
    """Any kind of policy in one shape. Nothing is checked or clipped yet."""

    act: Callable[[Any, Any, np.random.Generator], Any]
    reset: Callable[[int], Any] = _no_memory
    remember: Callable[[Any, Any], Any] = _forgets

    @property
    def has_memory(self) -> bool:
        return self.reset is not _no_memory


class Adapter(ABC):
    @abstractmethod
    def bind(self, spec: EnvSpec) -> Steps: ...


def steps_of(policy: Any, spec: EnvSpec) -> Steps:
    """For the policy inside a wrapper."""
    from offenv.policies.open import recognised

    policy = recognised(policy)
    if isinstance(policy, Adapter):
        return policy.bind(spec)
    if not missing_for_memory(policy):
        act = caller(policy.act, 2, with_rng=True)
        if act is None or not accepts(policy.reset, 1):
            raise InputError("The wrapped policy needs reset(n) and act(memory, obs, rng).")
        remember = getattr(policy, "remember", None) or _forgets
        return Steps(lambda memory, obs, rng: act((memory, obs), rng), policy.reset, remember)
    call = caller(policy, 1, with_rng=names_rng(policy)) if callable(policy) else None
    if call is None:
        takes = f"takes {parameters(policy)}" if callable(policy) else f"is a {type(policy).__name__}"
        raise InputError(f"The wrapped policy {takes}. It must be a function of (obs) or (obs, rng).")
    return Steps(lambda memory, obs, rng: (memory, call((obs,), rng)))
