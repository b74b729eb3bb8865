"""A Stable-Baselines3 model as a policy."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from offenv.core.errors import InputError, import_extra, users_code
from offenv.core.spec import EnvSpec
from offenv.policies.adapter import Adapter, Steps, Wrapped
from offenv.policies.cost import network_cost
from offenv.policies.normalization import from_vec_normalize, normalized
from offenv.policies.pytorch import running

_ONLY_FOR_TRAINING = "critic|target|value_net|vf_features"  # in the names of its weights


class Sb3Policy(Adapter):
    """Its `predict` already clips or stretches actions to the space that it was trained on."""

    def __init__(self, policy: Any, deterministic: bool = True) -> None:
        self._policy, self._deterministic = policy, deterministic

    def bind(self, spec: EnvSpec) -> Steps:
        own, given = self._policy.observation_space.shape, spec.observation_space.shape
        if spec.parts is None and own != given:
            raise InputError(
                f"The Stable-Baselines3 policy takes observations of shape {own}, and the simulator's have "
                f"shape {given}. If it was trained with VecFrameStack, wrap it in "
                "offenv.with_history(policy, frames, fill='zeros')."
            )

        def act(memory: Any, obs: Any, rng: np.random.Generator) -> tuple[Any, Any]:
            with running(self._policy, rng):
                action, memory = self._policy.predict(obs, memory, deterministic=self._deterministic)
            return memory, action

        named = self._policy.named_parameters()
        cost = network_cost(
            sum(each.numel() for name, each in named if not re.search(_ONLY_FOR_TRAINING, name))
        )
        if hasattr(self._policy, "lstm_actor"):
            return Steps(act, lambda n: None, step_cost=cost)
        return Steps(act, step_cost=cost)


def from_model(model: Any) -> Adapter | Wrapped:
    """A live model, with the statistics of its own VecNormalize as they are now."""
    policy, wrapper = Sb3Policy(model.policy), model.get_vec_normalize_env()
    if wrapper is None and model._last_original_obs is not None:
        raise InputError(
            "This model was trained with VecNormalize, but was loaded without it. Use "
            "offenv.load_policy('model.zip', allow_pickle=True), which also finds the statistics."
        )
    statistics = None if wrapper is None else from_vec_normalize(wrapper)
    return policy if statistics is None else normalized(policy, statistics)


def load_zip(path: Path, deterministic: bool) -> tuple[Adapter, bool]:
    """Its policy, whatever the algorithm, and whether it was trained with VecNormalize."""
    saving = import_extra("stable_baselines3.common.save_util", "sb3", f"Loading {path}")
    # Schedules are pickled functions, which may not load in another Python, and are not needed.
    unused = dict.fromkeys(
        ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")
    )
    with users_code(f"Loading {path}", "It should be a whole file from a Stable-Baselines3 model's save()."):
        data, weights, _ = saving.load_from_zip_file(path, device="cpu", custom_objects=unused)
        options = {"use_sde": True} if data.get("use_sde") else {}
        spaces = data["observation_space"], data["action_space"]
        policy = data["policy_class"](*spaces, lambda _: 0.0, **options | data["policy_kwargs"])
        policy.load_state_dict(weights["policy"])
    return Sb3Policy(policy, deterministic), data.get("_last_original_obs") is not None
