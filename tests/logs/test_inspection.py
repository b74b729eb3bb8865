import json
import shlex

import pytest
from typer.testing import CliRunner

from offenv.cli.main import app
from offenv.logs.inspection import inspect_logs


def table(write, header):
    return write(header, *(",".join(["0.5"] * (header.count(",") + 1)) for _ in range(3)))


@pytest.mark.parametrize(
    ("header", "action"),
    [
        ("q0,q1,cmd_vx,cmd_vy,cmd_yaw,target_0,target_1,tau_0", ["target_0", "target_1"]),
        ("x,target_x,motor_cmd", ["motor_cmd"]),
        ("x,cmd_x,torque", ["cmd_x"]),
        ("x,target_0,target_1,action_a", ["action_a"]),
    ],
)
def test_the_likeliest_action_is_guessed_and_the_rest_observed(write, header, action):
    suggested = inspect_logs(table(write, header), {})["suggested"]
    assert suggested == {"observation": [n for n in header.split(",") if n not in action], "action": action}


def test_a_part_of_the_guess_that_does_not_work_is_dropped(write):
    found = inspect_logs(write("x,u,fall,rew", "1,2,0.3,1", "2,2,0.7,1"), {})
    assert (found["refused"], found["steps"], found["problems"]) == (False, 2, [])
    assert found["suggested"] == {"observation": ["x"], "action": ["u"], "reward": ["rew"]}


def test_a_file_is_not_refused_over_a_guess(write):
    found = inspect_logs(write("x,gps,u", "1,5,0", "2,,0", "3,,0"), {})
    assert not found["refused"] and "guessed mapping does not work" in found["problems"][0]


def test_topics_and_their_time_unit_are_guessed(write, tmp_path):
    write("timestamp,q", *(f"{10_000 * t},{t}" for t in range(8)), name="state.csv")
    write("timestamp,q,mode", *(f"{20_000 * t},{t},on" for t in range(4)), name="control.csv")
    found = inspect_logs(tmp_path, {})
    assert found["suggested"] == {
        "observation": ["state/q"],
        "action": ["control/q"],
        "time_unit": "us",
        "period": 0.02,
    }
    assert (found["steps"], found["rate"]) == (4, pytest.approx(50))


def test_the_options_for_folders_are_flags_and_study_keys(write, tmp_path):
    for name in ("pid_1", "pid_2", "lqr"):
        write("time,obs,action", "0,0,0", "20,0,0", name=f"runs/{name}/log.csv")
    flags = shlex.split("--include 'pid*' --exclude pid_2 --time-unit ms --policy-from folder")
    keys = ['include = ["pid*"]', 'exclude = "pid_2"', 'time_unit = "ms"', 'policy_from = "folder"']
    study = write("[logs]", 'path = "runs"', *keys, name="study.toml")
    for arguments in ([str(tmp_path / "runs"), *flags], ["--study", str(study)]):
        found = json.loads(CliRunner().invoke(app, ["inspect", *arguments, "--json"]).stdout)
        assert (found["policies"], found["rate"]) == (["pid_1"], 50)
