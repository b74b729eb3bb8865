"""Works out from a Stable-Baselines3 model's attributes how its observations were normalised in training.

A model does not record its VecNormalize. It keeps `_last_obs`, which the policy saw, and
`_last_original_obs`. On-policy algorithms set the second only under VecNormalize. Off-policy ones always
do: it is the raw form of the first under VecNormalize, and otherwise the observation a step earlier.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict

from offenv.core.arrays import Array
from offenv.core.errors import InputError
from offenv.core.spec import EnvSpec
from offenv.policies.adapter import Steps, Wrapped
from offenv.policies.normalization import Statistics, normalize, normalized

_CLEARLY_CLOSER = 4.0


@dataclass(frozen=True, eq=False)
class Training:
    space: Space
    seen: Any
    original: Any
    off_policy: bool

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Training":
        seen, original = attributes.get("_last_obs"), attributes.get("_last_original_obs")
        return cls(attributes["observation_space"], seen, original, "buffer_size" in attributes)

    def was_normalized(self) -> bool | None:
        """Gives None where the model alone cannot tell."""
        if self.original is None or not self.off_policy:
            return self.original is not None
        if self.seen is None:
            return None
        pairs = zip(_parts(self.space), _parts(self.seen), _parts(self.original), strict=True)
        return True if any(_cannot_be_raw(*each) for each in pairs) else None

    def was_normalized_by(self, statistics: Statistics) -> bool | None:
        """Says whether they turn the raw observation into the one seen, or None if that is unclear.

        They need not do so exactly, since training may have gone on between the two files.
        """
        if self.seen is None:
            return None
        try:
            with_them = _distance(normalize(statistics, self.original), self.seen)
        except InputError:  # they are for another shape
            return False
        without = _distance(self.original, self.seen)
        if _CLEARLY_CLOSER * with_them < without:
            return True
        return False if _CLEARLY_CLOSER * without < with_them else None

    def wrap(self, policy: Any, statistics: Statistics) -> Wrapped:
        """Normalises as in training, where a VecFrameStack may have come after the VecNormalize."""
        if self.original is None:
            return normalized(policy, statistics)
        frames = [each.shape[1:] for each in _parts(self.original)]
        if frames == [each.shape for each in _parts(self.space)] or {len(each) for each in frames} != {1}:
            return normalized(policy, statistics)
        return self._stacked(policy, statistics)

    def _stacked(self, policy: Any, statistics: Statistics) -> Wrapped:
        def newest(space: Any, original: Array, obs: Array) -> Array:
            # The user may have stacked raw frames already, but the padding must be zero once normalised.
            return obs[:, -original.shape[1] :] if obs.shape[1:] == space.shape else obs

        def push(stack: Array, frame: Array) -> Array:
            return np.hstack([stack[:, frame.shape[1] :], frame])

        def wrap(inner: Steps, spec: EnvSpec) -> Steps:
            def reset(n: int) -> tuple[Any, Any]:
                return inner.reset(n), _by_key(lambda space: np.zeros((n, *space.shape)), self.space)

            def act(memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Any]:
                frame = normalize(statistics, _by_key(newest, self.space, self.original, obs))
                stack = _by_key(push, memory[1], frame)
                inner_memory, action = inner.act(memory[0], stack, rng)
                return (inner_memory, stack), action

            return Steps(act, reset, step_cost=inner.step_cost)

        def inner_spec(spec: EnvSpec) -> EnvSpec:
            return replace(spec, observation_space=self.space) if isinstance(self.space, Box) else spec

        return Wrapped(policy, wrap, inner_spec)


def _cannot_be_raw(space: Space, seen: Array, original: Array) -> bool:
    if seen.dtype != original.dtype:
        return True
    return isinstance(space, Box) and _within(space, original) and not _within(space, seen)


def _within(space: Box, rows: Array) -> bool:
    return bool(((rows >= space.low) & (rows <= space.high)).all())


def _distance(first: Any, second: Any) -> float:
    pairs = zip(_parts(first), _parts(second), strict=True)
    return float(sum(np.abs(np.subtract(one, other, dtype=float)).sum() for one, other in pairs))


def _parts(value: Any) -> list[Any]:
    """Lists the values of a Dict space or observation by key. Stable-Baselines3 allows no nesting."""
    return [value[key] for key in sorted(value.keys())] if isinstance(value, Mapping | Dict) else [value]


def _by_key(function: Any, first: Any, *others: Any) -> Any:
    if isinstance(first, Mapping | Dict):
        return {key: function(part, *(each[key] for each in others)) for key, part in first.items()}
    return function(first, *others)
