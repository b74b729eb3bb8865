import csv
import json
import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import offenv
from offenv.bench.machines import Feedback, Slider
from offenv.bench.task import Task

TASK = Task(Slider(), Slider(mass=1.6), Feedback((3.0, 2.0)), {"a": Feedback((2.0, 1.5), 0.8)}, horizon=20)
MINE = """
import os
import numpy as np
from offenv.bench.machines import Feedback, Slider
from gains import FIRM

print("chatter from Python")
os.write(1, b"chatter from C")
sim = Slider()
firm, soft = Feedback(FIRM), Feedback((1.5, 1.0))
def runaway(obs): return np.full((len(obs), 1), 3.0)
def broken(obs): return 1 / 0
"""
COMMON = ("--sim", "mine.py:sim", "--logs", "logs.csv", "--horizon", "20")
COLUMNS = ("--observation", "x,v", "--action", "push")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "mine.py").write_text(MINE)
    (folder / "gains.py").write_text("FIRM = (3.0, 2.0)")
    (folder / "typo.py").write_text("def (")
    with (folder / "logs.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["pilot", "episode", "x", "v", "push", "reward"])
        for number, episode in enumerate(TASK.logs(12, 0)):
            steps = [*zip(episode.actions[:, 0], episode.rewards, strict=True), ("", "")]
            rows.writerows(
                ["ab"[number % 2], number, *obs, *step]
                for obs, step in zip(episode.observations, steps, strict=True)
            )
    return folder


def run(folder, *arguments, **options):
    command = [sys.executable, "-m", "offenv", *arguments]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, cwd=folder, text=True, timeout=300, check=False, **streams)


def test_json_is_the_python_result_and_nothing_else(folder):
    done = run(folder, "evaluate", *COMMON, *COLUMNS, "--policy", "mine.py:firm", "--seed", "3", "--json")
    assert done.returncode == 0, done.stderr
    logs = [replace(episode, policy=None) for episode in TASK.logs(12, 0)]
    expected = offenv.evaluate(TASK.policy, Slider(), logs, horizon=20, seed=3).to_dict()
    found = json.loads(done.stdout)
    assert found.keys() == expected.keys() and found["format_version"] == 1
    assert found["value"] == pytest.approx(expected["value"], rel=1e-4)
    assert "chatter from Python" in done.stderr and "chatter from C" in done.stderr


def test_compare_prints_a_ranking_and_exits_3_if_one_is_unsupported(folder):
    policies = ("--policy", "mine.py:runaway", "--policy", "best=mine.py:firm", "--policy", "mine.py:soft")
    done = run(folder, "compare", *COMMON, *COLUMNS, *policies)
    assert done.returncode == 3, done.stderr
    rows = [line.split() for line in done.stdout.splitlines()[1:4]]
    assert [(row[0], row[-1]) for row in rows] == [
        ("best", "supported"),
        ("soft", "supported"),
        ("runaway", "unsupported"),
    ]


def test_backtest_prints_its_scores_and_writes_a_report(folder):
    policies = ("--policy", "a=mine.py:soft", "--policy", "b=mine.py:firm", "--policy-column", "pilot")
    done = run(
        folder, "backtest", *COMMON, *COLUMNS, *policies, "--method", "simulator", "--report", "b.html"
    )
    assert done.returncode == 0, done.stderr
    assert "Regret" in done.stdout.splitlines()[0]
    assert [line.split()[1] for line in done.stdout.splitlines()[-2:]] == ["6", "6"]
    assert "Backtest" in (folder / "b.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--policy", "mine.py:frim"), "Did you mean 'firm'"),
        (("--policy", "mine.py"), "file.py:name"),
        (("--policy", "absent.py:firm"), "There is no file"),
        (("--policy", "typo.py:firm"), "SyntaxError"),
        (("--policy", "mine.py:broken"), "ZeroDivisionError"),
        (("--policy", "mine.py:firm", "--sim", "Nothing-v0"), "Nothing"),
        (("--policy", "mine.py:firm", "--logs", "absent.csv"), "absent.csv"),
        (("--policy", "mine.py:firm", "--horizon", "inf"), "gamma is 1"),
        (("--policy", "mine.py:firm", "--gamma", "high"), "--gamma"),
        (("--policy", "mine.py:firm", "--report", "absent/out.html"), "Cannot write"),
        (("--policy", "mine.py:firm", "--report", "logs.csv"), "replace the input"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_no_traceback(folder, arguments, message):
    done = run(folder, "evaluate", *COMMON, *COLUMNS, *arguments, "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr


def test_progress_is_drawn_on_a_terminal_only(folder):
    arguments = ("evaluate", *COMMON, *COLUMNS, "--policy", "mine.py:firm", "--method", "simulator")
    assert "Running the simulator" not in run(folder, *arguments).stderr
    screen, terminal = pty.openpty()

    def watch():  # while it runs, or the terminal would fill up
        drawn = b""
        while b"the end" not in drawn:
            drawn += os.read(screen, 100_000)
        return drawn

    with ThreadPoolExecutor(1) as thread:
        drawn = thread.submit(watch)
        try:
            done = run(folder, *arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"})
        finally:
            os.write(terminal, b"the end")
    assert done.stdout.startswith("Predicted return")
    assert b"Running the simulator" in drawn.result()


def test_help_does_not_import_jax():
    code = "import sys, offenv.cli.main, offenv.api; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_benchmark_resumes_from_its_saved_cells(tmp_path):
    arguments = (
        "bench",
        "tabular-rewards",
        "--methods",
        "simulator,auto",
        "--seeds",
        "1",
        "--results",
        "cells",
        "--json",
    )
    first = json.loads(run(tmp_path, *arguments).stdout)
    assert first["log10_mse"]["auto"] < first["log10_mse"]["simulator"] - 1
    saved = tmp_path / "cells" / "tabular-rewards_auto_20_0.json"
    cell = json.loads(saved.read_text())
    cell["estimate"]["value"] = cell["truth"] + 5
    saved.write_text(json.dumps(cell))
    assert json.loads(run(tmp_path, *arguments).stdout)["log10_mse"]["auto"] == pytest.approx(-2)
