import json
import sys
from dataclasses import replace
from zipfile import ZipFile

import pytest
from typer.testing import CliRunner

import offenv
from offenv.bench.machines import Feedback, Slider
from offenv.bench.task import Task
from offenv.cli.main import app
from offenv.cli.train import _optimistic
from offenv.core.metrics import Condition, MetricEstimate

pytest.importorskip("stable_baselines3")

STUDY = """
sim = "mine.py:sim"
logs = "logs.jsonl"
horizon = 10
quick = true
max_rollouts = 32
report = "estimates.html"

[train]
steps = 500
copies = 8
trained = "policy.zip"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("from offenv.bench.machines import Slider\nsim = Slider()")
    (tmp_path / "study.toml").write_text(STUDY)
    logs = Task(Slider(), Slider(), None, {"a": Feedback((1.5, 1.0), 0.5)}, 10).logs(8, 0)
    columns = ("observations", "actions", "rewards", "terminations")
    lines = [json.dumps({name: getattr(each, name).tolist() for name in columns}) for each in logs]
    (tmp_path / "logs.jsonl").write_text("\n".join(lines))
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(app, [*arguments, "--study", "study.toml"])


def test_it_saves_a_policy_that_evaluate_loads_and_warns_of_its_own_estimate(folder):
    assert run("ground", "--out", "better.npz").exit_code == 0
    done = run("train", "--grounded", "better.npz", "--report", "page.html", "--json")
    found = json.loads(done.stdout)
    assert done.exit_code == 3 * (found["verdict"] == "unsupported") and found["verdict"] != "supported"
    assert found["training"] == {"path": "policy.zip", "steps": 512, "copies": 8, "penalty": 0.0}
    (warning,) = (each for each in found["diagnostics"] if each["code"] == "trained-on-model")
    assert warning["severity"] == "warning" and warning["message"] in found["reasons"]
    assert "This estimate is optimistic" in (folder / "page.html").read_text()
    assert not (folder / "estimates.html").exists()
    again = run("evaluate", "--policy", "policy.zip", "--allow-pickle", "--grounded", "better.npz", "--json")
    assert json.loads(again.stdout)["value"] == offenv.Estimate.from_dict(found).value

    first = (folder / "policy.zip").read_bytes()
    retrained = run("train", "--steps", "100")
    assert "The policy is in policy.zip" in retrained.stdout and "optimistic" in retrained.stdout
    assert (folder / "policy.zip").read_bytes() != first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--steps", "0"], "steps is 0"),
        (["--copies", "0"], "copies is 0"),
        (["--copies", "100000"], "at most 4,096"),
        (["--penalty", "-1"], "penalty is -1"),
        (["--method", "fqe"], "no grounded simulator"),
        (["--horizon", "inf"], "no end"),
        (["--out", "logs.jsonl"], "ends in .zip"),
        (["--out", "theirs.zip"], "might replace an input"),
        (["--out", "theirs.zip", "--grounded", "theirs.zip"], "would replace the input"),
        (["--out", "missing/policy.zip"], "Cannot write"),
        (["--report", "policy.zip"], "Choose two files"),
        (["--report", "mine.py"], "would replace the input"),
    ],
)
def test_bad_input_is_refused_before_any_fit(folder, monkeypatch, arguments, message):
    with ZipFile(folder / "theirs.zip", "w") as archive:
        archive.writestr("data", "{}")
    monkeypatch.setattr(offenv, "ground", None)
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    done = run("train", *arguments)
    assert done.exit_code == 2 and message in done.stderr
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


def test_a_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    done = run("train")
    assert done.exit_code == 2 and '".[sb3]"' in done.stderr


def test_nothing_in_the_estimate_stays_supported():
    sure = MetricEstimate(0.0, (0.0, 0.01), 0.0, "supported")
    estimate = offenv.Estimate(1.0, (0.0, 2.0), 1.0, "supported", (), "grounded", 0.9, 1.0, 9, 1.0, 1.0, 9, 0)
    metrics = {"falls": sure, "effort": replace(sure, verdict="unsupported")}
    estimate = replace(estimate, metrics=metrics, conditions=(Condition("x", (0, 1), 1.0, 9, metrics),))
    found = _optimistic(estimate, {"steps": 10, "penalty": 2.0})
    assert found.verdict == "weak" and "penalty of 2" in found.reasons[0]
    for each in (found.metrics, found.conditions[0].metrics):
        assert [metric.verdict for metric in each.values()] == ["weak", "unsupported"]
