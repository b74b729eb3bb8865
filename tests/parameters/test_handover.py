"""The exported model, the ranges for training, and the flags of the commands."""

import json

import numpy as np
import pytest
from parameters import machines
from parameters.machines import NOMINAL_ARM, REAL_ARM, Pendulum, arm, arm_logs, logs_of, stepped, write_csv
from typer.testing import CliRunner

import offenv
from offenv.cli.main import app

CHOSEN = ["joint_damping", "motor_strength"]
CONTROLS = np.random.default_rng(1).uniform(-1, 1, (25, 2))
PENDULUM = ("--sim", f"{machines.__file__}:windy", "--logs", "swings.csv")
ARM = ("--sim", "arm.xml", "--sim-option", f"reward={machines.__file__}:reach", "--sim-option", "substeps=4")
ARM += ("--logs", "reaches.csv")
EVALUATE = ("evaluate", "--policy", f"{machines.__file__}:hold", "--horizon", "30", "--quick")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("arm") / "arm.xml").write_text(NOMINAL_ARM)
    return path


@pytest.fixture(scope="module")
def better(model):
    return offenv.ground(arm(model), arm_logs(), parameters=CHOSEN)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(logs_of(Pendulum(gravity=13.0, wind=1.5)), tmp_path / "swings.csv")
    write_csv(arm_logs(delay=2), tmp_path / "reaches.csv")
    (tmp_path / "arm.xml").write_text(NOMINAL_ARM)
    return tmp_path


def run(*arguments, **options):
    return CliRunner(**options).invoke(app, list(arguments))


def test_the_exported_model_steps_like_the_real_arm_in_plain_mujoco(better, tmp_path):
    better.export(tmp_path / "fitted.xml")
    exported, real = stepped((tmp_path / "fitted.xml").read_text(), CONTROLS), stepped(REAL_ARM, CONTROLS)
    assert np.abs(exported - real).max() < np.abs(stepped(NOMINAL_ARM, CONTROLS) - real).max() / 100


def test_an_export_names_the_other_corrections(model, tmp_path):
    better = offenv.ground(arm(model), arm_logs(delay=4), parameters=CHOSEN)
    (sentence,) = better.export(tmp_path / "fitted.xml")
    assert "1-step delay" in sentence and sentence in " ".join((tmp_path / "fitted.xml").read_text().split())


def test_an_export_replaces_no_input(better, model, tmp_path):
    (logs := tmp_path / "logs.csv").write_text("episode")
    (link := tmp_path / "link.xml").symlink_to(model)
    for path in (model, link, logs):
        with pytest.raises(offenv.InputError, match="replace"):
            better.export(path)
    assert (model.read_text(), logs.read_text()) == (NOMINAL_ARM, "episode")


def test_a_simulator_with_no_model_file_cannot_be_exported(tmp_path):
    with pytest.raises(offenv.InputError, match="no MuJoCo model file"):
        offenv.ground(Pendulum(), logs_of(Pendulum()), parameters={}).export(tmp_path / "fitted.xml")


def test_draws_from_the_ranges_make_the_simulator_step_like_the_real_arm(better, model):
    ranges, sim, rng = better.randomization(), arm(model), np.random.default_rng(0)
    assert set(ranges) == {f"{group}/{joint}" for group in CHOSEN for joint in ("shoulder", "elbow")}
    state, obs = sim.reset(5, rng, {name: rng.uniform(*ends, 5) for name, ends in ranges.items()})
    for control in CONTROLS:
        state, obs, *_ = sim.step(state, np.tile(control, (5, 1)), rng)
    real, nominal = (stepped(xml, CONTROLS)[-1] for xml in (REAL_ARM, NOMINAL_ARM))
    assert np.abs(obs - real).max() < np.abs(nominal - real).max() / 20
    with pytest.raises(offenv.InputError, match="confidence is 90"):
        better.randomization(90)


def test_ground_writes_the_model_the_ranges_and_a_page(folder, better):
    better.export("fitted.xml")  # an earlier export may be replaced
    outputs = ("--export", "fitted.xml", "--randomization", "ranges.json", "--report", "page.html")
    command = ("ground", *ARM, "--parameters", "joint_damping,motor_strength", "--parameters", "latency")
    done = run(*command, *outputs)
    assert done.exit_code == 0, done.output
    assert all(part in done.stdout for part in ("Nominal", "does not hold the latency", "RMS error", "█"))
    late = [stepped(xml, CONTROLS, delay=2) for xml in ((folder / "fitted.xml").read_text(), REAL_ARM)]
    assert late[0] == pytest.approx(late[1], abs=0.03)
    ranges = json.loads((folder / "ranges.json").read_text())
    assert ranges["latency"] == pytest.approx([0.01, 0.01], abs=0.001)
    assert "motor_strength" in (folder / "page.html").read_text(encoding="utf-8")


def test_ground_replaces_its_own_files_and_prints_json(folder):
    (folder / "ranges.json").write_text('{"wind": [0.0, 1.0]}')
    chosen = ("--parameters", "wind=0,-3,3", "--parameters", "gravity")
    record = json.loads(run("ground", *PENDULUM, *chosen, "--randomization", "ranges.json", "--json").stdout)
    assert record["randomization"]["ranges"] == json.loads((folder / "ranges.json").read_text())
    assert record["parameters"]["gravity"]["value"] == pytest.approx(13, rel=0.01) and record["path"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*ARM, "--export", "arm.xml"), "replace the input"),
        ((*ARM, "--export", "part.xml"), "not a model that offenv exported"),
        ((*ARM, "--randomization", "reaches.csv"), "replace the input"),
        ((*ARM, "--randomization", "weights.json"), "not a file of ranges"),
        ((*ARM, "--report", "part.xml"), "not an HTML page"),
        ((*ARM, "--out", "a", "--export", "./a"), "--out and --export are both"),
        ((*ARM, "--export", "nowhere/a.xml"), "Cannot write"),
        ((*PENDULUM, "--export", "a.xml"), "no MuJoCo model file"),
        ((*PENDULUM, "--randomization", "a.json", "--parameters", "none"), "needs free parameters"),
        ((*PENDULUM, "--out", "a", "--parameters", "wind=0,3"), "NAME=NOMINAL,LOW,HIGH"),
        ((*PENDULUM, "--out", "a", "--parameters", "gravity,wind=0,-3,3"), "NAME=NOMINAL,LOW,HIGH"),
        ((*PENDULUM, "--out", "a", "--parameters", "none,gravity"), "one or the other"),
        ((*PENDULUM, "--out", "a", "--parameters", "gravity,gravity"), "twice"),
    ],
)
def test_bad_flags_are_refused_before_the_work(folder, monkeypatch, arguments, message):
    (folder / "part.xml").write_text("<mujoco/>")
    (folder / "weights.json").write_text('{"layer": [[0.5, 1.0], [2.0, 3.0]]}')
    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr("offenv.api.ground", lambda *_, **__: pytest.fail("the work began"))
    done = run("ground", *arguments)
    assert done.exit_code == 2 and message in done.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("study", "flags", "names"),
    [
        ("", ("--parameters", "wind=0,-3,3", "--parameters", "gravity"), {"gravity", "wind"}),
        ("[parameters]\nwind = [0, -3, 3]\ngravity = true", (), {"gravity", "wind"}),
        ('parameters = ["gravity"]', (), {"gravity"}),
        ("parameters = []", (), set()),
        ('parameters = ["gravity"]', ("--parameters", "none"), set()),
    ],
)
def test_flags_and_studies_choose_parameters(folder, study, flags, names):
    (folder / "study.toml").write_text(study)
    found = json.loads(run(*EVALUATE, *PENDULUM, "--study", "study.toml", *flags, "--json").stdout)[
        "parameters"
    ]
    assert set(found) == names
    if "wind" in names:
        assert [found[name]["value"] for name in ("gravity", "wind")] == pytest.approx([13, 1.5], rel=0.01)


def test_one_study_grounds_and_then_evaluates(folder):
    study = (
        'grounded = "better.npz"\nreport = "estimate.html"\nparameters = {wind = [0, -3, 3], gravity = true}'
    )
    (folder / "study.toml").write_text(study)
    assert run("ground", *PENDULUM, "--study", "study.toml").exit_code == 0
    assert not (folder / "estimate.html").exists()
    shown = run(*EVALUATE, *PENDULUM, "--study", "study.toml", charset="ascii").stdout
    assert "\nwind " in shown and "RMS error" in shown and "\\u" not in shown
