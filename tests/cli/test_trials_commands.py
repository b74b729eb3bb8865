import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import offenv
from offenv.cli.main import app

RELEASED = (Path(__file__).parents[1] / "data" / "comparison-v1.json").read_text()
TABLE = "policy,return,terminated\nhigh,0.5,true\nhigh,0.25,false\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("comparison.json").write_text(RELEASED)
    Path("flights.csv").write_text(TABLE)


def run(line, status=0):
    result = CliRunner().invoke(app, line.split())
    assert result.exit_code == status, result.output
    return result


def test_flags_a_table_and_python_agree_and_the_loop_goes_on():
    by_flags = run(
        "update comparison.json --outcome high=0.5:terminated --outcome high=0.25:truncated --json"
    )
    run("update comparison.json --outcomes flights.csv -o trials.json")
    run("update comparison.json --outcomes flights.csv -o trials.json")  # it may replace its own kind
    expected = offenv.update("comparison.json", {"high": [0.5, 0.25]}, terminated={"high": [True, False]})
    for text in (by_flags.stdout, Path("trials.json").read_text()):
        assert offenv.Trials.from_dict(json.loads(text)).standings == expected.standings
    planned = json.loads(run("plan trials.json --budget 5 --json").stdout)["plan"]
    assert {row["policy"]: row["episodes"] for row in planned} == offenv.plan(expected, 5).episodes


def test_a_study_plans_from_its_table_as_that_grows():
    Path("lab").mkdir()
    Path("lab/study.toml").write_text(
        '[trials]\ncomparison = "../comparison.json"\noutcomes = "flown.csv"\nbudget = 4\n'
    )
    assert "from the comparison alone" in run("plan --study lab/study.toml").stderr
    Path("lab/flown.csv").write_text("policy,return\n")
    assert "no rows yet" in run("plan --study lab/study.toml").stderr
    Path("lab/flown.csv").write_text(TABLE)
    found = json.loads(run("plan --study lab/study.toml --budget 7 --json").stdout)
    assert found["trials"]["high"]["returns"] == [0.5, 0.25]
    assert sum(row["episodes"] for row in found["plan"]) == 7
    assert "0.3750" in run("update --study lab/study.toml").stdout


@pytest.mark.parametrize(
    ("command", "title"),
    [("plan --budget 9", "to run next"), ("update --outcomes flights.csv", "after real")],
)
def test_a_page_keeps_names_as_text_and_is_the_same_from_saved_json(command, title):
    Path("comparison.json").write_text(RELEASED.replace('"middle"', '"<script>"'))
    run(f"{command} comparison.json -o saved.json --report live.html")
    run("report saved.json")
    page = Path("live.html").read_text(encoding="utf-8")
    assert title in page and "&lt;script&gt;" in page and "<script>" not in page
    assert page == Path("saved.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan comparison.json", "budget is missing"),
        ("plan --budget 3", "comparison is missing"),
        ("plan comparison.json --budget 3 --exclude hihg", "Did you mean 'high'"),
        ("plan comparison.json --budget 3 --outcomes lost.csv", "Cannot read lost.csv"),
        ("plan comparison.json --budget 3 --return-range 20", "LOW,HIGH"),
        ("plan comparison.json --budget 3 -o flights.csv", "might replace an input"),
        ("update comparison.json", "outcomes are missing"),
        ("update comparison.json --outcome 3", "NAME=RETURN"),
        ("update comparison.json --outcome high=nan", "return is missing"),
        ("update comparison.json --outcome high=1 --outcomes flights.csv", "Add these to that table"),
        ("update comparison.json --outcome high=1 -o comparison.json", "would replace the input"),
        ("update comparison.json --outcomes flights.csv --report flights.csv", "would replace the input"),
    ],
)
def test_bad_input_gets_a_message_and_changes_no_file(line, message):
    result = run(line, status=2)
    assert message in result.stderr and not result.stdout
    assert (Path("comparison.json").read_text(), Path("flights.csv").read_text()) == (RELEASED, TABLE)


def test_an_update_loads_no_slow_library():
    script = (
        "import sys; from offenv.cli.main import app\n"
        "app('update comparison.json --outcomes flights.csv'.split(), standalone_mode=False)\n"
        "print({'jax', 'scipy', 'gymnasium', 'pyarrow', 'pandas'} & set(sys.modules))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "Trials alone" in printed and printed.endswith("set()\n")
