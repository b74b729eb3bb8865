"""What a stage of grounding is, and the one-step prediction that stages correct in turn."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from offenv.core.arrays import Array
from offenv.core.protocols import BatchedSimulator
from offenv.core.spec import EnvSpec
from offenv.grounding.box.data import FitData
from offenv.grounding.box.features import Features, Inputs
from offenv.grounding.box.manifold import ObservationManifold
from offenv.learning.support import Nearness, Support


@dataclass(eq=False)
class Prediction:
    """One step of the copies that are still running. Every array has a row for each of them.

    It begins as the base simulator's step. A stage may `add` to the next observation, and may set
    `observer_gain`, `reward` and `terminated`.
    """

    spec: EnvSpec
    manifold: ObservationManifold
    features: Features
    support: Support
    rng: np.random.Generator
    copies: Array  # their numbers in the batch, for looking up a stage's own state
    members: Array  # the ensemble member that each follows
    last_observation: Array  # what the policy saw
    start: Array  # the state estimate behind that, which the simulator stepped from
    command: Array  # what the policy asked for
    applied: Array  # what the simulator was given
    sim_observation: Array
    sim_reward: Array
    sim_terminated: Array
    draws: Array  # (rows, draws, columns): the simulator's next observations, `sim_observation` first
    inputs: Inputs  # the features of this step
    activity: Array  # how hard each column has been moving lately
    state_action: Array  # for asking `support` whether the logs have been here
    reward: Array
    terminated: Array
    observer_gain: Array = field(default_factory=lambda: np.ones(1))
    _correction: Array | None = None
    _outcome: tuple[Array, Array] | None = None

    @cached_property
    def nearness(self) -> Nearness:
        """How near each step is to the logs, as weights to fade a correction by."""
        return Nearness(self.support, self.state_action)

    def add(self, correction: Array) -> None:
        """Add a correction, `(rows, columns)`, to the next observation."""
        self._correction = correction if self._correction is None else self._correction + correction
        self._outcome = None

    def outcome(self) -> tuple[Array, Array]:
        """Return the corrected next observation, and the state estimate that the next step starts from."""
        manifold, simulated = self.manifold, self.sim_observation
        if self._correction is None:
            return simulated, simulated
        if self._outcome is None:
            measured = manifold.rounded(manifold.plus(self.spec, simulated, self._correction), self.rng)
            self._outcome = measured, manifold.update(self.spec, simulated, measured, self.observer_gain)
        return self._outcome


class Stage:
    """One kind of correction. It is fitted to what earlier stages left, and then wraps the simulator.

    A stage is a frozen dataclass of what it learnt. Where that differs among ensemble members, the array's
    first axis is the member. It learns only from `FitData` and acts only through the methods below, so it
    knows nothing of other stages. docs/architecture.md has a whole example.
    """

    @classmethod
    def fit(cls, data: FitData) -> Self | None:
        """Fit the stage, and take what it explains out of `data`. Return None if it is not needed."""
        raise NotImplementedError

    @property
    def changes(self) -> tuple[str, ...]:
        """Which of "parameters", "action", "observation", "termination" and "reward" it changes.

        If no stage changes any, the simulator is used as it is.
        """
        return ("observation",)

    @property
    def learnt(self) -> bool:
        """Whether it changes the dynamics by a pattern in the logs, which need not hold away from them."""
        return False

    @property
    def draws_wanted(self) -> int:
        """How many times the simulator should take each step."""
        return 1

    @property
    def cost(self) -> float:
        """Nominal microseconds that it adds to a copy's step."""
        return 0.0

    def describe(self) -> list[str]:
        """Name the correction for the user, in phrases such as "a 2-step delay"."""
        return []

    def wrap(self, sim: BatchedSimulator, manifold: ObservationManifold) -> BatchedSimulator:
        """Return the simulator to step in place of `sim`."""
        return sim

    def parameters(self, members: Array) -> dict[str, Array]:
        """Return the `parameters`, each `(copies,)`, that these members give the base simulator's `reset`."""
        return {}

    def reset(self, n: int, spec: EnvSpec) -> Any:
        """Return the stage's own state for `n` new episodes. It is changed in place."""
        return None

    def restart(self, state: Any, rows: Array) -> None:
        """Put some rows of that state back as `reset` made them, while the others run on."""
        if state is not None:
            raise NotImplementedError(f"{type(self).__name__} has a state, so it must be able to restart it.")

    def act(self, state: Any, action: Array) -> Array:
        """Change the action before the simulator steps."""
        return action

    def correct(self, state: Any, prediction: Prediction) -> None:
        """Change the prediction after the simulator has stepped."""
