"""Those marked `gazebo` run it for real: GAZEBO_PYTHON=... pytest -m gazebo"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import offenv
from offenv.bench.paper.kinova import arm
from offenv.bench.paper.kinova.experiment import EXPERIMENT, GOALS
from offenv.bench.paper.kinova.simulators import Kinova, in_gazebo

# A 2 kg block that slides up and down.
LIFT = """<sdf version="1.9"><model name="lift">
  <link name="block"><inertial><mass>2</mass></inertial></link>
  <joint name="rail" type="prismatic">
    <parent>world</parent><child>block</child><axis><xyz>0 0 1</xyz></axis>
  </joint>
</model></sdf>"""


def lift(folder, text=LIFT, joints=("rail",), **changes):
    (folder / "a <lift> & more.sdf").write_text(text)
    options = {
        "dt": 0.1,
        "substeps": 20,
        "action_limit": 50,
        "start": lambda n, rng: rng.uniform(-1, 1, (n, 2)),
        "score": lambda obs, action, after: (-np.abs(after[:, 0]), np.zeros(len(obs), bool)),
        "python": os.environ.get("GAZEBO_PYTHON"),
    }
    return offenv.GazeboSimulator(folder / "a <lift> & more.sdf", joints, **options | changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"joints": "rail"}, "list of different joint names"),
        ({"dt": 0}, "dt is 0"),
        ({"action_limit": [1, 2]}, "one for each of 1 joints"),
        ({"python": "/nowhere/python"}, "no program '/nowhere/python'"),
        ({"python": "false"}, "Gazebo stopped.*import gz.sim"),
    ],
)
def test_a_bad_set_up_is_named(changes, message, tmp_path):
    with pytest.raises(offenv.InputError, match=message):
        lift(tmp_path, **changes)


@pytest.mark.gazebo
def test_a_block_obeys_newton_from_wherever_it_is_put(tmp_path):
    simulator, rng = lift(tmp_path), np.random.default_rng(0)
    state = simulator.sync(simulator.reset(1, rng)[0], np.array([[0.5, 1.0]]))
    for _ in range(2):
        state, obs, _, _ = simulator.step(state, np.array([[2 * (9.81 + 3)]]), rng)
    # 3 m/s^2 for 0.2 s, in 40 semi-implicit steps.
    assert obs[0] == pytest.approx([0.5 + 0.2 + 3 * 0.2**2 / 2 * 41 / 40, 1.6], abs=1e-6)


@pytest.mark.gazebo
def test_it_has_a_network_of_its_own_and_ends_when_closed(tmp_path):
    simulator = lift(tmp_path)
    process = simulator._gazebo._process
    assert Path(f"/proc/{process.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink()
    simulator.close()
    assert not Path(f"/proc/{process.pid}").exists()
    with pytest.raises(offenv.InputError, match="closed"):
        simulator.step(simulator.reset(1, np.random.default_rng())[0], np.zeros((1, 1)), None)


@pytest.mark.gazebo
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"joints": ["rale"]}, "no joint 'rale'; it has rail"),
        ({"text": "<sdf"}, "did not load|stopped"),
        ({"text": LIFT.replace("prismatic", "fixed")}, "exactly one axis"),
    ],
)
def test_a_bad_model_is_named(changes, message, tmp_path):
    with pytest.raises(offenv.InputError, match=message):
        lift(tmp_path, **changes)


@pytest.mark.gazebo
def test_the_arm_moves_as_it_does_in_mujoco():
    paths = []
    for simulator in (in_gazebo(GOALS["goal0"]), Kinova(GOALS["goal0"])):
        rng = np.random.default_rng(0)
        state, path = simulator.reset(1, rng)[0], []
        for action in np.repeat(rng.uniform(-1, 1, (6, 1, 7)) * arm.SPEED_LIMIT / 2, 5, axis=0):
            state, obs, _, _ = simulator.step(state, action, rng)
            path.append(obs[0])
        paths.append(np.array(path))
    assert np.ptp(paths[0], axis=0).min() > 0.05
    assert paths[0] == pytest.approx(paths[1], abs=1e-4)


@pytest.mark.gazebo
def test_logs_correct_it():
    task = replace(EXPERIMENT.tasks(1.0, 0.4)["goal0"], horizon=25)
    found = offenv.evaluate(task.policy, in_gazebo(GOALS["goal0"]), task.logs(10, 0), gamma=0.99, horizon=25)
    truth = task.truth(1000)[0]
    assert abs(found.value - truth) < abs(found.sim_value - truth) / 2
