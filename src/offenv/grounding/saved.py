"""A grounding as it is stored, and how it knows its simulator and its logs again."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array, digest
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.spec import Space
from offenv.core.transitions import Transitions
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.grounding.fit import Grounding, Model
from offenv.grounding.sample import Sample
from offenv.rollouts.starts import require_sync
from offenv.storage.archive import read_archive, write_archive

_KIND, _FORMAT_VERSION = "grounded simulator", 2


@dataclass(frozen=True, eq=False)
class _Probe:
    """One step of the base simulator."""

    observation: Array
    action: Array
    reached: Array | None  # None if the simulator is random


@dataclass(frozen=True, eq=False)
class _Evidence:
    """What an interval needs, beyond the model."""

    logs: str  # their digest
    twins: OutOfFoldPredictions
    sample: Sample | None
    probe_reward: Array | None


@dataclass(frozen=True, eq=False)
class _Version1:
    spaces: str
    scored: bool
    probe: _Probe
    model: Model


@dataclass(frozen=True, eq=False)
class Saved(_Version1):
    evidence: _Evidence | None = None

    @classmethod
    def of(cls, base: BatchedSimulator, grounding: Grounding, logs: Transitions) -> "Saved":
        rows = np.linspace(0, len(logs) - 1, min(base.max_batch, 16)).astype(int)
        observation, action = logs.observation[rows], logs.action[rows]
        reached, reward = (
            once if np.allclose(once, again, rtol=1e-6, atol=1e-7) else None
            for once, again in zip(*(_step_once(base, observation, action, s) for s in (0, 1)), strict=True)
        )
        evidence = _Evidence(_digest_of(logs, base), grounding.twins, grounding.sample, reward)
        return cls(
            _spaces(base), base.can_score, _Probe(observation, action, reached), grounding.model, evidence
        )

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Saved":
        versions: Any = cls | _Version1
        return cls(**vars(read_archive(path, _KIND, _FORMAT_VERSION, versions)))

    def write(self, path: str | PathLike[str]) -> None:
        write_archive(path, _KIND, _FORMAT_VERSION, self)

    def mismatch(self, base: BatchedSimulator, name: object) -> str | None:
        """Raises if the correction cannot go onto this simulator at all. `name` is how messages call it."""
        require_sync(base, "A grounded simulator")
        if _spaces(base) != self.spaces or (self.scored and not base.can_score):
            raise InputError(
                f"{name} corrects a simulator with {self.spaces}{' and a score' * self.scored}, but this "
                f"one has {_spaces(base)}{' and no score' * (not base.can_score)}. "
                "Pass the simulator that was grounded."
            )
        expected = self.probe.reached, self.evidence and self.evidence.probe_reward
        found = _step_once(base, self.probe.observation, self.probe.action, 0)
        if all(
            e is None or np.allclose(f, e, rtol=1e-4, atol=1e-5) for f, e in zip(found, expected, strict=True)
        ):
            return None
        return (
            f"This simulator does not step like the one that {name} corrects. If it changed, ground it again."
        )

    def grounding_for(self, base: BatchedSimulator, logs: Transitions, name: object) -> Grounding:
        """A correction of anything else would give a confident wrong number, so that is refused."""
        if (reason := self.mismatch(base, name)) is not None:
            raise InputError(reason)
        if self.evidence is None:
            raise InputError(
                f"{name} is of format_version 1, which runs as a simulator but has no held-out errors to "
                "build an interval on. Ground it again."
            )
        if self.evidence.logs != _digest_of(logs, base) or self.scored != base.can_score:
            raise InputError(f"{name} was grounded on other logs or rewards. Pass those, or ground it again.")
        return Grounding(self.model, self.evidence.twins, self.evidence.sample)


def _digest_of(logs: Transitions, base: BatchedSimulator) -> str:
    rewards = [] if base.can_score else [logs.reward, logs.terminated]
    return digest([logs.observation, logs.action, logs.next_observation, logs.lengths, *rewards])


def _step_once(base: BatchedSimulator, observation: Array, action: Array, seed: int) -> tuple[Array, Array]:
    rng, n = stream(seed, "probe"), min(len(action), base.max_batch)
    state = base.sync(base.reset(n, rng)[0], observation[:n])
    step = base.step(state, action[:n], rng, np.ones(n, bool))
    return np.resize(step.observation, observation.shape), np.resize(step.reward, len(action))


def _spaces(base: BatchedSimulator) -> str:
    def size(space: Space) -> str:
        return (
            f"Discrete({space.n}, start={space.start})"
            if isinstance(space, Discrete)
            else f"Box({space.shape[0]})"
        )

    return f"{size(base.spec.observation_space)} observations, {size(base.spec.action_space)} actions"
