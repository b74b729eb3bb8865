"""A mistake in the set-up is named, and the options that are printed bring back the clean logs."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from scipy.spatial.transform import Rotation
from test_go1 import MODELS, POLICY, ROOT
from trust.set_up_systems import Point, assert_same, check, pasted, planted, point_task, rover_task, turned
from typer.testing import CliRunner

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider
from offenv.bench.task import Task
from offenv.bench.walking.tasks import walking_tasks
from offenv.checks.mistakes import find_mistakes
from offenv.cli.main import app
from offenv.core.budget import FULL
from offenv.logs.prepare import prepare
from offenv.simulators.open import open_simulator

DEGREES = 180 / np.pi
SLIDER = slider_task(Slider(), Slider(mass=1.2, gusts=0.1))
HALF = replace(FULL, setup_check=FULL.setup_check / 2)  # saves time, and leaves the search less room
ROVER, BODY_ROVER = rover_task(body=False), rover_task(body=True)


def undo(simulator, clean, see, act, codes):
    wrong = planted(clean, see, act)
    found = check(simulator, wrong, HALF)
    assert [(each.code, each.severity) for each in found] == [(code, "fatal") for code in codes.split()]
    assert_same(mended := pasted(found, wrong), clean)
    return found, mended


@pytest.mark.parametrize(
    ("task", "see", "act", "codes"),
    [
        (ROVER, lambda obs: turned(obs, -1), None, "other-frame"),
        (BODY_ROVER, lambda obs: turned(obs, 1), None, "other-frame"),
        (ROVER, lambda obs: obs[:, [4, 2, 0, 5, 1, 3]], None, "swapped-columns"),
        (ROVER, lambda obs: obs * [1, -1, 1, 1, -1, 1], None, "flipped-sign"),
        (ROVER, lambda obs: obs * ([1000, 1000, DEGREES] * 2), None, "other-units other-units"),
        (ROVER, lambda obs: obs + np.eye(6)[2] * np.pi / 2, None, "other-zero"),
        (ROVER, None, lambda actions: 1500 + 500 * actions, "unscaled-actions"),
        (ROVER, None, lambda actions: actions[:, [2, 0, 1]] * [1, -1, 1], "swapped-columns flipped-sign"),
        (SLIDER, None, lambda actions: -actions, "flipped-sign"),
        (SLIDER, None, lambda actions: actions / 10, "unscaled-actions"),
        (SLIDER, lambda obs: obs / 100, None, "other-units"),
    ],
)
def test_the_printed_options_undo_the_mistake(task, see, act, codes):
    _, mended = undo(task.simulator, task.logs(8, 0), see, act, codes)
    assert check(task.simulator, mended) == []


def test_shifted_actions_are_shifted_back():
    clean = SLIDER.logs(8, 0)
    wrong = planted(clean, act=lambda actions: np.roll(actions, 1, axis=0))
    mended = pasted(check(Slider(), wrong), wrong)
    assert_same(mended, planted(clean, lambda obs: obs[:-1], lambda actions: actions[:-1]))
    assert check(Slider(), mended) == []


def test_actions_are_checked_where_observations_are_discrete():
    class Cells:
        observation_space, action_space = Discrete(20), Box(-1.0, 1.0, (1,))

        def reset(self, n, rng):
            return (cell := rng.integers(20, size=n)), cell

        def step(self, cell, action, rng):
            cell = np.clip(cell + np.sign(action[:, 0]).astype(int), 0, 19)
            return cell, cell, cell / 20, cell < 0

        def sync(self, cell, obs):
            return obs

    random = {"random": lambda obs, rng: rng.uniform(-1, 1, (len(obs), 1))}
    undo(Cells(), Task(None, Cells(), None, random, 30).logs(6, 0), None, np.negative, "flipped-sign")


def test_logs_that_are_mostly_at_rest():
    moving = planted(SLIDER.logs(2, 0), lambda obs: obs[:, ::-1])
    noise = np.random.default_rng(0).normal(0, 1e-4, (8, 101, 2))
    resting = [replace(moving[0], observations=each, actions=np.zeros((100, 1))) for each in noise]
    assert [each.code for each in check(Slider(), moving + resting)] == ["swapped-columns"]


def test_a_factor_that_is_no_unit_is_fitted():
    wrong = planted(clean := SLIDER.logs(8, 0), lambda obs: obs * [652, 1])  # an encoder's counts
    mended = pasted(check(Slider(), wrong), wrong)
    assert mended[0].observations == pytest.approx(clean[0].observations, rel=0.1)


@pytest.mark.parametrize("motor", [0.25, 0.5, 0.6, 0.7, 1.6, 3.0])
@pytest.mark.parametrize("point", [Point(), Point(noise=0.003, reports_velocity=True)])
def test_a_real_motor_is_no_wrong_period(point, motor):
    task = point_task(replace(point, motor=motor))
    assert check(task.simulator, task.logs(8, 0)) == []


def test_gentle_actions_that_a_stronger_motor_explains_get_only_a_note():
    class Fast(Point):
        action_space = Box(-3.0, 3.0, (2,), np.float64)

    gentle = {"gentle": lambda obs, rng: rng.uniform(-0.6, 0.6, obs.shape)}
    logs, sim = Task(None, Fast(motor=3), None, gentle, 40).logs(8, 0), open_simulator(Fast())
    found = find_mistakes(sim, prepare(logs, sim), 0, FULL)
    assert [(each.code, each.severity) for each in found] == [("unscaled-actions", "note")]


def test_the_printed_flags_undo_the_mistake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sliding.py").write_text("from offenv.bench.machines import *\npolicy = Feedback((3.0, 2.0))")
    logs = planted(SLIDER.logs(8, 0), lambda obs: obs * [1000, 1], lambda actions: -actions)
    np.savez(
        "logs",
        **{key: [getattr(each, key) for each in logs] for key in ("observations", "actions", "rewards")},
    )

    def fatal(*flags):
        words = (
            "evaluate --sim sliding.py:Slider --policy sliding.py:policy --logs logs.npz --horizon 1 --json"
        )
        done = CliRunner().invoke(app, [*words.split(), "--method=simulator", *flags])
        return [
            each["message"] for each in json.loads(done.stdout)["diagnostics"] if each["severity"] == "fatal"
        ]

    flags = fatal()[0].split("or the flags ")[1].split()
    assert flags == ["--observation-scale=0:0.001", "--action-scale=-1"]
    assert fatal(*flags) == []


def test_the_check_does_not_load_jax():
    code = "import sys, offenv.checks.mistakes; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


# The walking robots have payloads, latency, backlash and noise that their simulators lack.
@cache
def ant():
    task = walking_tasks("ant", 0)["fast"]
    return task.simulator, replace(task, horizon=60).logs(5, 0)


def test_a_quaternion_as_xyzw():
    found, _ = undo(*ant(), lambda obs: obs[:, np.r_[0, 2:5, 1, 5:27]], None, "swapped-columns")
    assert "quaternion as xyzw" in found[0].message and len(found[0].columns) == 4


@pytest.mark.parametrize(("first", "logged"), [(13, "body"), (16, "world")], ids=["linear", "angular"])
def test_a_walker_s_velocity_in_the_other_frame(first, logged):
    def see(obs):
        turn = Rotation.from_quat(obs[:, [2, 3, 4, 1]])
        velocity = turn.apply(obs[:, first : first + 3], inverse=logged == "body")
        return np.hstack([obs[:, :first], velocity, obs[:, first + 3 :]])

    found, _ = undo(*ant(), see, None, "other-frame")
    assert f"in the {logged}'s frame" in found[0].message


HOME = np.array([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2)
BY_TYPE = np.arange(12).reshape(4, 3).T.ravel()
ANGULAR = np.r_[1, 1, 1, [DEGREES] * 3, 1, 1, 1, [DEGREES] * 24]


@pytest.fixture
def go1(importer):
    """A simulator that takes joint targets, and logs of a stand-in."""
    if not (MODELS.exists() and POLICY.exists()):
        pytest.skip("no Go1: set GO1_MODELS and GO1_POLICY")
    policy, task, stand_in = map(importer(ROOT / "examples" / "go1"), ("policy", "task", "stand_in"))
    gentle = {"steady": policy.variants("A", policy.Network(POLICY))[0]["steady"]}
    logs = Task(None, stand_in.drawn_robot("A", MODELS, 0), None, gentle, 60).logs(4, 0)
    simulator = offenv.MujocoSimulator(
        MODELS / task.MODEL,
        observe=["base_linear_velocity", *task.SENSED],
        reward=lambda obs, action, next_obs: task.DT * next_obs[:, 0],
        substeps=5,
        options={"iterations": 4},
    )
    return simulator, planted(logs, act=lambda actions: HOME + 0.5 * actions)


@pytest.mark.parametrize(
    ("see", "act", "codes"),
    [
        (None, lambda targets: targets[:, BY_TYPE], "swapped-columns"),
        (lambda obs: obs[:, np.r_[:9, 9 + BY_TYPE, 21 + BY_TYPE]], None, "swapped-columns"),
        (lambda obs: obs * ANGULAR, lambda targets: targets * DEGREES, "other-units unscaled-actions"),
    ],
    ids=["actions by joint type", "observations by joint type", "both in degrees"],
)
def test_a_quadruped_s_joints(go1, see, act, codes):
    undo(*go1, see, act, codes)


def test_raw_network_outputs(go1):
    found, mended = undo(*go1, None, lambda targets: (targets - HOME) / 0.25, "unscaled-actions")
    assert "action_scale=0.25, action_offset=[0.1, 0.9, -1.8," in found[0].message
    assert check(go1[0], mended, HALF) == []
