"""CMA-ES over a controller's named settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.parameters import Parameter
from offenv.core.progress import stage

Settings = dict[str, float]

_MOST_SETTINGS = 30
_FIRST_STEP = 0.25  # as a share of each range
_SMALLEST_POPULATION = 8
_WIDE = 5.0  # a positive range whose ends differ by this factor is searched on a logarithmic scale


@dataclass(frozen=True)
class SearchSpace:
    """Maps the settings to the unit cube."""

    ranges: dict[str, Parameter]

    @classmethod
    def of(cls, given: Any) -> "SearchSpace":
        """Check a mapping from each setting's name to its (start, low, high)."""
        if not (isinstance(given, Mapping) and given and all(isinstance(name, str) for name in given)):
            raise InputError(f'settings is {given!r}. Give a mapping such as {{"kp": (start, low, high)}}.')
        if len(given) > _MOST_SETTINGS:
            raise InputError(f"There are {len(given)} settings. Tune at most {_MOST_SETTINGS} at a time.")
        ranges = {}
        for name, each in given.items():
            try:
                start, low, high = (
                    (each.nominal, each.low, each.high) if isinstance(each, Parameter) else each
                )
                ranges[name] = Parameter(start, low, high)
            except (TypeError, ValueError):
                raise InputError(
                    f"The setting {name!r} is {each!r}. Give (start, low, high): three finite numbers, with "
                    "low below high and the start from one to the other."
                ) from None
        return cls(ranges)

    @property
    def start(self) -> Settings:
        return {name: each.nominal for name, each in self.ranges.items()}

    def point(self, settings: Settings) -> Array:
        return np.array([_place(each, settings[name]) for name, each in self.ranges.items()])

    def settings(self, point: Array) -> Settings:
        shares = np.clip(point, 0, 1).tolist()
        return {name: _value(each, x) for (name, each), x in zip(self.ranges.items(), shares, strict=True)}


def maximise(
    scores: Callable[[Sequence[Settings], int], Sequence[float]],
    space: SearchSpace,
    generations: int,
    rng: np.random.Generator,
    tolerance: float = 0.01,
) -> tuple[Settings, list[list[float]]]:
    """Return the best settings, and every generation's scores. `scores` takes a generation and its number.

    The best are the final mean of the search, which a lucky draw moves less than it does the top score. It
    stops early once a generation's better half is level, to `tolerance` times the widest range of scores.
    """
    from cmaes import CMA  # it loads SciPy's statistics

    count, history = len(space.ranges), []
    search = CMA(
        np.clip(space.point(space.start), 0, 1),
        _FIRST_STEP,
        bounds=np.tile([0.0, 1.0], (count, 1)),
        seed=int(rng.integers(2**31)),
        population_size=max(_SMALLEST_POPULATION, 4 + int(3 * np.log(count))),
    )
    with stage("Searching", generations) as advance:
        for generation in range(generations):
            points = [search.ask() for _ in range(search.population_size)]
            history.append(found := list(scores([space.settings(each) for each in points], generation)))
            search.tell([(point, -score) for point, score in zip(points, found, strict=True)])
            advance(1)
            if max(found) - np.median(found) < tolerance * max(map(_range, history)):
                break
    return space.settings(search.mean), history


def _range(scores: list[float]) -> float:
    return float(np.ptp([each for each in scores if np.isfinite(each)]))


def _is_wide(setting: Parameter) -> bool:
    return setting.high >= _WIDE * setting.low > 0


def _place(setting: Parameter, value: float) -> float:
    if _is_wide(setting):
        return float(np.log(value / setting.low) / np.log(setting.high / setting.low))
    return (value - setting.low) / (setting.high - setting.low)


def _value(setting: Parameter, share: float) -> float:
    low, high = setting.low, setting.high
    return min(low * (high / low) ** share if _is_wide(setting) else low + share * (high - low), high)
