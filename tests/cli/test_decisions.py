"""Metrics, the gate and tuning, from flags and from a study file."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import offenv
from offenv.bench.machines import Feedback, Slider
from offenv.bench.task import Task
from offenv.cli.main import app

CONTROLLERS = {"old": Feedback((0.0, 1.5), 0.8), "older": Feedback((2.0, 1.5), 0.8)}
LOGS = Task(None, Slider(mass=1.6), None, CONTROLLERS, horizon=20).logs(16, 0)
MINE = """
import numpy as np
from offenv.bench.machines import Feedback, Slider
sim, firm, soft = Slider(), Feedback((3.0, 2.0)), Feedback((0.6, 1.5))
def runaway(obs): return np.full((len(obs), 1), 3.0)
def effort(obs, action, next_obs): return action[:, 0] ** 2
def far(obs): return np.abs(obs[:, 0])
def make(kp): return Feedback((kp, 2.0))
"""
STUDY = """
sim = "mine.py:sim"
logs = "logs.jsonl"
grounded = "better.npz"
horizon = 20
quick = true
max_rollouts = 400
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    (folder / "deciding.py").write_text(MINE)
    keys = ("observations", "actions", "rewards", "terminations")
    lines = [json.dumps({"policy": e.policy} | {key: getattr(e, key).tolist() for key in keys}) for e in LOGS]
    (folder / "logs.jsonl").write_text("\n".join(lines))
    offenv.ground(Slider(), folder / "logs.jsonl").save(folder / "better.npz")
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder)

    def command(words, study=""):
        Path("study.toml").write_text((STUDY + study).replace("mine.py", "deciding.py"))
        words = words.replace("mine.py", "deciding.py").split()
        return CliRunner().invoke(app, [*words, "--study", "study.toml"], catch_exceptions=False)

    return command


FIRM = "evaluate --policy mine.py:firm"


def test_flags_and_study_keys_give_what_python_does(run):
    def effort(obs, action, next_obs):
        return action[:, 0] ** 2

    metrics = {"effort": effort, "peak": offenv.Metric(effort, "max")}
    options = {"horizon": 20, "quick": True, "max_rollouts": 400, "grounded": "better.npz"}
    by = {"far": lambda obs: abs(obs[:, 0])}
    expected = offenv.evaluate(
        Feedback((3.0, 2.0)), Slider(), "logs.jsonl", metrics=metrics, by=by, **options
    )
    flags = "--metric mine.py:effort --metric peak=Max:mine.py:effort --by mine.py:far"
    study = """by = {far = "mine.py:far"}
[metrics]
effort = "mine.py:effort"
peak = {source = "mine.py:effort", reduce = "MAX"}
"""
    for done in (run(f"{FIRM} {flags} --json"), run(f"{FIRM} --json", study)):
        found = offenv.Estimate.from_dict(json.loads(done.stdout))
        assert (found.metrics, found.conditions) == (expected.metrics, expected.conditions)


def test_a_limit_is_judged_on_the_bound_and_not_on_the_value(run):
    found = json.loads(run(f"{FIRM} --metric mine.py:effort --json").stdout)
    assert "gate" not in found
    for flag, name, side, each in (
        ("min", "return", 0, found),
        ("max", "effort", 1, found["metrics"]["effort"]),
    ):
        bound = each["interval"][side]
        for limit, status in (((bound + each["value"]) / 2, 4), (2 * bound - each["value"], 0)):
            assert run(f"{FIRM} --metric mine.py:effort --{flag} {name}={limit}").exit_code == status


def test_a_failed_gate_says_why_in_the_log_the_json_and_the_report(run):
    done = run(
        f"{FIRM} --json --report gate.html", '[gate]\nrequire = "Supported"\nmax = {termination = "1%"}'
    )
    checks = json.loads(done.stdout)["gate"]["checks"]
    assert done.exit_code == 4 and [each["passed"] for each in checks] == [False] * 3
    assert "quick look" in checks[0]["reason"] and "FAILED: The policy, termination <= 0.01" in done.stderr
    Path("gate.json").write_text(done.stdout)
    assert CliRunner().invoke(app, ["report", "gate.json", "-o", "again.html"]).exit_code == 0
    assert "The gate failed on 3 of 3" in Path("gate.html").read_text() == Path("again.html").read_text()


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (f"{FIRM} --require weak --max termination=0.1", 0),
        (f"{FIRM} --better-than old", 0),
        ("evaluate --policy mine.py:soft --better-than older", 4),
        ("compare --policy mine.py:firm --policy mine.py:soft --better-than soft", 0),
        ("compare --policy mine.py:firm --policy mine.py:soft --better-than firm", 4),
        ("evaluate --policy mine.py:runaway", 3),
        ("evaluate --policy mine.py:runaway --min return=-1e12", 4),
    ],
)
def test_exit_statuses(run, words, status):
    done = run(words)
    assert done.exit_code == status, done.output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--min retrun=3", "Did you mean 'return'"),
        ("--min 3", "a metric and a number"),
        ("--max return=1,5", "decimal point"),
        ("--min return=1 --min return=2", "twice"),
        ("--require good", "Give supported"),
        ("--better-than oldd", "Did you mean 'old'"),
        ("--better-than firm", "better than itself"),
        ("--metric mine.py:efort", "The metric 'efort'"),
        ("--by nothing", "no column"),
    ],
)
def test_a_bad_gate_or_metric_is_refused(run, words, message):
    done = run(f"{FIRM} {words}")
    assert done.exit_code == 2 and message in done.stderr


def test_tune_takes_flags_or_a_study(run):
    flags = run("tune --make-policy mine.py:make --setting kp=0.6,0.5,2.4 --generations 2 --json")
    study = '[tune]\nmake_policy = "mine.py:make"\ngenerations = 2\nsettings = {kp = [0.6, 0.5, 2.4]}'
    assert flags.exit_code == 0 and flags.stdout == run("tune --json --report tuned.html", study).stdout
    assert (
        json.loads(flags.stdout)["settings"]["kp"] > 1
        and "Use the settings" in Path("tuned.html").read_text()
    )
    assert "START,LOW,HIGH" in run("tune --make-policy mine.py:make --setting kp=1").stderr
