"""The corrected simulator as users hold it."""

from os import PathLike
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from offenv.core import notebook
from offenv.core.arrays import Array
from offenv.core.diagnostics import Diagnostic
from offenv.core.errors import InputError, import_extra, warn
from offenv.core.options import ABOUT, check_options
from offenv.core.parameter_text import findings
from offenv.core.parameters import FittedParameter
from offenv.core.spec import clip_to
from offenv.grounding.export import export_model
from offenv.grounding.fitted import fitted_parameters, fitted_values
from offenv.grounding.saved import Saved
from offenv.grounding.training.vector_env import GroundedVectorEnv
from offenv.simulators.as_env import SimulatorEnv, conformed
from offenv.simulators.checked import CheckedSimulator

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

CONFIDENCE: float = ABOUT["confidence"]["default"]


class GroundedSimulator:
    """A batched simulator, corrected by logs of the real system. `offenv.ground` makes one.

    Every episode follows one member of an ensemble, so training on it sees what the logs leave uncertain.
    """

    def __init__(self, base: CheckedSimulator, saved: Saved) -> None:
        self._base, self._saved, self._simulator = base, saved, saved.model.wrap(base)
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

    @property
    def parameters(self) -> dict[str, FittedParameter]:
        """What the logs say of each free parameter and each group of them, with 90% intervals."""
        return fitted_parameters(self._saved.model, CONFIDENCE)

    @property
    def evidence(self) -> dict[str, Any]:
        """What a report draws. Its keys may change."""
        return {"replay": self._saved.traces and self._saved.traces.as_evidence()}

    def randomization(self, confidence: float = CONFIDENCE) -> dict[str, tuple[float, float]]:
        """Return ranges for domain randomization: each free parameter's interval, as (low, high).

        The names are those that the base simulator's `reset` takes, or its factory. Groups are left out.
        """
        model, confidence = self._saved.model, check_options({"confidence": confidence})["confidence"]
        fitted = fitted_parameters(model, confidence)
        return {name: fitted[name].interval for name in fitted_values(model)}

    def export(self, path: str | PathLike[str]) -> tuple[str, ...]:
        """Write the MuJoCo model with the fitted parameters, as one MJCF file.

        Returns a sentence for each correction that the file cannot hold. They are also its first comment.
        """
        return export_model(self._base, self._saved.model, path)

    def reset(self, n: int, rng: np.random.Generator) -> tuple[Any, Array]:
        if n < 1:
            raise InputError(f"n is {n}. Ask for one or more copies.")
        return self._simulator.reset(n, rng)

    def step(self, state: Any, action: Array, rng: np.random.Generator) -> tuple[Any, Array, Array, Array]:
        n = len(state.members)
        action = clip_to(self.action_space, conformed(action, self.action_space, n, "action"))
        return self._simulator.step(state, action, rng, np.ones(n, bool))

    def sync(self, state: Any, obs: Array) -> Any:
        return self._simulator.sync(state, conformed(obs, self.observation_space, len(state.members), "obs"))

    def as_env(self, max_episode_steps: int | None = None) -> gymnasium.Env:
        """Return one copy as a Gymnasium environment, by default truncated at the base's step limit."""
        return SimulatorEnv(self, max_episode_steps or self.step_limit)

    def as_vector_env(
        self,
        num_envs: int,
        max_episode_steps: int | None = None,
        penalty: float = 0.0,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> VectorEnv:
        """Return many copies as a Gymnasium vector environment, to train on. docs/training.md has the limits.

        Each episode follows one ensemble member, `info["member"]`. `info["disagreement"]` is how far apart
        the members would have put a step's next observation, in standard deviations of the logs.
        `info["cut_short"]` marks an episode that was truncated early, since its whole batch had to be reset.

        Args:
            num_envs: The number of copies, at most `max_batch`.
            max_episode_steps: Where episodes are truncated. By default it is the base's step limit.
            penalty: This many times the disagreement is taken off each reward.
            autoreset_mode: Gymnasium's "NextStep" or "SameStep".
        """
        limit = self.step_limit if max_episode_steps is None else max_episode_steps
        model, starts = self._saved.model, self._saved.probe.observation
        return GroundedVectorEnv(self._base, model, starts, num_envs, limit, penalty, autoreset_mode)

    def as_sb3_env(
        self, num_envs: int, max_episode_steps: int | None = None, penalty: float = 0.0
    ) -> "VecEnv":
        """Return `as_vector_env` as a Stable-Baselines3 `VecEnv`. It needs the `sb3` extra."""
        import_extra("stable_baselines3", "sb3", "as_sb3_env")
        from offenv.grounding.training.sb3_env import GroundedVecEnv

        same_step = AutoresetMode.SAME_STEP
        return GroundedVecEnv(
            self.as_vector_env(num_envs, max_episode_steps, penalty, autoreset_mode=same_step)
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Store the correction, as arrays and JSON. The base simulator is code, and is not stored."""
        self._saved.write(path)

    @classmethod
    def load(cls, path: str | PathLike[str], sim: Any) -> "GroundedSimulator":
        """Put a saved correction back onto the simulator that it was learnt for, with its parameters."""
        saved = Saved.read(path)
        base = saved.open(sim, path)
        if (reason := saved.mismatch(base, path)) is not None:
            warn(reason)
        return cls(base, saved)

    def __repr__(self) -> str:
        return f"GroundedSimulator(corrected by {', '.join(self.corrections) or 'nothing'})"

    def __str__(self) -> str:
        return "\n".join([repr(self), *findings(self.parameters, CONFIDENCE).lines()])

    def _repr_html_(self) -> str:
        return notebook.fragment(
            [notebook.paragraph_html(repr(self)), findings(self.parameters, CONFIDENCE).html()]
        )


def saved_in(source: Any) -> tuple[Saved, object]:
    """Open what `ground` returned, or the file of its `save`. Also return its name, for messages."""
    if isinstance(source, GroundedSimulator):
        return source._saved, "The grounded simulator"
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"grounded is {source!r}. Pass what offenv.ground returned, or the path it was saved at."
        )
    return Saved.read(source), source
