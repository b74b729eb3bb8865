"""Stable-Baselines3 models, trained for a few steps, against the library's own `predict`."""

import base64
import io
import json
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import TransformObservation

import offenv
from offenv.core.parts import Parts
from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy

sb3 = pytest.importorskip("stable_baselines3", reason="needs PyTorch: run make test-all")
contrib = pytest.importorskip("sb3_contrib", reason="needs PyTorch: run make test-all")

import torch  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::offenv.InputWarning")


def off_policy():
    return {"seed": 0, "policy_kwargs": {"net_arch": [8]}, "learning_starts": 20, "buffer_size": 100}


def on_policy():
    return {"seed": 0, "policy_kwargs": {"net_arch": [8]}, "n_steps": 16, "batch_size": 16, "n_epochs": 1}


def spec_of(name):
    env = gymnasium.make(name)
    return EnvSpec(env.observation_space, env.action_space, ("x",) * env.observation_space.shape[0])


def play(policy, observations, name="Pendulum-v1", seed=0, spec=None):
    policy, rng, actions = open_policy(policy, spec or spec_of(name)), np.random.default_rng(seed), []
    memory = policy.reset(observations.shape[1])
    for obs in observations:
        memory, action = policy.act(memory, obs, rng)
        actions.append(action)
    return np.array(actions)


def load(path, **options):
    return offenv.load_policy(path, allow_pickle=True, **options)


def rows(width=3):
    return np.random.default_rng(0).normal(size=(1, 50, width))


def rewrite(path, attributes=lambda data: None, weights=lambda named: named):
    """Edits a saved model, to stand in for one from an older version."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    attributes(data := json.loads(files["data"]))
    torch.save(weights(torch.load(io.BytesIO(files["policy.pth"]))), edited := io.BytesIO())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (files | {"data": json.dumps(data), "policy.pth": edited.getvalue()}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("algorithm", "name"), [("SAC", "Pendulum-v1"), ("TD3", "Pendulum-v1"), ("DQN", "CartPole-v1")]
)
def test_an_off_policy_model_gets_its_own_statistics_and_not_a_neighbours(algorithm, name, tmp_path):
    envs = VecNormalize(make_vec_env(name, seed=0))
    plain, scaled = (
        getattr(sb3, algorithm)("MlpPolicy", env, **off_policy()).learn(24) for env in (name, envs)
    )
    obs = rows(plain.observation_space.shape[0])
    plain.save(tmp_path / "plain.zip")
    scaled.save(tmp_path / "scaled.zip")
    expected = plain.predict(obs[0], deterministic=True)[0]
    for policy in (plain, load(tmp_path / "plain.zip"), type(plain).load(tmp_path / "plain.zip")):
        assert play(policy, obs, name)[0] == pytest.approx(expected, abs=1e-6)

    envs.save(tmp_path / "vecnormalize.pkl")
    assert play(load(tmp_path / "plain.zip"), obs, name)[0] == pytest.approx(expected, abs=1e-6)
    expected = scaled.predict(envs.normalize_obs(obs[0]), deterministic=True)[0]
    for policy in (scaled, load(tmp_path / "scaled.zip")):
        assert play(policy, obs, name)[0] == pytest.approx(expected, abs=1e-6)


def test_an_off_policy_model_that_shows_it_was_normalised_needs_its_statistics(tmp_path):
    def in_float64():
        return TransformObservation(gymnasium.make("Pendulum-v1"), np.float64, Box(-99, 99, (3,), np.float64))

    sb3.SAC("MlpPolicy", VecNormalize(make_vec_env(in_float64)), **off_policy()).learn(22).save(
        tmp_path / "m"
    )
    with pytest.raises(offenv.InputError, match="statistics are not beside it"):
        load(tmp_path / "m.zip")


def test_dqn_explores_as_often_as_it_last_did_in_training(tmp_path):
    model = sb3.DQN("MlpPolicy", "CartPole-v1", exploration_final_eps=0.3, **off_policy()).learn(24)
    model.save(tmp_path / "dqn.zip")
    policy, obs = load(tmp_path / "dqn.zip", deterministic=False), np.zeros((1, 4000, 4))
    greedy = model.predict(obs[0, 0], deterministic=True)[0]
    drawn = play(policy, obs, "CartPole-v1")
    assert np.mean(drawn != greedy) == pytest.approx(model.exploration_rate / 2, abs=0.02)
    assert np.array_equal(drawn, play(policy, obs, "CartPole-v1"))


@pytest.mark.parametrize(
    ("algorithm", "options", "redrawn"),
    [
        ("PPO", on_policy() | {"sde_sample_freq": 3}, [3, 6]),
        ("PPO", on_policy(), []),
        ("SAC", off_policy() | {"train_freq": 4, "sde_sample_freq": 3}, [3, 4, 7]),
    ],
)
def test_gsde_noise_is_each_copys_own_and_is_held_as_in_training(algorithm, options, redrawn, tmp_path):
    model = getattr(sb3, algorithm)("MlpPolicy", "Pendulum-v1", use_sde=True, **options).learn(24)
    model.save(tmp_path / "m.zip")
    obs = np.full((8, 2000, 3), 0.5)
    drawn = play(load(tmp_path / "m.zip", deterministic=False), obs)[..., 0]
    assert (np.flatnonzero(np.diff(drawn, axis=0).any(axis=1)) + 1).tolist() == redrawn
    model.policy.reset_noise(2000)
    own = model.predict(obs[0], deterministic=False)[0]
    assert drawn[0].std() == pytest.approx(own.std(), rel=0.1)
    again = load(tmp_path / "m.zip", deterministic=False)
    assert np.array_equal(play(again, obs)[..., 0], drawn)
    assert not np.allclose(play(again, obs, seed=1)[..., 0], drawn)


def test_a_model_from_the_days_of_gym(tmp_path):
    envs = VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    options = on_policy() | {"policy_kwargs": {"net_arch": {"pi": [8], "vf": [4]}}}
    model = sb3.PPO("MlpPolicy", envs, **options).learn(16)
    model.save(tmp_path / "old.zip")

    def under_gym(thing):
        return pickle.dumps(thing, protocol=2).replace(b"gymnasium.spaces", b"gym.spaces")

    def age(data):
        data["policy_kwargs"] = {"device": "cuda", "net_arch": [{"pi": [8], "vf": [4]}]}
        for name in ("observation_space", "action_space"):
            data[name][":serialized:"] = base64.b64encode(under_gym(getattr(model, name))).decode()

    rewrite(tmp_path / "old.zip", age)
    (tmp_path / "vecnormalize.pkl").write_bytes(under_gym(envs))
    expected = model.predict(envs.normalize_obs(rows()[0]), deterministic=True)[0]
    assert play(load(tmp_path / "old.zip"), rows())[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["MlpPolicy", "LinearPolicy"])
def test_ars(kind, tmp_path):
    env = gymnasium.make("Pendulum-v1", max_episode_steps=5)
    model = contrib.ARS(kind, env, n_delta=2, zero_policy=False, seed=0).learn(20)
    model.save(tmp_path / "ars.zip")
    expected = model.predict(rows()[0], deterministic=True)[0]
    for policy in (model, load(tmp_path / "ars.zip")):
        assert play(policy, rows())[0] == pytest.approx(expected, abs=1e-6)
    if kind == "LinearPolicy":
        rewrite(
            tmp_path / "ars.zip", weights=lambda named: {"action_net.weight": named["action_net.0.weight"]}
        )
        assert play(load(tmp_path / "ars.zip"), rows())[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("as_dict", [False, True])
def test_frames_that_were_stacked_after_they_were_normalised(as_dict, tmp_path):
    parts = Parts(Dict(angle=Box(-8, 8, (2,)), speed=Box(-8, 8, (1,))))

    def make():
        env, space = gymnasium.make("Pendulum-v1"), Dict(angle=Box(-8, 8, (2,)), speed=Box(-8, 8, (1,)))
        return (
            TransformObservation(env, lambda o: {"angle": o[:2], "speed": o[2:]}, space) if as_dict else env
        )

    scaling = VecNormalize(make_vec_env(make, 2, seed=0))
    envs = VecFrameStack(scaling, 3)
    model = sb3.PPO("MultiInputPolicy" if as_dict else "MlpPolicy", envs, **on_policy()).learn(32)
    model.save(tmp_path / "m.zip")
    scaling.save(tmp_path / "vecnormalize.pkl")

    scaling.training = False
    seen, raw, expected = envs.reset(), [], []
    for _ in range(5):
        original = scaling.get_original_obs()
        raw.append(np.hstack([original["angle"], original["speed"]]) if as_dict else original)
        expected.append(model.predict(seen, deterministic=True)[0])
        seen = envs.step(expected[-1])[0]
    policies, spec = [model, load(tmp_path / "m.zip")], None
    if as_dict:
        spec = EnvSpec(parts.space, model.action_space, tuple(parts.names), parts=parts)
    else:
        policies.append(offenv.with_history(load(tmp_path / "m.zip"), 3, fill="zeros"))
    for policy in policies:
        assert play(policy, np.array(raw, float), spec=spec) == pytest.approx(np.array(expected), abs=1e-6)
