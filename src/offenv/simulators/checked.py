"""A batched simulator behind checks: the one implementation of `BatchedSimulator` for user code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.errors import InputError, users_code
from offenv.core.protocols import Step
from offenv.simulators.members import member, read_count, read_method, read_positive, read_spec
from offenv.simulators.outputs import Outputs, unpack
from offenv.simulators.parameters import read_free_parameters, select

DEFAULT_MAX_BATCH = 4096
_CALL_COST = 100.0  # nominal microseconds for one call, however few copies it steps


@dataclass(slots=True)
class _Copies:
    state: Any  # the simulator's own
    start: Array  # the first observations: valid values to stand in for meaningless ones
    excused: Array  # copies that may return anything: terminated, broken down, or with parameters on trial


def innermost(state: Any) -> tuple[Any, int]:
    """Return the user's own state, from within those of any corrections, and how many copies it holds."""
    while not isinstance(state, _Copies):
        state = state.base
    return state.state, len(state.start)


class CheckedSimulator:
    """Copies every array on its way in and out, so that neither side can corrupt the other's."""

    correction_cost = 0.0
    render: Callable[[Array], Any] | None = None  # unchecked; policies reach it through `spec.camera`

    def __init__(self, simulator: Any, *, takes_active: bool = False) -> None:
        """`takes_active` says that the simulator's step takes the mask, to skip the other rows."""
        self._simulator = simulator
        self._takes_active = takes_active
        self._sync = read_method(simulator, "sync")
        self._score = read_method(simulator, "score")
        self.spec = read_spec(simulator)
        self.can_sync = self._sync is not None
        self.can_score = self._score is not None
        self.unlimited = bool(member(simulator, "_unlimited"))
        self.step_limit = read_count(simulator, "step_limit")
        most = read_count(simulator, "max_batch") or read_count(simulator, "fixed_batch")
        self.max_batch = most or DEFAULT_MAX_BATCH
        cost = read_positive(simulator, "step_cost", "the microseconds that one copy's step takes")
        self.step_cost = max(1.0, cost or _CALL_COST / self.max_batch)
        self.reset_cost = member(simulator, "_reset_cost") or self.step_cost
        self._observation_type = np.float64 if isinstance(self.spec.observation_space, Box) else np.int64
        self.free_parameters = self._declared = read_free_parameters(simulator)
        self._moved: dict[str, float] = {}  # nominal values that the user has overridden
        # What a metric is given of a state. None if the state is an adapter's own business.
        self.show_state: Callable[[Any], Any] | None = member(simulator, "_show_state")
        self._export = member(simulator, "_export_model")
        self.export_model = None if self._export is None else self._export_model

    def free_only(self, chosen: Mapping[str, Any]) -> None:
        """Keeps only the chosen parameters free, by name or group, with the ranges given for them."""
        self.free_parameters = select(self._declared, chosen)
        self._moved = {
            name: parameter.nominal
            for name, parameter in self.free_parameters.items()
            if parameter.nominal != self._declared[name].nominal
        }

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[Any, Array]:
        keywords, on_trial = {}, np.zeros(n, dtype=bool)
        if parameters or self._moved:
            values = self._every_value(parameters or {})
            keywords["parameters"] = {name: np.full(n, each, np.float64) for name, each in values.items()}
        for name, each in (parameters or {}).items():
            on_trial |= each != self.free_parameters[name].nominal
        with users_code(
            "The simulator's reset",
            f"It is called as reset(n, rng{', parameters={name: array of n values}' if keywords else ''}), "
            f"here with n = {n}. If that is too many, set max_batch. If it runs only one number of copies, "
            "set fixed_batch.",
        ):
            result = self._simulator.reset(n, rng, **keywords)
        state, observation = unpack(result, "reset", ("state", "observation"))
        outputs = Outputs(self.spec, "reset", n)
        observation = outputs.observation(observation)
        outputs.require_sound()
        start = observation.astype(self._observation_type)
        return _Copies(state, start, on_trial), start.copy()

    def step(self, state: _Copies, action: Array, rng: np.random.Generator, active: Array) -> Step:
        mask = (active,) if self._takes_active else ()
        # Finished copies overflow harmlessly, and a NaN in any other is reported below.
        with (
            np.errstate(all="ignore"),
            users_code(
                "The simulator's step",
                "It is called as step(state, action, rng), with one row of action for each copy, "
                "including copies that have terminated.",
            ),
        ):
            result = self._simulator.step(state.state, action.copy(), rng, *mask)
        inner, observation, reward, terminated = unpack(
            result, "step", ("state", "observation", "reward", "terminated")
        )
        outputs = Outputs(self.spec, "step", len(state.excused))
        observation = outputs.observation(observation)
        reward = outputs.reward(reward)
        terminated = outputs.terminated(terminated)
        meaningful = active & outputs.sound
        if not meaningful.all():
            outputs.require_sound(excused=state.excused | ~active)
            meaningless = ~meaningful
            observation[meaningless] = state.start[meaningless]
            reward[meaningless] = np.where(active[meaningless], np.nan, 0.0)
            terminated |= ~outputs.sound
        following = _Copies(inner, state.start, state.excused | terminated)
        return Step(following, observation.astype(self._observation_type, copy=False), reward, terminated)

    def sync(self, state: _Copies, observation: Array) -> Any:
        with (
            np.errstate(all="ignore"),
            users_code(
                "The simulator's sync",
                "It is called as sync(state, obs), with one row of obs for each copy.",
            ),
        ):
            inner = self._sync(state.state, observation.copy())
        if inner is None and state.state is not None:
            raise InputError(
                "The simulator's sync returned None. Return the state, even if it was changed in place."
            )
        return _Copies(inner, state.start, state.excused)

    def score(self, observation: Array, action: Array, next_observation: Array) -> tuple[Array, Array]:
        with users_code(
            "The simulator's score",
            "It is called as score(obs, action, next_obs), with any number of rows.",
        ):
            result = self._score(observation.copy(), action.copy(), next_observation.copy())
        reward, terminated = unpack(result, "score", ("reward", "terminated"))
        outputs = Outputs(self.spec, "score", len(observation))
        reward, terminated = outputs.reward(reward), outputs.terminated(terminated)
        outputs.require_sound()
        return reward, terminated

    def _export_model(self, values: Mapping[str, float], path: str | PathLike[str]) -> list[str]:
        """Writes the model with these values, and returns sentences on what the file cannot hold."""
        return self._export(self._every_value(values), path)

    def _every_value(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The simulator is given all that it declared, so that it need not look for missing names."""
        if unknown := [name for name in given if name not in self.free_parameters]:
            raise InputError(f"The simulator has no free parameter {unknown[0]!r}.")
        return {name: each.nominal for name, each in self._declared.items()} | self._moved | dict(given)
