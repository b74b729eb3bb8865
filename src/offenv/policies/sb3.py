"""A Stable-Baselines3 model as a policy."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from offenv.core.errors import InputError
from offenv.core.spec import EnvSpec
from offenv.policies.adapter import Adapter, Steps, Wrapped
from offenv.policies.cost import network_cost
from offenv.policies.normalization import from_vec_normalize
from offenv.policies.sb3_zip import read_zip
from offenv.policies.torch_calls import running
from offenv.policies.vec_normalize import Training
from offenv.policies.wrappers import row_count

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

_ONLY_FOR_TRAINING = "critic|target|value_net|vf_features"  # in the names of its weights


class Exploration(NamedTuple):
    """The randomness that the algorithm adds to its policy's own."""

    epsilon: float = 0.0  # how often DQN acts at random
    noise_periods: tuple[float, float] | None = None  # gSDE redraws at each rollout, and so often within it

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Exploration":
        if not attributes.get("use_sde"):
            return cls(epsilon=attributes.get("exploration_rate", 0.0))
        if (training := attributes.get("train_freq")) is None:
            rollout = attributes["n_steps"]
        else:
            rollout = training.frequency if training.unit.value == "step" else math.inf
        within = attributes["sde_sample_freq"]
        return cls(noise_periods=(rollout, within if within > 0 else math.inf))


@dataclass(frozen=True, eq=False)
class Sb3Policy(Adapter):
    """Its `predict` already clips or stretches actions to the space that it was trained on."""

    policy: Any
    exploration: Exploration | None = None  # None takes the deterministic action

    def bind(self, spec: EnvSpec) -> Steps:
        own, given = self.policy.observation_space.shape, spec.observation_space.shape
        if spec.parts is None and own != given:
            raise InputError(
                f"The Stable-Baselines3 policy takes observations of shape {own}, and the simulator's have "
                f"shape {given}. If it was trained with VecFrameStack, wrap it in "
                "offenv.with_history(policy, frames, fill='zeros')."
            )
        used = [
            each for name, each in self.policy.named_parameters() if not re.search(_ONLY_FOR_TRAINING, name)
        ]
        steps = Steps(self._act, step_cost=network_cost(sum(each.numel() for each in used)))
        if self.exploration is not None and self.exploration.noise_periods is not None:
            return self._with_held_noise(steps, *self.exploration.noise_periods)
        return replace(steps, reset=lambda n: None) if hasattr(self.policy, "lstm_actor") else steps

    def _act(self, memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        with running(self.policy, rng):
            action, memory = self.policy.predict(obs, memory, deterministic=self.exploration is None)
        space = self.policy.action_space
        if self.exploration is not None and self.exploration.epsilon and isinstance(space, Discrete):
            # The library tosses one coin for a whole batch; here each row is an episode of its own.
            explores = rng.random(len(action)) < self.exploration.epsilon
            action = np.where(explores, space.start + rng.integers(space.n, size=len(action)), action)
        return memory, action

    def _with_held_noise(self, steps: Steps, rollout: float, within: float) -> Steps:
        """gSDE holds a noise matrix for each copy over several steps. The memory keeps the matrices' seed."""

        def act(memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Any]:
            state, time, seed = memory
            if time % rollout % within == 0:
                seed = rng.integers(2**63)
            with running(self.policy, np.random.default_rng(seed)):
                self.policy.reset_noise(row_count(obs))
            state, action = steps.act(state, obs, rng)
            return (state, time + 1, seed), action

        return replace(steps, act=act, reset=lambda n: (None, 0, None))


def from_model(model: "BaseAlgorithm") -> Adapter | Wrapped:
    """A live model, with the statistics of its own VecNormalize as they are now."""
    policy, training = Sb3Policy(model.policy), Training.of(vars(model))
    wrapper = model.get_vec_normalize_env()
    if wrapper is None and training.was_normalized():
        raise InputError(
            "This model was trained with VecNormalize, but was loaded without it. Use "
            "offenv.load_policy('model.zip', allow_pickle=True), which also finds the statistics."
        )
    statistics = None if wrapper is None else from_vec_normalize(wrapper)
    return policy if statistics is None else training.wrap(policy, statistics)


def load_zip(path: Path, deterministic: bool) -> tuple[Adapter, Training]:
    policy, attributes = read_zip(path)
    return Sb3Policy(policy, None if deterministic else Exploration.of(attributes)), Training.of(attributes)
