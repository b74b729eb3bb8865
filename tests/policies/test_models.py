"""Policies that PyTorch and Stable-Baselines3 have really made and saved."""

import json
import shutil
from copy import deepcopy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from logs.writers import json_episodes
from typer.testing import CliRunner

import offenv
from offenv.bench.task import Task
from offenv.cli.main import app
from offenv.core.parts import Parts
from offenv.core.shipping import Crate
from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy, recognised

pytest.importorskip("stable_baselines3", reason="needs PyTorch: run make test-all")

import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning"
)
SPEC = EnvSpec(Box(-8, 8, (3,)), Box(-2, 2, (1,)), ("cos", "sin", "speed"))
OBS = np.random.default_rng(0).normal(size=(3, 5, 3))  # steps, copies, columns


def play(policy, spec=SPEC, seed=0):
    policy, rng, actions = open_policy(policy, spec), np.random.default_rng(seed), []
    memory = policy.reset(5)
    for obs in OBS:
        memory, action = policy.act(memory, obs, rng)
        actions.append(action)
    return np.array(actions)


def export(module, path, inputs, outputs, dynamic=None):
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        path,
        input_names=[*inputs],
        output_names=outputs,
        dynamic_axes=dynamic,
        dynamo=False,
    )
    return path


class Exportable(torch.nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, obs):
        return self.policy(obs, deterministic=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, envs = tmp_path_factory.mktemp("ppo"), VecNormalize(make_vec_env("Pendulum-v1", seed=0))
    model = PPO("MlpPolicy", envs, n_steps=128, learning_rate=0.003, seed=0).learn(512)
    model.save(folder / "ppo.zip")
    envs.save(folder / "vecnormalize.pkl")
    export(Exportable(model.policy), folder / "ppo.onnx", {"input": torch.zeros(1, 3)}, None)
    expected = [model.predict(envs.normalize_obs(obs), deterministic=True)[0] for obs in OBS]
    return folder, model, np.array(expected)


def test_a_saved_model_and_a_live_one_use_their_frozen_statistics(trained):
    folder, model, expected = trained
    before = model.get_vec_normalize_env().obs_rms.count
    assert play(offenv.load_policy(folder / "ppo.zip", allow_pickle=True)) == pytest.approx(
        expected, abs=1e-6
    )
    assert play(model) == pytest.approx(expected, abs=1e-6)
    assert model.get_vec_normalize_env().obs_rms.count == before
    assert (
        np.abs(
            play(offenv.load_policy(folder / "ppo.zip", allow_pickle=True, normalization=False)) - expected
        ).max()
        > 0.05
    )


def test_the_model_and_its_onnx_export_give_one_estimate_from_the_command_line(trained, tmp_path):
    controllers = {"random": lambda obs, rng: rng.uniform(-2, 2, len(obs))}
    logs = Task(None, lambda: gymnasium.make("Pendulum-v1", g=11.0), None, controllers, 30).logs(10, 0)
    common = [
        "evaluate",
        "--sim",
        "Pendulum-v1",
        "--logs",
        str(json_episodes(logs, tmp_path)[0]),
        "--horizon",
        "10",
    ]

    def run(name, *flags):
        return CliRunner().invoke(
            app, [*common, "--method", "simulator", "--json", "--policy", str(trained[0] / name), *flags]
        )

    for name in ("ppo.zip", "ppo.onnx"):  # the export's statistics are pickled
        refused = run(name)
        assert (
            refused.exit_code == 2
            and "can run any code" in refused.stderr
            and "--allow-pickle" in refused.stderr
        )
    own, exported = (json.loads(run(name, "--allow-pickle").stdout) for name in ("ppo.zip", "ppo.onnx"))
    assert exported["value"] == pytest.approx(own["value"], rel=1e-6)


def test_missing_or_doubtful_statistics_are_named(trained, tmp_path):
    shutil.copy(trained[0] / "ppo.zip", path := tmp_path / "rl_model_20_steps.zip")
    shutil.copy(trained[0] / "vecnormalize.pkl", tmp_path / "rl_model_vecnormalize_10_steps.pkl")
    with pytest.raises(
        offenv.InputError, match="trained with VecNormalize, but its statistics are not beside it"
    ):
        offenv.load_policy(path, allow_pickle=True)
    with pytest.raises(offenv.InputError, match="loaded without it"):
        play(PPO.load(path))
    shutil.copy(trained[0] / "vecnormalize.pkl", tmp_path / "rl_model_vecnormalize_20_steps.pkl")
    assert play(offenv.load_policy(path, allow_pickle=True)) == pytest.approx(trained[2], abs=1e-6)


def test_plain_statistics_beside_an_export_need_no_pickle(trained, tmp_path):
    shutil.copy(trained[0] / "ppo.onnx", tmp_path)
    running = trained[1].get_vec_normalize_env().obs_rms
    (tmp_path / "ppo_norm.json").write_text(
        json.dumps({"mean": running.mean.tolist(), "var": running.var.tolist(), "clip": 10})
    )
    with pytest.warns(offenv.InputWarning, match="ppo_norm.json"):
        assert play(tmp_path / "ppo.onnx") == pytest.approx(trained[2], abs=1e-5)


def test_other_algorithms_and_drawn_actions(tmp_path):
    sac = SAC("MlpPolicy", "Pendulum-v1", buffer_size=1, seed=0)
    sac.save(tmp_path / "sac.zip")
    expected = np.array([sac.predict(obs, deterministic=True)[0] for obs in OBS])
    assert play(offenv.load_policy(tmp_path / "sac.zip", allow_pickle=True)) == pytest.approx(
        expected, abs=1e-6
    )
    export(
        Exportable(sac.actor),
        tmp_path / "sac.onnx",
        {"obs": torch.zeros(1, 3)},
        ["action"],
        {"obs": {0: "n"}},
    )
    assert play(offenv.load_policy(tmp_path / "sac.onnx", rescale_actions=True)) == pytest.approx(
        expected, abs=1e-5
    )
    drawing = offenv.load_policy(tmp_path / "sac.zip", allow_pickle=True, deterministic=False)
    assert np.array_equal(play(drawing), play(drawing)) and not np.allclose(
        play(drawing), play(drawing, seed=1)
    )

    DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save(tmp_path / "dqn.zip")
    with pytest.raises(offenv.InputError, match=r"shape \(4,\).*shape \(3,\)"):
        play(offenv.load_policy(tmp_path / "dqn.zip", allow_pickle=True))


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = torch.nn.LSTM(3, 4), torch.nn.Linear(4, 1)

    def forward(self, obs, h, c):
        features, (h, c) = self.lstm(obs[None], (h, c))
        return c, self.head(features[0]), h


@pytest.mark.parametrize("dynamic", [None, {"obs": {0: "n"}, "h_in": {1: "n"}, "c_in": {1: "n"}}])
def test_recurrent_state_is_kept_for_each_copy(dynamic, tmp_path):
    module, expected = Recurrent(), []
    h = c = torch.zeros(1, 5, 4)
    for obs in torch.tensor(OBS, dtype=torch.float32):
        c, action, h = module(obs, h, c)
        expected.append(action.detach().numpy())
    inputs = {"obs": torch.zeros(1, 3), "h_in": torch.zeros(1, 1, 4), "c_in": torch.zeros(1, 1, 4)}
    path = export(module, tmp_path / "lstm.onnx", inputs, ["c_out", "actions", "h_out"], dynamic)
    assert play(path) == pytest.approx(np.array(expected), abs=1e-5)
    assert open_policy(path, SPEC).step_cost < 1  # so it runs in batches


def test_one_network_costs_the_same_in_every_form(trained):
    folder, model, _ = trained
    actor = torch.nn.Sequential(model.policy.mlp_extractor.policy_net, model.policy.action_net)
    exported = export(actor, folder / "actor.onnx", {"obs": torch.zeros(1, 3)}, ["action"])
    costs = [
        open_policy(each, SPEC).step_cost
        for each in (actor, model, offenv.load_policy(exported, normalization=False))
    ]
    weights = (3 + 1) * 64 + (64 + 1) * 64 + (64 + 1)
    assert costs == pytest.approx([weights / 25_000] * 3, rel=0.01)


def test_an_export_of_scores_of_history_and_of_a_dict(tmp_path):
    scores = torch.nn.Linear(3, 4)
    path = export(scores, tmp_path / "scores.onnx", {"obs": torch.zeros(1, 3)}, ["logits"])
    best = scores(torch.tensor(OBS, dtype=torch.float32)).argmax(-1).numpy()
    assert np.array_equal(
        play(path, EnvSpec(SPEC.observation_space, Discrete(4), SPEC.observation_names)), best
    )

    wide = torch.nn.Linear(7, 1)
    path = export(wide, tmp_path / "wide.onnx", {"obs": torch.zeros(1, 7)}, ["action"])
    with pytest.raises(offenv.InputError, match=r"takes 7 numbers.*observes 3.*with_history"):
        play(path)
    assert play(offenv.with_history(path, 2, 1)) == pytest.approx(
        play(offenv.with_history(wide, 2, 1)), abs=1e-5
    )

    both, parts = torch.nn.Bilinear(1, 2, 1), Parts(Dict(angle=Box(-8, 8, (2,)), speed=Box(-8, 8, (1,))))
    both.forward = lambda speed, angle: speed * angle[:, :1]
    path = export(
        both, tmp_path / "dict.onnx", {"speed": torch.zeros(1, 1), "angle": torch.zeros(1, 2)}, ["action"]
    )
    found = play(path, EnvSpec(parts.space, Box(-99, 99, (1,)), tuple(parts.names), parts=parts))
    assert found == pytest.approx(OBS[..., 2:] * OBS[..., :1], abs=1e-5)


def test_a_module_runs_in_evaluation_mode_and_is_left_as_it_was(tmp_path):
    module = torch.nn.Sequential(
        torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 1)
    )
    frozen = deepcopy(module).eval()
    expected = np.clip(
        [frozen(obs).detach().numpy() for obs in torch.tensor(OBS, dtype=torch.float32)], -2, 2
    )
    assert play(module) == pytest.approx(expected) and module[1].training
    torch.save(module, tmp_path / "whole.pt")
    torch.jit.script(module).save(tmp_path / "script.pt")
    for name in ("whole.pt", "script.pt"):
        assert play(offenv.load_policy(tmp_path / name, allow_pickle=True)) == pytest.approx(
            expected, abs=1e-6
        )
        with pytest.raises(offenv.InputError, match="can run any code"):
            play(tmp_path / name)
    torch.save(module.state_dict(), tmp_path / "weights.pth")
    with pytest.raises(offenv.InputError, match="no network"):
        offenv.load_policy(tmp_path / "weights.pth", allow_pickle=True)


@pytest.mark.parametrize("name", ["ppo.onnx", "ppo.zip"])
def test_a_model_that_is_cut_short(trained, name, tmp_path):
    (tmp_path / name).write_bytes((trained[0] / name).read_bytes()[:3000])
    with pytest.raises(offenv.InputError, match="whole"):
        offenv.load_policy(tmp_path / name, allow_pickle=True)


def test_every_kind_of_model_can_go_to_a_worker(trained, tmp_path):
    folder, model, _ = trained
    torch.jit.script(torch.nn.Linear(3, 1)).save(tmp_path / "script.pt")
    files = folder / "ppo.zip", folder / "ppo.onnx", tmp_path / "script.pt"
    for policy in (recognised(model), *(offenv.load_policy(each, allow_pickle=True) for each in files)):
        assert np.array_equal(play(Crate.of(policy).open()), play(policy))
