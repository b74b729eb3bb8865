"""The example, on the real runs. They are other people's data, so they are not in the project."""

import os
from pathlib import Path

import numpy as np
import pytest

import offenv

ROOT = Path(__file__).parents[1]
FOLDER = Path(os.environ.get("DOUBLE_PENDULUM_FOLDER", ROOT.parent / "shared" / "data" / "double_pendulum"))
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="no runs: set DOUBLE_PENDULUM_FOLDER")


@pytest.fixture
def example(importer):
    return importer(ROOT / "examples" / "double_pendulum")("swing_up")


@pytest.mark.parametrize(("name", "seconds"), [("acrobot", 8.5), ("pendubot", 8.6)])
def test_the_runs_and_their_controller_are_read_as_published(example, name, seconds):
    runs = example.load(FOLDER / name)
    assert example.seconds_up(runs) == pytest.approx(seconds, abs=0.05)
    _, torques = example.Controller(FOLDER / name).act(10, runs[0]["observations"][12:-1], None)
    assert np.median(np.abs(torques - runs[0]["actions"][12:]).max(axis=1)) < 0.05


def test_the_other_controllers_runs_cannot_tell_and_five_of_its_own_can(example):
    own, others = example.load(FOLDER / "pendubot"), example.load(FOLDER / "acrobot")
    simulator, policy = example.DoublePendulum(), example.Controller(FOLDER / "pendubot")
    simulator.step_cost = 300  # for fewer rollouts
    alone, helped = (
        offenv.evaluate(policy, simulator, logs, horizon=example.HORIZON, method="residual", name="pendubot")
        for logs in (others, others + own[:5])
    )
    assert alone.verdict == "unsupported" and alone.interval[1] > example.seconds_up(own)
    assert helped.value == pytest.approx(example.seconds_up(own[5:]), abs=0.2)
