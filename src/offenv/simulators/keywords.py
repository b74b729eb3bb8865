"""A factory's keyword arguments as free parameters: one simulator is made for each set of values."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.parameters import Parameter
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.factory import call_factory

Make = Callable[[], Any]


def named_arguments(factory: Callable[..., Any]) -> tuple[set[str], bool]:
    """The keyword arguments that the factory names, and whether it takes any others."""
    try:
        arguments = inspect.signature(factory).parameters.values()
    except ValueError:  # compiled code may have no signature
        return set(), True
    named = {each.name for each in arguments if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    return named, any(each.kind == each.VAR_KEYWORD for each in arguments)


@dataclass(frozen=True)
class Keywords:
    """A factory, and those of its keyword arguments that are free."""

    factory: Callable[..., Any]
    free: Mapping[str, Parameter]

    @property
    def nominal(self) -> tuple[float, ...]:
        return tuple(parameter.nominal for parameter in self.free.values())

    def maker(self, values: tuple[float, ...]) -> Make:
        return partial(call_factory, self.factory, **dict(zip(self.free, values, strict=True)))

    def distinct(self, parameters: Mapping[str, Array]) -> tuple[list[tuple[float, ...]], Array]:
        """The different sets of values among the copies, and which set each copy has."""
        table = np.column_stack([parameters[name] for name in self.free])
        sets, which = np.unique(table, axis=0, return_inverse=True)
        return [tuple(values) for values in sets.tolist()], which.ravel()


@dataclass
class _Share:
    """The copies that have one set of values."""

    rows: Array
    simulator: CheckedSimulator
    state: Any


class KeywordSimulator:
    """Its other members, such as `dt`, are those of the simulator with nominal values."""

    def __init__(
        self, nominal: CheckedSimulator, keywords: Keywords, open_like: Callable[[Make], CheckedSimulator]
    ) -> None:
        """`open_like` opens what a function makes, without the checks that `nominal` has passed."""
        self._nominal, self._keywords, self._open_like = nominal, keywords, open_like
        self._opened: dict[tuple[float, ...], CheckedSimulator] = {}
        spec = nominal.spec
        self.observation_space, self.action_space = spec.observation_space, spec.action_space
        self.observation_names, self.exogenous = spec.observation_names, spec.exogenous
        self.angles, self.quaternions = spec.angles, spec.quaternions
        self.dt, self.reward_range = spec.dt, spec.reward_range
        self.step_limit, self.max_batch = nominal.step_limit, nominal.max_batch
        self.step_cost, self._reset_cost = nominal.step_cost, nominal.reset_cost
        self._unlimited = nominal.unlimited
        self.free_parameters = {**nominal.free_parameters, **keywords.free}
        self.sync = self._sync if nominal.can_sync else None
        self.score = nominal.score if nominal.can_score else None
        self._export_model = None if nominal.export_model is None else self._export

    def reset(
        self, n: int, rng: np.random.Generator, parameters: Mapping[str, Array] | None = None
    ) -> tuple[list[_Share], Array]:
        if parameters is None:
            state, observation = self._nominal.reset(n, rng)
            return [_Share(np.arange(n), self._nominal, state)], observation
        sets, which = self._keywords.distinct(parameters)
        # Only the last reset's simulators are kept, which bounds memory.
        self._opened = {values: self._opened[values] for values in sets if values in self._opened}
        shares, observations = [], []
        for index, values in enumerate(sets):
            rows, simulator = np.flatnonzero(which == index), self._simulator_for(values)
            own = self._own({name: each[rows] for name, each in parameters.items()})
            state, observation = simulator.reset(len(rows), rng, own)
            shares.append(_Share(rows, simulator, state))
            observations.append(observation)
        return shares, _in_order(shares, observations)

    def step(
        self, shares: list[_Share], action: Array, rng: np.random.Generator, active: Array
    ) -> tuple[Any, ...]:
        outcomes = []
        for share in shares:
            share.state, *outcome = share.simulator.step(
                share.state, action[share.rows], rng, active[share.rows]
            )
            outcomes.append(outcome)
        return shares, *(_in_order(shares, list(parts)) for parts in zip(*outcomes, strict=True))

    def _sync(self, shares: list[_Share], observation: Array) -> list[_Share]:
        for share in shares:
            share.state = share.simulator.sync(share.state, observation[share.rows])
        return shares

    def _export(self, values: Mapping[str, float], path: str | PathLike[str]) -> list[str]:
        simulator = self._simulator_for(tuple(values[name] for name in self._keywords.free))
        assert simulator.export_model is not None
        return simulator.export_model(self._own(values), path)

    def _own(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Nominal ones are left out, since a keyword may have moved the simulator's own nominal value."""
        declared = self._nominal.free_parameters
        return {
            name: each
            for name, each in values.items()
            if name not in self._keywords.free and np.any(each != declared[name].nominal)
        }

    def _simulator_for(self, values: tuple[float, ...]) -> CheckedSimulator:
        if values == self._keywords.nominal:
            return self._nominal
        if values not in self._opened:
            self._opened[values] = self._open_like(self._keywords.maker(values))
        return self._opened[values]


def _in_order(shares: list[_Share], parts: list[Array]) -> Array:
    joined = np.concatenate(parts)
    ordered = np.empty_like(joined)
    ordered[np.concatenate([share.rows for share in shares])] = joined
    return ordered
