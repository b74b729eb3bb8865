"""No output replaces an input, and nothing loses a finished result."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from logs.writers import wide
from typer.testing import CliRunner

from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider
from offenv.cli.main import app

LOGS = replace(slider_task(Slider(), Slider(mass=1.6)), horizon=10).logs(6, 0)
ROBOT = """
import sys
from offenv.bench.machines import Feedback, Slider
pid = Feedback((4, 2))
def quits(*arguments): sys.exit(0)
def quitting_policy(obs): sys.exit(0)
def quitting_reward(obs, action, next_obs): sys.exit()
class Quitting(Slider):
    def step(self, state, action, rng): sys.exit(0)
"""
STUDY = 'sim = "robot.py:Slider"\nlogs = "runs"\nhorizon = 10\n[policies]\npid = "robot.py:pid"\n'
EVALUATE = ("evaluate", "--study", "study.toml", "--method", "simulator")
GROUND = ("ground", "--study", "study.toml")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("runs", "simulated"):
        Path(name).mkdir()
        wide(LOGS).to_csv(f"{name}/day1.csv", index=False)
    Path("robot.py").write_text(ROBOT)
    Path("study.toml").write_text(STUDY)
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(app, arguments)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", [(*EVALUATE, "--report"), (*GROUND, "--out")])
@pytest.mark.parametrize(
    "output",
    [
        "robot.py",
        "study.toml",
        "runs/day1.csv",
        "runs/../runs/day1.csv",
        "runs/day2.npz",  # it would be taken for a log next time
        "runs/linked.csv",
        "outside.csv",
        "link.html",
        # Files that only the user's code, a model or the loader of a policy knows of.
        "imported.py",
        "included.xml",
        "actor.onnx.data",
        "obs_norm.npz",
    ],
)
def test_an_output_that_would_replace_an_input_is_refused_before_any_work(command, output):
    Path("robot.py").write_text("open('started', 'w').close()")
    for name in ("outside.csv", "imported.py", "included.xml", "actor.onnx.data"):
        Path(name).write_text("precious")
    np.savez("obs_norm.npz", mean=[0], std=[1])
    Path("link.html").symlink_to("robot.py")
    Path("runs/linked.csv").symlink_to("../outside.csv")
    before = contents()
    done = run(*command, output)
    assert done.exit_code == 2 and output in done.stderr and "Choose" in done.stderr
    assert contents() == before


def test_every_command_guards_what_it_reads():
    Path("result.html").write_text(run(*EVALUATE, "--json").stdout)
    for _ in range(2):  # a grounding may replace an earlier one
        assert run(*GROUND, "--out", "better.npz").exit_code == 0
    before = contents()
    for arguments in [
        ("report", "result.html"),
        (*EVALUATE, "--grounded", "better.npz", "--report", "better.npz"),
        (*EVALUATE, "--rollouts", "simulated", "--report", "simulated/day2.csv"),
        ("compare", "--study", "study.toml", "--report", "robot.py"),
        ("backtest", "--study", "study.toml", "--report", "robot.py"),
    ]:
        done = run(*arguments)
        assert done.exit_code == 2 and "Choose" in done.stderr, arguments
    assert contents() == before


def test_a_report_goes_through_a_link_and_replaces_an_earlier_one():
    Path("latest.html").symlink_to("runs/first.html")
    assert run(*EVALUATE, "--report", "latest.html").exit_code == 0
    Path("runs/first.html").chmod(0o600)
    first = Path("runs/first.html").read_text(encoding="utf-8")
    assert run(*EVALUATE, "--report", "latest.html", "--name", "second").exit_code == 0
    assert Path("latest.html").is_symlink() and Path("runs/first.html").stat().st_mode & 0o777 == 0o600
    assert first.startswith("<!doctype html>") and first != Path("runs/first.html").read_text(
        encoding="utf-8"
    )
    assert [run(*EVALUATE, "--report", "x" * 250).exit_code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("output", ["pipe", "loop.html", "runs", "robot.py/page.html", "x" * 300])
def test_a_place_that_cannot_hold_a_file_is_refused(output):
    os.mkfifo("pipe")
    Path("loop.html").symlink_to("loop.html")
    done = run(*EVALUATE, "--report", output)
    assert (done.exit_code, done.stdout) == (2, "") and "Cannot write" in done.stderr


def test_a_result_survives_a_buffered_pipe_and_a_narrow_encoding():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-m", "offenv", "compare", *EVALUATE[1:], "--policy", "β=robot.py:pid"]
    done = subprocess.run([*command, "--report", "β.html"], env=environment, capture_output=True, check=False)
    assert done.returncode == 0 and rb"\u03b2" in done.stdout and b"The report is in" not in done.stdout
    assert "β" in Path("β.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "arguments",
    [
        ("--policy", "robot.py:quitting_policy"),
        ("--policy", "script.py:pid"),
        ("--sim", "robot.py:Quitting"),
        ("--sim", "robot.py:quits"),
        ("--reward", "robot.py:quitting_reward"),
    ],
)
def test_code_that_exits_is_an_error(arguments):
    Path("script.py").write_text("raise SystemExit(0)")
    done = run(*EVALUATE, *arguments, "--json")
    assert (done.exit_code, done.stdout) == (2, "") and "called sys.exit(" in done.stderr
