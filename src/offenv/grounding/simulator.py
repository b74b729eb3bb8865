"""The corrected simulator as users hold it."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.errors import InputError, warn
from offenv.core.layout import Space, clip_to
from offenv.core.protocols import Plant
from offenv.core.seeds import stream
from offenv.grounding.fit import Model
from offenv.rollouts.starts import insist_on_sync
from offenv.simulators.as_env import SimulatorEnv
from offenv.simulators.open import open_simulator
from offenv.storage.archive import read_archive, write_archive

_KIND, _FORMAT_VERSION = "grounded simulator", 1


@dataclass(frozen=True, eq=False)
class _Probe:
    """One step of the base simulator, by which to know it again."""

    observation: Array
    action: Array
    reached: Array | None  # None if the simulator is random


@dataclass(frozen=True, eq=False)
class _Saved:
    spaces: str
    scored: bool
    probe: _Probe
    model: Model


class GroundedSimulator:
    """A batched simulator, corrected by logs of the real system. `offenv.ground` makes one.

    Every episode follows one member of an ensemble, so training on it sees what the logs leave uncertain.
    """

    def __init__(self, base: Plant, model: Model, probe: _Probe) -> None:
        self._base, self._model, self._probe = base, model, probe
        self._plant = model.onto(base)
        layout = base.layout
        self.observation_space, self.action_space = layout.observation_space, layout.action_space
        self.observation_names, self.dt = layout.observation_names, layout.dt
        self.angles, self.quaternions, self.exogenous = layout.angles, layout.quaternions, layout.exogenous
        self.reward_range, self.step_limit = layout.reward_range, base.step_limit
        self.max_batch, self.step_cost = self._plant.max_batch, self._plant.step_cost
        if base.can_score:
            self.score = base.score

    @property
    def corrections(self) -> tuple[str, ...]:
        """What was corrected, in words. Empty if the logs gave no reason to correct anything."""
        return tuple(self._model.describe())

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Any, Array]:
        if n < 1:
            raise InputError(f"n is {n}. Ask for one or more copies.")
        return self._plant.reset(n, rng)

    def step(self, state: Any, action: Array, rng: np.random.Generator) -> tuple[Any, Array, Array, Array]:
        n = len(state.members)
        action = clip_to(self.action_space, _conformed(action, self.action_space, n, "action"))
        return self._plant.step(state, action, rng, np.ones(n, bool))

    def sync(self, state: Any, obs: Array) -> Any:
        return self._plant.sync(state, _conformed(obs, self.observation_space, len(state.members), "obs"))

    def as_env(self, max_episode_steps: int | None = None) -> gymnasium.Env:
        """One copy as a Gymnasium environment, truncated at the base simulator's step limit by default."""
        return SimulatorEnv(self, max_episode_steps or self.step_limit)

    def save(self, path: str | PathLike[str]) -> None:
        """Store the correction, as arrays and JSON. The base simulator is code, and is not stored."""
        saved = _Saved(_spaces(self._base), self._base.can_score, self._probe, self._model)
        write_archive(path, _KIND, _FORMAT_VERSION, saved)

    @classmethod
    def load(cls, path: str | PathLike[str], sim: Any) -> "GroundedSimulator":
        """Put a saved correction back onto the simulator that it was learnt for."""
        saved, base = read_archive(path, _KIND, _FORMAT_VERSION, _Saved), open_simulator(sim)
        insist_on_sync(base, "A grounded simulator")
        if _spaces(base) != saved.spaces or (saved.scored and not base.can_score):
            raise InputError(
                f"{path} corrects a simulator with {saved.spaces}{' and a score' * saved.scored}, but this "
                f"one has {_spaces(base)}{' and no score' * (not base.can_score)}. "
                "Pass the simulator that was grounded."
            )
        probe = saved.probe
        if probe.reached is not None:
            reached = _step_once(base, probe.observation, probe.action, 0)
            if not np.allclose(reached, probe.reached, rtol=1e-4, atol=1e-5):
                warn(
                    f"This simulator does not step like the one that {path} corrects. "
                    "If it changed, ground it again."
                )
        return cls(base, saved.model, probe)

    def __repr__(self) -> str:
        return f"GroundedSimulator(corrected by {', '.join(self.corrections) or 'nothing'})"


def grounded_simulator(base: Plant, model: Model, observation: Array, action: Array) -> GroundedSimulator:
    """`observation` and `action` are logged steps, a few of which are kept to recognise the base by."""
    rows = np.linspace(0, len(action) - 1, min(base.max_batch, 16)).astype(int)
    first, second = (_step_once(base, observation[rows], action[rows], seed) for seed in (0, 1))
    reached = first if np.allclose(first, second, rtol=1e-6, atol=1e-7) else None
    return GroundedSimulator(base, model, _Probe(observation[rows], action[rows], reached))


def _step_once(base: Plant, observation: Array, action: Array, seed: int) -> Array:
    rng, n = stream(seed, "probe"), min(len(action), base.max_batch)
    state = base.sync(base.reset(n, rng)[0], observation[:n])
    return np.resize(base.step(state, action[:n], rng, np.ones(n, bool)).observation, observation.shape)


def _spaces(base: Plant) -> str:
    def size(space: Space) -> str:
        return (
            f"Discrete({space.n}, start={space.start})"
            if isinstance(space, Discrete)
            else f"Box({space.shape[0]})"
        )

    return f"{size(base.layout.observation_space)} observations, {size(base.layout.action_space)} actions"


def _conformed(values: Any, space: Space, n: int, name: str) -> Array:
    values, shape = np.array(values, float), (n, *(space.shape or ()))
    if values.shape != shape:
        raise InputError(f"{name} has shape {values.shape}. Pass one row for each copy: shape {shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinity. Pass finite values, for terminated copies too.")
    if not isinstance(space, Discrete):
        return values
    if ((values % 1 != 0) | (values < space.start) | (values >= space.start + space.n)).any():
        raise InputError(f"{name} holds a value outside {space}. Pass whole numbers within it.")
    return values.astype(np.int64)
