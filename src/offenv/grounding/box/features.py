"""What a correction may depend on. The same code runs along the logs and in rollouts."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.spec import EnvSpec, clip_to
from offenv.core.transitions import Transitions
from offenv.grounding.box.history import History
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import least_squares
from offenv.rollouts import lockstep
from offenv.storage.archive import stored

_WIDEST_WITH_EXTRAS = 64  # observation columns; beyond it the dictionary would be too large to search
_WIDEST_WITH_PRODUCTS = 6  # these two likewise bound the number of features
_MOST_ACTIONS_WITH_SQUARES = 8


@dataclass(frozen=True, eq=False)
class Inputs:
    """The features of some steps, in three kinds."""

    present: Array  # the state, the action, and the simulator's step
    past: Array  # lagged commands and steps, from `History`
    nonlinear: Array  # x|x|, tanh and sign terms, for the linear model; a network finds its own

    def joined(self) -> Array:
        return np.concatenate([self.present, self.past, self.nonlinear], axis=1, dtype=np.float32)


@stored("features", "scale", "usual_step", "stiction", overdriven="past_limits", sees_twin="uses_sim_step")
@dataclass(frozen=True, eq=False)
class Features:
    """Makes the features of a step. It holds the scales that were measured on the logs."""

    scale: Array  # of each observation column
    usual_step: Array  # the size of the simulator's step, by column
    stiction: Array  # by column, the most that dry friction seems to take off in one step
    past_limits: bool  # the applied actions go beyond the action space
    uses_sim_step: bool  # false for a random simulator, whose step would leak its own noise

    def history(self, spec: EnvSpec, n: int) -> History:
        """Return an empty history for `n` episodes."""
        space = spec.action_space
        width = space.shape[0] * (1 + _squares_commands(spec)) if isinstance(space, Box) else int(space.n)
        remembers_steps = self.uses_sim_step and len(self.scale) <= _WIDEST_WITH_EXTRAS
        return History(n, width, len(self.scale) * remembers_steps)

    def recall(self, history: History, spec: EnvSpec, command: Array, step: Array) -> tuple[Array, Array]:
        """Return the past features and the activity before this step, and then add it to the history."""
        signal = spec.encode_action(command)
        # An actuator's nonlinearity acts before its lag, so squaring the moving averages would not do.
        signal = _join([signal, signal**2]) if _squares_commands(spec) else signal
        recalled = _join([signal, history.past()]), history.activity()
        history.push(signal, step / self.usual_step)
        return recalled

    def recall_along(self, spec: EnvSpec, logs: Transitions, step: Array) -> tuple[Array, Array]:
        """Run `recall` along every logged episode."""
        sample = self.recall(self.history(spec, 1), spec, logs.action[:1], step[:1])
        past, activity = (np.empty((len(logs), part.shape[1]), np.float32) for part in sample)
        for episodes in lockstep.batches(logs.lengths, 4096):
            history = self.history(spec, len(episodes))
            for rows, running in lockstep.steps(logs, episodes):
                recalled = self.recall(history, spec, logs.action[rows], step[rows])
                past[rows[running]], activity[rows[running]] = (part[running] for part in recalled)
        return past, activity

    def of_step(self, spec: EnvSpec, start: Array, applied: Array, step: Array, past: Array) -> Inputs:
        """Return the features for correcting the dynamics. `step` is the simulator's, from `start`."""
        scaled, step = (start / self.scale).astype(np.float32), (step / self.scale).astype(np.float32)
        action = spec.encode_action(clip_to(spec.action_space, applied))
        present = [spec.encode_observation(start), action, *([step] if self.uses_sim_step else [])]
        present += [applied - action, np.abs(applied - action)] if self.past_limits else []
        nonlinear = [action * np.abs(action)]
        if len(self.scale) <= _WIDEST_WITH_EXTRAS:
            # Drag and dry friction, before and after the step.
            nonlinear += [scaled * np.abs(scaled), np.tanh(8 * scaled), np.sign(scaled)]
            nonlinear += (
                [np.clip((scaled + step) * self.scale / self.stiction, -1, 1)] if self.uses_sim_step else []
            )
        return Inputs(_join(present), past, _join(nonlinear))

    def of_reward(
        self, step: Inputs, start: Array, command: Array, sim_reward: Array, changes: Array
    ) -> Inputs:
        """Return the features for correcting the reward. `changes` are from `reward_changes`."""
        squares = _join([step.present, command.reshape(len(command), -1), start / self.scale]) ** 2
        if self.uses_sim_step:
            return Inputs(_join([step.present, sim_reward[:, None], changes]), step.past, squares)
        return Inputs(step.present, step.past, _join([squares, changes]))

    def reward_changes(self, pairs: list[tuple[Array, Array]], ending: Array) -> Array:
        """Return how quantities that rewards are made of differ within each (corrected, simulated) pair.

        All are zero where nothing was corrected, so a term built on them cannot harm a right simulator.
        """
        changes = [ending[:, None]]
        for corrected, simulated in pairs:
            own, other = corrected / self.scale, simulated / self.scale
            changes += [own - other, own**2 - other**2, np.abs(own) - np.abs(other)]
            if len(self.scale) <= _WIDEST_WITH_EXTRAS:
                changes += [_lengths(corrected, axes) - _lengths(simulated, axes) for axes in (2, 3)]
            if len(self.scale) <= _WIDEST_WITH_PRODUCTS:
                first, second = np.triu_indices(len(self.scale), 1)
                changes.append(own[:, first] * own[:, second] - other[:, first] * other[:, second])
        return _join(changes)


def fit_stiction(predicted: Array, error: Array, plain: Array, scale: Array) -> Array:
    """Estimate the dry friction of each column, as the most that it takes off in one step.

    Friction that can hold a joint still takes the whole of a small velocity, and c of a large one. So this
    finds the c for which `-clip(predicted, -c, c)` best explains what a linear fit on `plain` leaves of the
    error.
    """
    features = np.column_stack([np.ones(len(plain)), Scaling.of(plain)(plain)])
    width = 0.01 * scale
    for _ in range(6):
        shape = np.clip(predicted / width, -1, 1)
        shape -= features @ least_squares(features, shape)
        pull = -np.sum(shape * error, axis=0) / np.maximum(np.sum(shape**2, axis=0), 1e-9)
        width = np.clip(pull, 0.01 * scale, scale)
    return width


def state_action(spec: EnvSpec, start: Array, applied: Array) -> Array:
    """Encode where a step is, for judging whether the logs have been there. Goals do not count."""
    return spec.encode(spec.without_exogenous(start), applied)


def _lengths(observation: Array, axes: int) -> Array:
    """Return the norm of each run of neighbouring columns. A network would blunt a distance near 0."""
    runs = max(observation.shape[1] - axes + 1, 0)
    return np.sqrt(sum(observation[:, axis : axis + runs] ** 2 for axis in range(axes)))


def _squares_commands(spec: EnvSpec) -> bool:
    space = spec.action_space
    return isinstance(space, Box) and space.shape[0] <= _MOST_ACTIONS_WITH_SQUARES


def _join(parts: list[Array]) -> Array:
    return np.concatenate(parts, axis=1, dtype=np.float32)
