"""The corrected simulator as users hold it."""

from os import PathLike
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.errors import InputError, warn
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import Space, clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.fit import Grounding
from offenv.grounding.saved import Saved
from offenv.simulators.as_env import SimulatorEnv
from offenv.simulators.open import open_simulator


class GroundedSimulator:
    """A batched simulator, corrected by logs of the real system. `offenv.ground` makes one.

    Every episode follows one member of an ensemble, so training on it sees what the logs leave uncertain.
    """

    def __init__(self, base: BatchedSimulator, saved: Saved) -> None:
        self._saved, self._simulator = saved, saved.model.wrap(base)
        spec = base.spec
        self.observation_space, self.action_space = spec.observation_space, spec.action_space
        self.observation_names, self.dt = spec.observation_names, spec.dt
        self.angles, self.quaternions, self.exogenous = spec.angles, spec.quaternions, spec.exogenous
        self.reward_range, self.step_limit = spec.reward_range, base.step_limit
        self.max_batch, self.step_cost = (
            self._simulator.max_batch,
            self._simulator.step_cost + self._simulator.correction_cost,
        )
        self._reset_cost = self._simulator.reset_cost
        if base.can_score:
            self.score = base.score
        self.render = getattr(base, "render", None)

    @property
    def corrections(self) -> tuple[str, ...]:
        """What was corrected, in words. Empty if the logs gave no reason to correct anything."""
        return tuple(self._saved.model.describe())

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """What the checks on the logs found. With a "fatal" one, the corrections are not to be relied on."""
        return self._saved.diagnostics

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Any, Array]:
        if n < 1:
            raise InputError(f"n is {n}. Ask for one or more copies.")
        return self._simulator.reset(n, rng)

    def step(self, state: Any, action: Array, rng: np.random.Generator) -> tuple[Any, Array, Array, Array]:
        n = len(state.members)
        action = clip_to(self.action_space, _conformed(action, self.action_space, n, "action"))
        return self._simulator.step(state, action, rng, np.ones(n, bool))

    def sync(self, state: Any, obs: Array) -> Any:
        return self._simulator.sync(state, _conformed(obs, self.observation_space, len(state.members), "obs"))

    def as_env(self, max_episode_steps: int | None = None) -> gymnasium.Env:
        """Return one copy as a Gymnasium environment, by default truncated at the base's step limit."""
        return SimulatorEnv(self, max_episode_steps or self.step_limit)

    def save(self, path: str | PathLike[str]) -> None:
        """Store the correction, as arrays and JSON. The base simulator is code, and is not stored."""
        self._saved.write(path)

    @classmethod
    def load(cls, path: str | PathLike[str], sim: Any) -> "GroundedSimulator":
        """Put a saved correction back onto the simulator that it was learnt for."""
        saved, base = Saved.read(path), open_simulator(sim)
        if (reason := saved.mismatch(base, path)) is not None:
            warn(reason)
        return cls(base, saved)

    def __repr__(self) -> str:
        return f"GroundedSimulator(corrected by {', '.join(self.corrections) or 'nothing'})"


def grounding_in(source: Any, base: BatchedSimulator, logs: Transitions) -> Grounding:
    """Open a grounding for reuse. `source` is what `ground` returned, or the file of its `save`."""
    if isinstance(source, GroundedSimulator):
        return source._saved.grounding_for(base, logs, "The grounded simulator")
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"grounded is {source!r}. Pass what offenv.ground returned, or the path it was saved at."
        )
    return Saved.read(source).grounding_for(base, logs, source)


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
