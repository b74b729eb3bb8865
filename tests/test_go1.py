"""The Go1 example. Its model and policy are other people's files, so they are not in the project."""

import os
from pathlib import Path

import numpy as np
import pytest

from offenv.bench.walking.faults import Faults

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared" / "data"
MODELS = Path(os.environ.get("GO1_MODELS", DATA / "models"))
POLICY = Path(os.environ.get("GO1_POLICY", DATA / "formats" / "onnx" / "go1_policy.onnx"))
pytestmark = pytest.mark.skipif(
    not (MODELS.exists() and POLICY.exists()), reason="no Go1: set GO1_MODELS and GO1_POLICY"
)


@pytest.fixture
def example(importer):
    return [*map(importer(ROOT / "examples" / "go1"), ("policy", "task", "stand_in"))]


@pytest.mark.parametrize("job", ["A", "B"])
def test_a_stand_in_with_no_faults_is_the_simulator(example, job):
    policy, task, stand_in = example
    robot = (stand_in.Go1 if job == "A" else stand_in.BlindGo1)(MODELS, Faults())
    sim, rng = (task.walking if job == "A" else task.following)(MODELS), np.random.default_rng(0)
    walk = policy.variants(job, policy.Network(POLICY))[1]["fast"]
    (real, obs), (state, first) = (
        robot.reset(2, np.random.default_rng(1)),
        sim.reset(2, np.random.default_rng(1)),
    )
    if job == "B":  # the two draw their commands at different times
        obs[:, 30:] = first[:, 30:]
    memory = walk.reset(2)
    for _ in range(25):
        memory, action = walk.act(memory, obs, rng)
        real, obs, reward, _ = robot.step(real, action, rng)
        state, expected, paid, _ = sim.step(state, action, rng)
        assert obs == pytest.approx(expected, abs=1e-6) and reward == pytest.approx(paid, abs=1e-6)


def test_leg_odometry_follows_the_true_velocity(example):
    policy, _, stand_in = example
    robot, rng = stand_in.Go1(MODELS, Faults()), np.random.default_rng(0)
    walk = policy.Walk(policy.Network(POLICY), pace=0.8)
    (state, obs), memory, seen = robot.reset(1, rng), walk.reset(1), []
    for _ in range(100):
        memory, action = walk.act(memory, obs, rng)
        state, obs, _, _ = robot.step(state, action, rng)
        seen.append(obs[0])
    seen = np.array(seen)
    assert seen[:, 0].mean() > 0.6
    assert policy.odometry(seen[:, 3:])[:, :2].mean(axis=0) == pytest.approx(
        seen[:, :2].mean(axis=0), abs=0.1
    )
