"""The interfaces between offenv and the code it runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np

from offenv.core.arrays import Array
from offenv.core.parameters import Parameter
from offenv.core.spec import EnvSpec


class Simulator(Protocol):
    """What a user's batched simulator must have. docs/simulators.md lists the optional members."""

    @property
    def observation_space(self) -> gymnasium.Space: ...
    @property
    def action_space(self) -> gymnasium.Space: ...
    def reset(self, n: int, rng: np.random.Generator) -> tuple[Any, Array]: ...
    def step(
        self, state: Any, action: Array, rng: np.random.Generator
    ) -> tuple[Any, Array, Array, Array]: ...


class PolicyWithMemory(Protocol):
    """What a user's policy must have if it is no plain function. docs/policies.md has the details."""

    def reset(self, n: int, /) -> Any: ...
    def act(self, memory: Any, obs: Any, rng: np.random.Generator, /) -> tuple[Any, Any]: ...


class Step(NamedTuple):
    state: Any
    observation: Array
    reward: Array
    terminated: Array


class BatchedSimulator(Protocol):
    """A simulator as offenv's own layers use it: checked, with every optional member filled in.

    Arrays are float64 `(n, width)` for a Box and int64 `(n,)` for a Discrete, and belong to the caller.
    """

    @property
    def spec(self) -> EnvSpec: ...
    @property
    def can_sync(self) -> bool: ...
    @property
    def can_score(self) -> bool: ...
    @property
    def unlimited(self) -> bool:
        """Whether it is known to obey actions beyond its action space."""
        ...

    @property
    def step_limit(self) -> int | None: ...
    @property
    def max_batch(self) -> int: ...
    @property
    def step_cost(self) -> float:
        """Nominal microseconds for one step of one copy. Never timed, so that one seed gives one result."""
        ...

    @property
    def correction_cost(self) -> float:
        """Nominal microseconds that offenv's own corrections add to that step."""
        ...

    @property
    def reset_cost(self) -> float: ...
    @property
    def free_parameters(self) -> Mapping[str, Parameter]: ...

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[Any, Array]:
        """`parameters` has `(n,)` values for any of the free parameters, and the others are nominal.

        A copy keeps its values until it ends. One with other than nominal values may diverge, which is no
        error: `step` then gives it a NaN reward, and terminates it.
        """
        ...

    def step(self, state: Any, action: Array, rng: np.random.Generator, active: Array) -> Step:
        """Step the copies. Rows where `active` is false are meaningless, and may not have been stepped.

        A copy that terminated earlier may be active again. If its simulator cannot carry on, the row
        has a NaN reward and is terminated. Observations are always finite and of the right type.
        """
        ...

    def sync(self, state: Any, observation: Array) -> Any: ...
    def score(self, observation: Array, action: Array, next_observation: Array) -> tuple[Array, Array]: ...


class Policy(Protocol):
    """A policy as offenv's own layers use it: checked, and always with memory."""

    @property
    def has_memory(self) -> bool: ...
    @property
    def sees_images(self) -> bool:
        """Whether it acts on images that the simulator renders, which no log corrects."""
        ...

    @property
    def step_cost(self) -> float:
        """Nominal microseconds for one row. Never timed, so that one seed gives one result."""
        ...

    def reset(self, n: int) -> Any: ...

    def act(self, memory: Any, observation: Array, rng: np.random.Generator) -> tuple[Any, Array]:
        """New memory, and finite actions clipped to the action space."""
        ...

    def remember(self, memory: Any, command: Array) -> Any:
        """Tell the policy which action was really taken, if it wants to know."""
        ...
