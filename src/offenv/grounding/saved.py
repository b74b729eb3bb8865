"""A grounding as it is stored, and how it knows its simulator and its logs again."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from offenv.checks.screening import Screened
from offenv.core.arrays import Array, digest
from offenv.core.budget import Budget
from offenv.core.diagnostics import Diagnostic
from offenv.core.errors import InputError
from offenv.core.protocols import BatchedSimulator
from offenv.core.seeds import stream
from offenv.core.spec import Space
from offenv.grounding.alternatives import Alternatives
from offenv.grounding.choice import Choice, StoredChoice, as_stored, in_words
from offenv.grounding.corrected import OutOfFoldPredictions
from offenv.grounding.fit import Grounding, Model, fit_sample
from offenv.grounding.fitted import fitted_values
from offenv.grounding.migration import migrate
from offenv.grounding.sample import Sample
from offenv.grounding.traces import Traces
from offenv.rollouts.starts import require_sync
from offenv.simulators.checked import CheckedSimulator
from offenv.simulators.open import open_simulator
from offenv.storage.archive import read_archive, stored, write_archive

_KIND, _FORMAT_VERSION = "grounded simulator", 3


stored("diagnostic", "code", "message", "severity", "episodes", "columns")(Diagnostic)


@stored("probe", "observation", "action", "reached")
@dataclass(frozen=True, eq=False)
class _Probe:
    """One step of the base simulator."""

    observation: Array
    action: Array
    reached: Array | None  # None if the simulator is random


@stored("evidence", "logs", "sample", "probe_reward", "alternatives", twins="held_out")
@dataclass(frozen=True, eq=False)
class _Evidence:
    """What an interval needs, beyond the model."""

    logs: str  # their digest
    held_out: OutOfFoldPredictions
    sample: Sample | None
    probe_reward: Array | None
    alternatives: Alternatives | None  # None from format version 2


@stored("grounding", "spaces", "scored", "probe", "model", "evidence", "diagnostics", "chosen", "traces")
@dataclass(frozen=True, eq=False)
class Saved:
    """A fitted model, with what is needed to recognise its simulator and its logs."""

    spaces: str
    scored: bool  # the simulator has `score`, so only the dynamics were fitted
    probe: _Probe
    model: Model
    evidence: _Evidence | None  # None from format version 1
    diagnostics: tuple[Diagnostic, ...]
    chosen: StoredChoice  # the option `parameters`
    traces: Traces | None

    @classmethod
    def of(
        cls,
        base: BatchedSimulator,
        grounding: Grounding,
        screened: Screened,
        diagnostics: list[Diagnostic],
        chosen: Choice,
        traces: Traces | None,
    ) -> "Saved":
        logs = screened.logs
        rows = np.linspace(0, len(logs) - 1, min(base.max_batch, 16)).astype(int)
        observation, action = logs.observation[rows], logs.action[rows]
        reached, reward = (
            once if np.allclose(once, again, rtol=1e-6, atol=1e-7) else None
            for once, again in zip(*(_step_once(base, observation, action, s) for s in (0, 1)), strict=True)
        )
        evidence = _Evidence(
            _digest_of(screened, base), grounding.held_out, grounding.sample, reward, grounding.alternatives
        )
        probe = _Probe(observation, action, reached)
        freed = as_stored(chosen) if base.free_parameters else ()
        return cls(
            _spaces(base), base.can_score, probe, grounding.model, evidence, tuple(diagnostics), freed, traces
        )

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "Saved":
        return read_archive(path, _KIND, _FORMAT_VERSION, migrate)

    def write(self, path: str | PathLike[str]) -> None:
        write_archive(path, _KIND, _FORMAT_VERSION, self)

    def choice(self, given: Choice, name: object) -> Choice:
        """Return the parameters that were free, and refuse another choice. `name` is for messages."""
        own = None if self.chosen is None else dict(self.chosen)
        if (asked := as_stored(given)) is not None and dict(asked) != own:
            raise InputError(
                f"{name} was grounded with {in_words(self.chosen)}, but `parameters` asks for "
                f"{in_words(asked)}. Leave `parameters` out, or ground it again."
            )
        return own

    def open(self, sim: Any, name: object) -> CheckedSimulator:
        """Open the user's simulator with the parameters free that were free when it was grounded."""
        try:
            return open_simulator(sim, self.choice(None, name))
        except InputError as error:
            if not self.chosen:
                raise
            raise InputError(
                f"{name} was grounded with {in_words(self.chosen)}, and this simulator does not open with "
                f"that choice. Pass the simulator that was grounded. {error}"
            ) from error

    def mismatch(self, base: BatchedSimulator, name: object) -> str | None:
        """Say why this is not the simulator that was grounded, if it is not. `name` is for messages.

        Raises if the correction cannot go onto it at all. With `score`, the reward is free to change.
        """
        require_sync(base, "A grounded simulator")
        had, has = " and a score" if self.scored else "", "" if base.can_score else " and no score"
        if _spaces(base) != self.spaces or (self.scored and not base.can_score):
            raise InputError(
                f"{name} corrects a simulator with {self.spaces}{had}, but this "
                f"one has {_spaces(base)}{has}. "
                "Pass the simulator that was grounded."
            )
        if missing := [each for each in fitted_values(self.model) if each not in base.free_parameters]:
            raise InputError(
                f"{name} has fitted the parameter {missing[0]!r}, which this simulator lacks. Pass the "
                "simulator that was grounded."
            )
        expected = (
            self.probe.reached,
            self.evidence.probe_reward if self.evidence and not self.scored else None,
        )
        found = _step_once(base, self.probe.observation, self.probe.action, 0)
        if all(
            e is None or np.allclose(f, e, rtol=1e-4, atol=1e-5) for f, e in zip(found, expected, strict=True)
        ):
            return None
        return (
            f"This simulator does not step like the one that {name} corrects. If it changed, ground it again."
        )

    def grounding_for(
        self, base: BatchedSimulator, screened: Screened, name: object, seed: int, budget: Budget
    ) -> tuple[Grounding, Screened]:
        """Return the grounding for reuse, and the logs that its rows refer to.

        Refuse another simulator or other logs, where it would mislead.
        """
        if (reason := self.mismatch(base, name)) is not None:
            raise InputError(reason)
        if self.evidence is None:
            raise InputError(
                f"{name} is of format_version 1, which runs as a simulator but has no held-out errors to "
                "build an interval on. Ground it again."
            )
        if screened.changes and self.evidence.logs != _digest_of(screened, base):
            screened = screened.undone(name)  # earlier releases fitted every row
        if self.evidence.logs != _digest_of(screened, base) or self.scored != base.can_score:
            raise InputError(f"{name} was grounded on other logs or rewards. Pass those, or ground it again.")
        sample, others = self.evidence.sample, self.evidence.alternatives
        if others is None:  # a new fit's rivals are rivals of the stored model too
            others = fit_sample(base, screened.logs, sample, seed, budget).alternatives
        return Grounding(self.model, self.evidence.held_out, others, sample), screened


def _digest_of(screened: Screened, base: BatchedSimulator) -> str:
    """Values that stand in for faulty ones are not digested: their last digits differ between machines."""
    logs = screened.given if screened.changes else screened.logs
    rewards = [] if base.can_score else [logs.reward, logs.terminated]
    values = [logs.observation, logs.action, logs.next_observation, logs.lengths]
    return digest([*values, *rewards, *screened.changes])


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
