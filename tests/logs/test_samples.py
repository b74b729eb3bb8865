"""Files that other programs wrote, against each format's own reader. They are not in the project."""

import csv
import json
import os
import tarfile
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box
from pyarrow import parquet
from rosbags.highlevel import AnyReader
from typer.testing import CliRunner

from offenv import InputError, InputWarning, read_logs
from offenv.cli.main import app
from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy

FOLDER = Path(os.environ.get("FORMAT_SAMPLES", Path(__file__).parents[3] / "shared" / "data" / "formats"))
pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="no samples: set FORMAT_SAMPLES")
JOINT_STATES = ["plotjuggler/fake_joint_state.bag", "joint_state_mcap", "plotjuggler/fake_joints.csv"]


def table(name):
    with (FOLDER / "plotjuggler" / name).open() as file:
        return list(csv.DictReader(file))


def test_d4rl():
    with pytest.raises(InputError, match=r"rows 200, 400, 600, 800.*episode_length=200"):
        read_logs(FOLDER / "d4rl_pendulum.hdf5")
    logs = read_logs(FOLDER / "d4rl_pendulum.hdf5", episode_length=200)
    with h5py.File(FOLDER / "d4rl_pendulum.hdf5") as file:
        assert np.array_equal(
            [each.observations[:-1] for each in logs], file["observations"][:].reshape(5, 200, 3)
        )
        assert np.array_equal([each.rewards for each in logs], file["rewards"][:].reshape(5, 200))


def test_lerobot():
    with pytest.warns(InputWarning, match="says 100 episodes.*hold 3"):
        logs = read_logs(FOLDER / "lerobot_v2")
    assert logs.observation_names[3] == "kLeftElbow"
    for episode, file in zip(logs, sorted(FOLDER.glob("lerobot_v2/data/*/*.parquet")), strict=True):
        stored = parquet.read_table(file).to_pydict()
        assert np.array_equal(episode.observations[:-1], stored["observation.state"])
        assert np.array_equal(episode.actions, stored["action"]) and episode.rewards is None


@pytest.mark.parametrize("name", JOINT_STATES)
def test_joint_states(name):
    if name.endswith(".csv"):
        rows = [(int(row["%time"]), float(row["field.position0"])) for row in table("fake_joints.csv")]
    else:
        with AnyReader([FOLDER / name]) as bag:
            rows = [
                (time, bag.deserialize(raw, each.msgtype).position[0]) for each, time, raw in bag.messages()
            ]
    times, positions = np.array([(time - rows[0][0], position) for time, position in rows]).T
    clock = "%time" if name.endswith(".csv") else "recorded"
    (episode,) = read_logs(
        FOLDER / name, observation="*/position", action="*/effort", period=0.02, time=clock
    )
    latest = np.searchsorted(times, 2e7 * np.arange(len(episode)), "right") - 1
    assert len(episode) == 137 and episode.observations.shape[1] == 6
    assert np.array_equal(episode.observations[:-1, 0], positions[latest])


def test_plotjuggler():
    (motor,) = read_logs(
        FOLDER / "plotjuggler/motor_data.csv", observation="velocity", action="I_req", time="t"
    )
    assert motor.actions[:, 0].tolist() == [float(row["I_req"]) for row in table("motor_data.csv")]
    leader, follower = "/turtle1/cmd_vel/linear/x", "/turtle2/cmd_vel/linear/x"
    logs = read_logs(FOLDER / "plotjuggler/turtle.csv", observation=leader, action=follower, period=0.1)
    sent = {float(row["__time"]): float(row[follower]) for row in table("turtle.csv") if row[follower]}
    assert sum(map(len, logs)) > 50
    assert all(sent[t] == u for each in logs for t, u in zip(each.times, each.actions[:, 0], strict=False))


def test_so101(tmp_path):
    if not (archive := FOLDER.parent / "so101.tar.xz").exists():
        pytest.skip("no so101.tar.xz beside the samples")
    motions, root = [], tmp_path / "output/real/so101/custom"
    with tarfile.open(archive, "r|xz") as packed:
        for member in packed:  # the first three, since unpacking is slow
            if member.isfile() and "custom" in member.name:
                if (motion := Path(member.name).parent.name) not in motions and len(motions) == 3:
                    break
                motions = sorted({*motions, motion})
                packed.extract(member, tmp_path, filter="data")
    logs = read_logs(
        root,
        observation=["state_motor/positions", "state_motor/velocities"],
        action="control/positions",
        time_unit="us",
        policy_from="folder",
        include=motions[1:],
        exclude="joint_list.txt",
    )
    assert [episode.policy for episode in logs] == motions[1:]
    with (
        (root / motions[1] / "state_motor.csv").open() as state,
        (root / motions[1] / "control.csv").open() as sent,
    ):
        states, commands = list(csv.DictReader(state)), list(csv.DictReader(sent))
    expected = [json.loads(row["positions"]) + json.loads(row["velocities"]) for row in states]
    assert logs[0].observations[:-1].tolist() == expected
    assert logs[0].actions.tolist() == [json.loads(row["positions"]) for row in commands]
    assert logs[0].times[:-1] == pytest.approx([float(row["timestamp"]) / 1e6 for row in commands])


def test_onnx_with_a_batch_of_one():
    path, obs = FOLDER / "onnx/go1_policy.onnx", np.random.default_rng(0).normal(size=(5, 48))
    policy = open_policy(path, EnvSpec(Box(-9, 9, (48,)), Box(-9, 9, (12,)), ()))
    session = onnxruntime.InferenceSession(path)
    expected = [session.run(None, {"obs": np.float32([row])})[0][0] for row in obs]
    assert np.allclose(policy.act(policy.reset(5), obs, np.random.default_rng(0))[1], expected, atol=1e-6)


@pytest.mark.parametrize(
    "name", [*JOINT_STATES, "lerobot_v2", "plotjuggler/motor_data.csv", "plotjuggler/turtle.csv"]
)
def test_inspect(name):
    done = CliRunner().invoke(app, ["inspect", str(FOLDER / name), "--json"])
    assert done.exit_code == 0 and any(
        each["least"] is not None for each in json.loads(done.stdout)["available"]
    )
