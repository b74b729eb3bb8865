import json
import shlex
import tomllib
from dataclasses import replace

import pytest
from logs.writers import wide
from typer.testing import CliRunner

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Feedback, Slider
from offenv.cli.loading import keyword_options, load_simulator
from offenv.cli.main import app
from offenv.cli.study_file import read_study
from offenv.simulators.open import open_simulator

TASK = replace(slider_task(Slider(), Slider(mass=1.6)), horizon=10)
NAMES = {"obs_0": "pos, m", "obs_1": "speed", "action_0": "motor_cmd", "episode": "Run", "reward": "rew"}
CODE = """
from offenv.bench.machines import Feedback, Slider
firm, soft = Feedback((4, 2)), Feedback((1, 1))
def effort(obs, action, next_obs): return -abs(action[:, 0])
def idle(obs): return 0 * obs[:, 0]
"""
STUDY = """
horizon = 10
method = "simulator"
seed = 4

[sim]
source = "study_code.py:Slider"
options = { mass = 1.2 }

[logs]
path = "runs.csv"
observation = ["pos, m", "speed"]
action = "motor_cmd"
episode = "run"
reward = "rew"

[policies]
firm = "study_code.py:firm"
"half soft" = { source = "study_code.py:soft", rescale_actions = true }
"""


def save(logs, path):
    wide(logs).filter(regex="^(?!next)").rename(columns=NAMES).assign(note="fine").to_csv(path, index=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    save(TASK.logs(8, 0), folder / "runs.csv")
    (folder / "study_code.py").write_text(CODE)
    (folder / "study.toml").write_text(STUDY, "utf-8-sig")
    return folder


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)])


def value(sim, policy=TASK.policy, **options):
    return offenv.evaluate(
        policy, sim, TASK.logs(8, 0), **{"horizon": 10, "method": "simulator", "seed": 4} | options
    ).value


def test_a_study_runs_from_any_folder(folder):
    found = json.loads(run("compare", "--study", folder / "study.toml", "--json").stdout)["estimates"]
    assert found["firm"]["value"] == value(Slider(mass=1.2))
    assert found["half soft"]["value"] == value(Slider(mass=1.2), offenv.rescaled(Feedback((1, 1))))


def test_flags_override_a_study_even_with_a_default_value(folder):
    common = ("evaluate", "--study", folder / "study.toml", "--json", "--policy", "firm")
    found = json.loads(run(*common, "--seed", "0", "--sim-option", "gusts=.5").stdout)
    assert (found["name"], found["value"]) == ("firm", value(Slider(mass=1.2, gusts=0.5), seed=0))
    found = json.loads(
        run(
            *common, "--sim", f"{folder}/study_code.py:Slider", "--reward", f"{folder}/study_code.py:effort"
        ).stdout
    )
    assert found["value"] == value(Slider())
    assert found["logs_value"] == pytest.approx(-sum(abs(each.actions).sum() for each in TASK.logs(8, 0)) / 8)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizen", "no key 'horizen'. Did you mean 'horizon'?"),
        ("action =", "actions =", "[logs]: there is no key 'actions'. Did you mean 'action'?"),
        ("[policies]", "gamma = 0.9\n[policies]", "'gamma'. It belongs above the first table"),
        ("seed = 4", "period = 0.1", "It belongs under [logs]"),
        ("rescale_actions", "rescale", "[policies.half soft]: there is no key 'rescale'"),
        ("seed = 4", 'seed = "four"', "seed is 'four', and should be a whole number"),
        ('"simulator"', "“simulator”", r"(at line 3, column 10), in 'method = \u201csimulator"),
        ('"runs.csv"', r'"C:\Users\runs.csv"', "single quotes"),
        ("seed = 4", "seed = ", "line 4"),
        ('path = "runs.csv"', "", "The logs are missing"),
        ("mass", "weight", "weight"),
    ],
)
def test_a_fault_in_a_study_is_named(folder, old, new, message):
    (folder / "faulty.toml").write_text(STUDY.replace(old, new))
    done = run("compare", "--study", folder / "faulty.toml")
    assert done.exit_code == 2 and message in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        STUDY.replace("= 10", '= "10"').replace("= 4", '= "4"').replace("true", '"true"'),
        STUDY.replace(" = ", "\xa0=\xa0"),
        STUDY.replace('"simulator"', '"Simulator. "'),
        STUDY.replace("\n", "\r\n"),
        f"```toml{STUDY}```\n",
    ],
)
def test_a_messy_study_with_one_meaning_is_read(folder, text):
    (folder / "messy.toml").write_bytes(text.encode())
    assert read_study(folder / "messy.toml") == read_study(folder / "study.toml")


def test_quoted_text_in_a_study_is_kept_as_it_is(tmp_path):
    policy = 'policies.a = { source = "a.onnx", normalization = "none" }'
    (tmp_path / "study.toml").write_text(f"logs.action = 'Motor\xa01'\nlogs.episode = '7'\n{policy}", "utf-8")
    study = read_study(tmp_path / "study.toml")
    assert (study["action"], study["episode"]) == ("Motor\xa01", "7")
    assert study["policies"]["a"]["normalization"] is False


def test_evaluate_wants_one_policy(folder):
    assert "2 policies" in run("evaluate", "--study", folder / "study.toml").stderr


def test_rollouts_in_place_of_the_studys_simulator(folder):
    rollouts = replace(TASK, real=Slider(), controllers={"it": Feedback((0, 0))}).logs(20, 0)
    save(rollouts, folder / "sim.csv")
    policy = ("--policy", f"{folder}/study_code.py:idle", "--rollouts", folder / "sim.csv")
    found = json.loads(run("evaluate", "--study", folder / "study.toml", *policy, "--json").stdout)
    assert found["sim_value"] == pytest.approx(sum(each.rewards.sum() for each in rollouts) / 20)


def test_options_for_a_gymnasium_id():
    options = keyword_options(["is_slippery=FALSE", "map_name = 8x8", "max_episode_steps=7"])
    sim = open_simulator(load_simulator("FrozenLake-v1", options))
    assert (sim.spec.observation_space.n, sim.step_limit, options["is_slippery"]) == (64, 7, False)


def test_an_xml_file_and_its_functions(folder, tmp_path):
    common = ("evaluate", "--policy", f"{folder}/study_code.py:idle", "--json")
    body = '<body><joint name="x" type="slide" axis="1 0 0"/><geom size="1"/></body>'
    (tmp_path / "cart.xml").write_text(
        f'<mujoco><worldbody>{body}</worldbody><actuator><motor joint="x"/></actuator></mujoco>'
    )
    common += ("--study", folder / "study.toml", "--sim", tmp_path / "cart.xml", "--sim-option")
    assert "Did you mean 'substeps'" in run(*common, "substep=5").stderr
    assert json.loads(run(*common, f"reward={folder}/study_code.py:effort").stdout)["value"] == 0


def test_inspect_suggests_a_mapping_that_works(folder):
    found = json.loads(run("inspect", folder / "runs.csv", "--json").stdout)
    assert (found["episodes"], found["steps"], found["problems"]) == (8, 80, [])
    assert [(each["name"], each["role"]) for each in found["columns"]] == [
        ("pos, m", "observation"),
        ("speed", "observation"),
        ("motor_cmd", "action"),
    ]
    assert found["returns"]["most"] == pytest.approx(max(each.rewards.sum() for each in TASK.logs(8, 0)))

    text = run("inspect", folder / "runs.csv").stdout
    flags = shlex.split(next(line for line in text.splitlines() if line.startswith("  --")))
    assert (
        json.loads(run("inspect", folder / "runs.csv", *flags, "--json").stdout)["columns"]
        == found["columns"]
    )
    study = tomllib.loads(text[text.index("[logs]") :])["logs"]
    assert len(offenv.read_logs(study.pop("path"), **study)) == 8
    assert "A mapping" not in run("inspect", "--study", folder / "study.toml").stdout


def test_inspect_names_the_problem_and_keeps_names_from_the_terminal(tmp_path):
    (tmp_path / "log.csv").write_text("obs,action,\x1b[2Jx\n1,2,3\nwarm,2,3\n")
    done = run("inspect", tmp_path / "log.csv")
    assert (
        done.exit_code == 2
        and "row 3" in " ".join(done.stdout.split())
        and "\x1b" not in done.stdout
        and "[2Jx" in done.stdout
    )
