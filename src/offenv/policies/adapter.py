"""Policies that offenv builds from others, and that need to know the simulator's spaces."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.spec import EnvSpec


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
    step_cost: float = 0.0
    sees_images: bool = False

    @property
    def has_memory(self) -> bool:
        return self.reset is not _no_memory


class Adapter(ABC):
    @abstractmethod
    def bind(self, spec: EnvSpec) -> Steps: ...


@dataclass(frozen=True, eq=False)
class Wrapped:
    """Any policy, and a change to make to its steps once it is opened."""

    policy: Any
    wrap: Callable[[Steps, EnvSpec], Steps]
    inner_spec: Callable[[EnvSpec], EnvSpec] = lambda spec: spec
