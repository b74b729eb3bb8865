"""What a correction may depend on. The same code runs along the logs and in rollouts."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from offenv.core.arrays import Array
from offenv.core.layout import Layout
from offenv.core.transitions import Transitions
from offenv.learning.scaling import Scaling
from offenv.learning.sparse import least_squares
from offenv.rollouts import lockstep

_ACTION_LAGS = 3
_ACTION_DECAYS = (0.6, 0.85, 0.95)
_STEP_DECAYS = (0.0, 0.7)
_WIDEST_WITH_EXTRAS = 64  # observation columns; beyond it the dictionary would be too large to search
_WIDEST_WITH_PRODUCTS = 6


class History:
    """Recent actions and the twin's recent steps.

    Past errors are left out on purpose. The last error predicts the next one well along a log, but in a
    rollout a correction that copies itself only drifts.
    """

    def __init__(self, n: int, action_width: int, step_width: int) -> None:
        self._lagged = np.zeros((n, _ACTION_LAGS, action_width), np.float32)
        self._actions = np.zeros((n, len(_ACTION_DECAYS), action_width), np.float32)
        self._steps = np.zeros((n, len(_STEP_DECAYS), step_width), np.float32)
        self._early = np.ones((n, 1), np.float32)

    def recall(self) -> Array:
        parts = (self._lagged, self._actions, self._steps, self._early)
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)

    def push(self, action: Array, step: Array) -> None:
        self._lagged = np.concatenate([action[:, None], self._lagged[:, :-1]], axis=1, dtype=np.float32)
        for averages, decays, latest in (
            (self._actions, _ACTION_DECAYS, action),
            (self._steps, _STEP_DECAYS, step[:, : self._steps.shape[2]]),
        ):
            averages += (1 - np.array(decays, np.float32))[:, None] * (latest[:, None] - averages)
        self._early *= 0.7


@dataclass(frozen=True, eq=False)
class Inputs:
    """The features of some steps, in three kinds."""

    present: Array
    past: Array
    shapes: Array  # bends and products of the present ones, for the linear term; a network finds its own

    def take(self, rows: Array) -> "Inputs":
        return Inputs(self.present[rows], self.past[rows], self.shapes[rows])

    def joined(self) -> Array:
        return np.concatenate([self.present, self.past, self.shapes], axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Features:
    scale: Array  # of each observation column
    stiction: Array  # by column, the most that dry friction seems to take off in one step
    sees_twin: bool  # false for a random simulator, whose twin would leak its own noise

    def history(self, layout: Layout, n: int) -> History:
        space = layout.action_space
        action_width = space.shape[0] if isinstance(space, Box) else int(space.n)
        remembers_steps = self.sees_twin and len(self.scale) <= _WIDEST_WITH_EXTRAS
        return History(n, action_width, len(self.scale) * remembers_steps)

    def past_along(self, layout: Layout, logs: Transitions, applied: Array, step: Array) -> Array:
        past = np.empty((len(logs), self.history(layout, 1).recall().shape[1]), np.float32)
        action = layout.encode_action(applied)
        for episodes in lockstep.batches(logs.lengths, 4096):
            history = self.history(layout, len(episodes))
            for rows, running in lockstep.steps(logs, episodes):
                past[rows[running]] = history.recall()[running]
                history.push(action[rows], step[rows])
        return past

    def of_step(
        self, layout: Layout, start: Array, command: Array, applied: Array, step: Array, past: Array
    ) -> Inputs:
        """`step` is the twin's, from `start`."""
        scaled, step = (start / self.scale).astype(np.float32), (step / self.scale).astype(np.float32)
        action = layout.encode_action(applied)
        present = [layout.encode_observation(start), action, *([step] if self.sees_twin else [])]
        shapes = [action * np.abs(action)]
        if len(self.scale) <= _WIDEST_WITH_EXTRAS:
            # Drag and dry friction, before and after the step.
            shapes += [scaled * np.abs(scaled), np.tanh(8 * scaled), np.sign(scaled)]
            shapes += [np.clip((scaled + step) * self.scale / self.stiction, -1, 1)] if self.sees_twin else []
        return Inputs(_join(present), _join([past, layout.encode_action(command)]), _join(shapes))

    def of_reward(
        self, step: Inputs, start: Array, command: Array, twin_reward: Array, changes: Array
    ) -> Inputs:
        """`changes` are from `reward_changes`. With a random simulator only the linear term gets them."""
        squares = _join([step.present, command.reshape(len(command), -1), start / self.scale]) ** 2
        if self.sees_twin:
            return Inputs(_join([step.present, twin_reward[:, None], changes]), step.past, squares)
        return Inputs(step.present, step.past, _join([squares, changes]))

    def reward_changes(self, pairs: list[tuple[Array, Array]], ending: Array) -> Array:
        """How quantities that rewards are made of differ within each (corrected, simulated) pair.

        All are zero where nothing was corrected, so a term built on them cannot harm a right simulator.
        """
        changes = [ending[:, None]]
        for corrected, simulated in pairs:
            own, other = corrected / self.scale, simulated / self.scale
            changes += [own - other, own**2 - other**2, np.abs(own) - np.abs(other)]
            if len(self.scale) <= _WIDEST_WITH_PRODUCTS:
                first, second = np.triu_indices(len(self.scale), 1)
                changes.append(own[:, first] * own[:, second] - other[:, first] * other[:, second])
        return _join(changes)


def fit_stiction(twin: Array, error: Array, plain: Array, scale: Array) -> Array:
    """The width c, by column, at which `-clip(twin, -c, c)` best explains the error beside `plain` features.

    Friction that can hold a joint still takes the whole of a small velocity, and c of a large one.
    """
    features = np.column_stack([np.ones(len(plain)), Scaling.of(plain)(plain)])
    width = 0.01 * scale
    for _ in range(6):
        shape = np.clip(twin / width, -1, 1)
        shape -= features @ least_squares(features, shape)
        pull = -np.sum(shape * error, axis=0) / np.maximum(np.sum(shape**2, axis=0), 1e-9)
        width = np.clip(pull, 0.01 * scale, scale)
    return width


def place(layout: Layout, start: Array, applied: Array) -> Array:
    """Where a step is, for judging whether the logs have been there. Goals and clocks do not count."""
    return layout.encode(layout.without_exogenous(start), applied)


def _join(parts: list[Array]) -> Array:
    return np.concatenate(parts, axis=1, dtype=np.float32)
