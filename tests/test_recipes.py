"""Runs the recipes in the docs that need files, on files that each format's own library wrote."""

import re
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from logs import writers
from pyulog.ulog2csv import convert_ulog2csv
from typer.testing import CliRunner

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider
from offenv.cli.main import app
from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy

DOCS = Path(__file__).parents[1] / "docs"
EPISODES = replace(slider_task(Slider(), Slider(mass=1.6)), horizon=30).logs(6, 0)
ROBOT = """
import numpy as np
from offenv.bench.machines import Feedback, Slider as Robot
pid = Feedback((4, 2))
def squashed(obs): return np.tanh(-obs.sum(axis=1))
def reward(obs, action, next_obs): return -next_obs[:, 0] ** 2
"""


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writers.npz(EPISODES, tmp_path)[0].rename("runs.npz")


def test_each_format_has_a_recipe_that_works(tmp_path):
    writers.json_steps(EPISODES, tmp_path)[0].rename("runs.jsonl")
    writers.robomimic(EPISODES, tmp_path)[0].rename("demos.hdf5")
    with h5py.File("demos.hdf5", "r+") as file:
        for demo in file["data"].values():
            demo["rewards"][:] = np.arange(30) == 29  # sparse, as robomimic's are
    with h5py.File("d4rl.hdf5", "w") as file:
        file.update({name: each for name, each in writers.flat(EPISODES).items() if name != "timeouts"})
    for folder, writer in (("minari/slider-v0", writers.minari), ("lerobot/slider", writers.lerobot)):
        Path(folder).mkdir(parents=True)
        writer(EPISODES, tmp_path / folder)
    frame = writers.wide(EPISODES).rename(columns={"obs_0": "x", "obs_1": "v", "action_0": "push"})
    times, x, u = 10 * frame.episode + frame.groupby("episode").cumcount() / 10, frame.x, frame.push
    messages = [(t, "/joints", {"slide": each}) for t, each in zip(times, x, strict=True)]
    writers.write_bag(
        Path("run"),
        messages + [(t + 0.01, "/command", [each]) for t, each in zip(times, u, strict=True)],
        "bag",
    )
    streams = pd.DataFrame({"__time": times, "/x": x}), pd.DataFrame({"__time": times + 0.01, "/u": u})
    pd.concat(streams).sort_values("__time").to_csv("plotjuggler.csv", index=False)
    Path("topics").mkdir()
    stamps = {"%time": (times * 1e9).round().astype(int)}
    pd.DataFrame(stamps | {"field.name0": "slide", "field.position0": x}).to_csv(
        "topics/joints.csv", index=False
    )
    pd.DataFrame(stamps | {"field.data": u}).to_csv("topics/command.csv", index=False)

    recipes = [
        line for each in blocks("formats.md", "py") if ".ulg" not in each for line in each.splitlines()
    ]
    assert len(recipes) == 10
    for recipe in recipes:
        exec(recipe, names := {"offenv": offenv, "frame": frame})
        assert np.allclose([each.actions for each in names["logs"]], [each.actions for each in EPISODES]), (
            recipe
        )


def test_the_recipes_for_px4_work():
    Path("exported").mkdir()
    convert_ulog2csv(str(writers.write_ulog(Path("flight.ulg"), 0)), None, "exported", ",", None, None)
    (block,) = [each for each in blocks("formats.md", "py") if ".ulg" in each]
    columns, *recipes = block.splitlines()
    assert len(recipes) == 2
    for recipe in recipes:
        exec(f"{columns}\n{recipe}", names := {"offenv": offenv})
        assert names["logs"][0].actions[:, 0].tolist() == [0, -2, -4, -6]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")
def test_each_kind_of_policy_file_has_a_recipe_that_works():
    sb3 = pytest.importorskip("stable_baselines3", reason="needs PyTorch: run make test-all")
    import torch

    Path("robot.py").write_text(ROBOT)
    model, module = sb3.PPO("MlpPolicy", "MountainCarContinuous-v0"), torch.nn.Linear(2, 1)
    model.save("ppo.zip")
    torch.save(module, "actor.pt")
    torch.onnx.export(module, (torch.zeros(1, 2),), "actor.onnx", dynamo=False)
    np.savez("stats.npz", mean=[0, 1], std=[2, 3])
    spec = EnvSpec(Slider.observation_space, Slider.action_space, Slider.observation_names)
    for recipe in blocks("policies.md", "py")[0].splitlines():
        exec(recipe, names := {"offenv": offenv})
        policy = open_policy(names["policy"], spec)
        assert policy.act(policy.reset(3), np.ones((3, 2)), np.random.default_rng(0))[1].shape == (3, 1)


def test_the_study_file_works():
    Path("robot.py").write_text(ROBOT)
    Path("study.toml").write_text(blocks("studies.md", "toml")[0])
    done = CliRunner().invoke(app, ["compare", "--study", "study.toml", "--method", "simulator"])
    assert done.exit_code == 0 and "learnt" in done.stdout
