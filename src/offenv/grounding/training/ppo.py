"""Stable-Baselines3's PPO with one set of settings, as a model that needs no file of statistics beside it."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from offenv.core.arrays import Array
from offenv.core.cores import serial_algebra
from offenv.core.errors import InputError
from offenv.core.progress import stage
from offenv.core.spec import Space

_ROLLOUT, _FEWEST_STEPS, _MINIBATCHES = 4096, 16, 4  # steps between updates: in all, and of each copy
_EPOCHS, _LEARNING_RATE, _LOG_STD = 8, 2e-3, -0.7  # the rate falls linearly to zero
_WIDEST = 1e5  # a range of actions this wide is a way of writing "no limit"
_MARK = "trained_by_offenv"


def check_actions(space: Space) -> None:
    if isinstance(space, Box) and not (space.high / 2 - space.low / 2 < _WIDEST / 2).all():
        raise InputError(f"The actions are {space}. PPO explores their range, so give it the real limits.")


def train_ppo(env: VecEnv, steps: int, gamma: float, horizon: int, seed: int) -> PPO:
    """Train for at least `steps` steps over all copies, with observations, actions and rewards scaled."""
    actions, observations = env.action_space, env.observation_space
    gamma = min(gamma, float(np.clip(1 - 1 / horizon, 0.9, 0.995)))
    scaled = VecNormalize(
        _UnitActions(env) if isinstance(actions, Box) else env,
        norm_obs=not isinstance(observations, Discrete),
        clip_obs=math.inf,  # a clip could not be folded into the weights
        gamma=gamma,
    )
    length = max(math.ceil(min(_ROLLOUT, steps) / env.num_envs / _MINIBATCHES) * _MINIBATCHES, _FEWEST_STEPS)
    with _one_thread(), stage("Training", steps) as advance:
        model = PPO(
            "MultiInputPolicy" if isinstance(observations, Dict) else "MlpPolicy",
            scaled,
            learning_rate=lambda left: _LEARNING_RATE * max(left, 0.05),
            n_steps=length,
            batch_size=length * env.num_envs // _MINIBATCHES,
            n_epochs=_EPOCHS,
            gamma=gamma,
            policy_kwargs={"log_std_init": _LOG_STD},
            seed=seed % 2**32,
            device="cpu",
        )
        model.learn(steps, lambda *_: advance(env.num_envs) or True)
    with torch.no_grad():
        if scaled.norm_obs:
            _absorb_observation_scale(model.policy, scaled)
        if isinstance(actions, Box):
            _absorb_action_scale(model.policy, actions)
    model.action_space = model.policy.action_space = actions
    # Without these it is a model that was trained on the raw numbers.
    vars(model).update(dict.fromkeys(["env", "_vec_normalize_env", "_last_obs", "_last_original_obs"]))
    vars(model).update({_MARK: True, "learning_rate": _LEARNING_RATE})
    model._setup_lr_schedule()
    return model


def is_trained_here(path: Path) -> bool:
    """Whether a file holds a model from `train_ppo`. Nothing is unpickled."""
    try:
        with ZipFile(path) as archive:
            return _MARK in json.loads(archive.read("data"))
    except (BadZipFile, KeyError, OSError, TypeError, ValueError):
        return False


class _UnitActions(VecEnvWrapper):
    def __init__(self, env: VecEnv) -> None:
        assert isinstance(env.action_space, Box)
        self._centre, self._half = _centre_and_half(env.action_space)
        super().__init__(env, action_space=Box(-1, 1, env.action_space.shape, np.float32))

    def reset(self) -> Any:
        return self.venv.reset()

    def step_async(self, actions: Array) -> None:
        self.venv.step_async(self._centre + self._half * actions)

    def step_wait(self) -> Any:
        return self.venv.step_wait()


def _centre_and_half(space: Box) -> tuple[Array, Array]:
    low, high = space.low.astype(float), space.high.astype(float)
    return (low + high) / 2, (high - low) / 2


def _absorb_observation_scale(policy: Any, scaled: Any) -> None:
    known = scaled.obs_rms
    parts = (
        [known[key] for key in policy.features_extractor.extractors] if isinstance(known, dict) else [known]
    )
    mean, variance = (np.concatenate([np.ravel(getattr(p, name)) for p in parts]) for name in ("mean", "var"))
    for layer in (policy.mlp_extractor.policy_net[0], policy.mlp_extractor.value_net[0]):
        weight = layer.weight.double() / torch.as_tensor(np.sqrt(variance + scaled.epsilon))
        layer.bias.copy_(layer.bias - weight @ torch.as_tensor(mean))
        layer.weight.copy_(weight)


def _absorb_action_scale(policy: Any, space: Box) -> None:
    centre, half = (torch.as_tensor(each, dtype=torch.float32) for each in _centre_and_half(space))
    policy.action_net.weight.mul_(half[:, None])
    policy.action_net.bias.mul_(half).add_(centre)
    policy.log_std.add_(half.clamp(min=1e-12).log())


@contextmanager
def _one_thread() -> Iterator[None]:
    """Networks this small gain nothing from more, and the result would depend on their number."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with serial_algebra():
            yield
    finally:
        torch.set_num_threads(before)
