"""A quick look, a grounding that is reused, very long logs, and the cache of compiled code."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import offenv
from offenv.bench.gaps import GAP_TASKS
from offenv.bench.machines import Slider
from offenv.cli.main import app
from offenv.estimators import grounded
from offenv.grounding import sample
from offenv.logs.prepare import prepare
from offenv.simulators.open import open_simulator

DATA = Path(__file__).parents[1] / "data"
TASK = replace(GAP_TASKS["actuator-lag"](), horizon=30)
LOGS = TASK.logs(12, 0)


def evaluate(logs=LOGS, sim=TASK.simulator, **options):
    return offenv.evaluate(TASK.policy, sim, logs, horizon=30, **options)


def python(code, **variables):
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "better.npz"
    offenv.ground(TASK.simulator, LOGS).save(path)
    return path


def test_a_quick_look_is_close_but_never_supported():
    found, truth = evaluate(TASK.logs(200, 0), quick=True), TASK.truth()[0]
    assert found.interval[0] < truth < found.interval[1]
    assert abs(found.value - truth) < abs(found.sim_value - truth) / 40
    assert (found.verdict, found.quick, found.device) == ("weak", True, "cpu")
    assert "learnt from 3,990 of the 6,000 logged steps" in " ".join(found.reasons)


def test_a_quick_look_allows_for_a_bias_that_more_episodes_do_not_remove():
    task = GAP_TASKS["dry-friction"]()  # which needs the network that a quick look leaves out
    found = offenv.evaluate(task.policy, task.simulator, task.logs(100, 0), horizon=task.horizon, quick=True)
    assert found.interval[0] < task.truth()[0] < found.interval[1] < found.sim_value


def test_a_quick_look_does_not_load_jax():
    code = """
import sys, offenv
from offenv.bench.gaps import GAP_TASKS
task = GAP_TASKS["dead-zone"]()
offenv.evaluate(task.policy, task.simulator, task.logs(8, 0), horizon=20, quick=True)
print("jax" in sys.modules)
"""
    assert python(code).strip() == "False"


def test_a_saved_grounding_gives_the_same_answer_with_no_fit(saved, monkeypatch):
    fitted = evaluate()
    monkeypatch.setattr(grounded, "fit_model", pytest.fail)
    assert evaluate(grounded=saved).to_dict() == fitted.to_dict()
    assert evaluate(grounded=offenv.GroundedSimulator.load(saved, Slider())) == fitted
    assert fitted.device == "cpu" or fitted.device.startswith("gpu: ")


class Rewarded(Slider):
    def step(self, hidden, action, rng):
        hidden, observation, reward, ended = super().step(hidden, action, rng)
        return hidden, observation, reward + 1, ended


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logs": LOGS[:-1]}, "other logs"),
        ({"sim": Slider(mass=2.0)}, "does not step like"),
        ({"sim": Rewarded()}, "does not step like"),
        ({"method": "fqe"}, "uses no grounded simulator"),
        ({"grounded": Slider()}, "Pass what offenv.ground returned"),
        ({"grounded": DATA / "grounded-v1-box.npz"}, "format_version 1"),
        ({"quick": "yes"}, "True or False"),
    ],
)
def test_a_grounding_of_something_else_is_refused(saved, change, message):
    with pytest.raises(offenv.InputError, match=message):
        evaluate(**{"grounded": saved} | change)


def test_format_version_2_still_opens_and_gives_an_interval():
    stored = np.load(DATA / "grounded-v2-logs.npz")
    logs = [{key: stored[key][i] for key in stored} for i in range(len(stored["rewards"]))]
    found = evaluate(logs, grounded=DATA / "grounded-v2-box.npz")
    assert found.verdict == "supported" and found.value == pytest.approx(TASK.truth()[0], rel=0.01)


def test_format_version_1_is_whole_after_saving_it_again(tmp_path):
    old = offenv.GroundedSimulator.load(DATA / "grounded-v1-box.npz", Slider())
    old.save(tmp_path / "again.npz")
    before, after = np.load(DATA / "grounded-v1-box.npz"), np.load(tmp_path / "again.npz")
    held = [[each[key].tobytes() for key in each if key != "manifest"] for each in (before, after)]
    assert sorted(held[0]) == sorted(held[1])
    assert offenv.GroundedSimulator.load(tmp_path / "again.npz", Slider()).corrections == old.corrections


def test_the_command_line_grounds_once(tmp_path, monkeypatch):
    columns = "observations", "actions", "rewards"
    np.savez(tmp_path / "logs.npz", **{key: [getattr(each, key) for each in LOGS] for key in columns})
    (tmp_path / "lagging.py").write_text(
        "from offenv.bench.machines import Feedback, Slider\npolicy = Feedback((4.0, 2.0))"
    )
    (tmp_path / "study.toml").write_text(
        'horizon = 30\nsim = "lagging.py:Slider"\nlogs = "logs.npz"\ngrounded = "better.npz"\nquick = true\n'
        '[policies]\nfirm = "lagging.py:policy"'
    )

    def run(*words):
        return CliRunner().invoke(app, [*words, "--study", str(tmp_path / "study.toml"), "--json"])

    assert "Cannot read" in run("evaluate").stderr
    assert run("ground", "--out", str(tmp_path / "logs.npz")).exit_code == 2
    assert "lag" in " ".join(json.loads(run("ground").stdout)["corrections"])
    monkeypatch.setattr(grounded, "fit_model", pytest.fail)
    found = json.loads(run("compare").stdout)["estimates"]["firm"]
    assert found["quick"] and found["value"] == pytest.approx(TASK.truth()[0], rel=0.012)


def test_a_sample_of_long_logs_keeps_a_rare_controller_whole():
    logs = [
        replace(each, policy="rare" if i in (7, 300) else "usual") for i, each in enumerate(TASK.logs(400, 0))
    ]
    steps = prepare(logs, open_simulator(Slider()))
    assert sample.sample_of(steps, np.random.default_rng(0), quick=False) is None
    kept = sample.sample_of(steps, np.random.default_rng(0), quick=True).of(steps)
    assert len(kept) == 3990 and kept.controllers.count("rare") == 2


def test_compiled_code_is_kept_across_runs_and_sizes(tmp_path, monkeypatch):
    code = """
import numpy as np
from offenv.learning import losses
from offenv.learning.training import train
points = np.ones((%d, 3))
train(losses.squared, points, points, np.ones((2, len(points))), np.random.default_rng(0), steps=50)
"""
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    kept = []
    for rows in (100, 777):
        python(code % rows, XDG_CACHE_HOME=str(tmp_path))
        kept.append({path: path.stat().st_mtime_ns for path in tmp_path.glob("offenv/jax/*run_round*cache")})
    assert len(kept[0]) == 1 and kept[1] == kept[0]


def test_a_bad_number_of_cores_is_named(monkeypatch):
    monkeypatch.setenv("OFFENV_CORES", "all")
    with pytest.raises(offenv.InputError, match="OFFENV_CORES is 'all'"):
        evaluate()
