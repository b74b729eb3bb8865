"""What is particular to one format or another."""

import json
from datetime import datetime, timedelta
from types import SimpleNamespace

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from gymnasium import spaces
from logs import writers
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from pyarrow import parquet
from scipy.io import savemat

from offenv import InputError, InputWarning, read_logs
from offenv.core.episodes import Episode
from offenv.logs.inspection import inspect_logs

pytestmark = pytest.mark.filterwarnings("error::offenv.InputWarning")
OBS, ACTIONS = np.arange(10.0).reshape(5, 2), np.arange(5.0)[:, None] / 4
EPISODE = Episode(OBS, ACTIONS[:4], np.array([0.0, 0, 0, 1]), np.arange(4) == 3)
FRAME = pd.DataFrame({"obs_0": OBS[:, 0], "obs_1": OBS[:, 1], "action": ACTIONS[:, 0]})


def assert_read(logs, episodes=1):
    assert [each.observations[:-1].tolist() for each in logs] == [OBS.tolist()] * episodes
    assert [each.actions.tolist() for each in logs] == [ACTIONS.tolist()] * episodes


def minari(folder, data_format, space, episodes):
    storage = MinariStorage.new(folder / "data", space, spaces.Discrete(3), data_format=data_format)
    for observations, steps in episodes:
        ends = np.arange(steps) == steps - 1
        parts = {"actions": np.arange(steps) % 3, "rewards": np.ones(steps), "terminations": ends}
        storage.update_episodes([EpisodeBuffer(observations=observations, truncations=ends, **parts)])
    return folder


def test_a_long_minari_episode_in_arrow(tmp_path):
    long, box = np.arange(40_001.0)[:, None], spaces.Box(-np.inf, np.inf, (1,), np.float64)
    first, last = read_logs(minari(tmp_path, "arrow", box, [(long, 40_000), (-long[:4], 3)]))
    assert np.array_equal(first.observations, long) and np.array_equal(last.observations, -long[:4])
    assert np.array_equal(first.actions[:, 0], np.arange(40_000) % 3) and first.terminations[-1]


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_tuples_are_read_and_images_are_not(data_format, tmp_path):
    parts = (
        spaces.Box(0, 9, (2,), np.float64),
        spaces.Discrete(5),
        spaces.Box(0, 255, (32, 32, 3), np.uint8),
    )
    observations = (OBS, np.arange(5), np.zeros((5, 32, 32, 3), np.uint8))
    folder = minari(tmp_path, data_format, spaces.Tuple(parts), [(observations, 4)])
    in_memory = [SimpleNamespace(observations=observations, actions=np.arange(4))]
    for source in (folder, in_memory):
        with pytest.warns(InputWarning, match="holds images, in '(observations/)?2'"):
            (episode,) = read_logs(source)
        assert np.array_equal(episode.observations, np.column_stack([OBS, np.arange(5)]))


def test_images_are_left_out_of_every_kind_of_log(tmp_path):
    pixels = np.zeros((5, 4, 4, 3), np.uint8)
    np.savez(tmp_path / "log.npz", **{"obs/x": OBS, "obs/eye": pixels, "action": ACTIONS})
    steps = [
        {"obs": {"x": x, "eye": pixels[0].tolist()}, "action": u}
        for x, u in zip(OBS.tolist(), ACTIONS.tolist(), strict=True)
    ]
    (tmp_path / "log.json").write_text(json.dumps(steps))
    parquet.write_table(pa.table(FRAME.assign(obs_eye=b"\xff\xd8")), tmp_path / "log.parquet")
    for source, options in [
        (tmp_path / "log.npz", {}),
        (tmp_path / "log.json", {}),
        (tmp_path / "log.parquet", {"observation": "obs_*"}),
        (FRAME.assign(obs_eye=list(pixels)), {"observation": "obs_*"}),
        ([{"observations": {"eye": pixels, "x": OBS[:, :, None]}, "actions": ACTIONS}], {}),
    ]:
        with pytest.warns(InputWarning, match="eye', and is read without them"):
            assert_read(read_logs(source, **options))


def test_robomimic_dones_that_mark_every_end(tmp_path):
    failed = Episode(OBS, ACTIONS[:4], np.zeros(4), EPISODE.terminations)
    path, _ = writers.robomimic([EPISODE, failed], tmp_path)
    with pytest.warns(InputWarning, match="'dones' is true at the end of every episode.*success='rewards'"):
        read_logs(path, observation="obs/?", success="dones")
    assert [each.rewards.sum() for each in read_logs(path, observation="obs/?", success="rewards")] == [1, 0]


def test_lerobot_joints_by_the_names_that_inspect_lists(tmp_path):
    folder, _ = writers.lerobot([EPISODE], tmp_path)
    info = json.loads((folder / "meta/info.json").read_text())
    info["features"]["action"] = {"names": ["position"]}
    (folder / "meta/info.json").write_text(json.dumps(info))
    listed = [each["name"] for each in inspect_logs(folder, {})["columns"] if each["role"] == "observation"]
    for observation in (listed[::-1], ["observation.state/vel*", "observation.state_0"]):
        logs = read_logs(folder, observation=observation, action="position")
        assert logs.observation_names == ("velocity", "position")
        assert np.array_equal(logs[0].observations, OBS[:, ::-1]) and np.array_equal(
            logs[0].actions, ACTIONS[:4]
        )
    with pytest.raises(InputError, match="name their values 'position', 'velocity'"):
        read_logs(folder, observation="elbow")


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table"])
def test_json_as_pandas_writes_it(orient, tmp_path):
    FRAME.to_json(tmp_path / "log.json", orient=orient)
    assert_read(read_logs(tmp_path / "log.json"))


def test_other_layouts_of_json(tmp_path):
    steps, episode = FRAME.to_dict("records"), {"observations": OBS.tolist(), "actions": ACTIONS.tolist()}
    for text, episodes in [
        (json.dumps(episode), 1),
        (json.dumps({"episodes": [episode, episode]}), 2),
        (json.dumps([steps, steps]), 2),
        (json.dumps([{"policy": "pid", "steps": steps}] * 2), 2),
        (FRAME.to_json(orient="records", lines=True), 1),
    ]:
        (tmp_path / "log.json").write_text(text)
        assert_read(read_logs(tmp_path / "log.json"), episodes)


def test_a_workbook_with_a_sheet_for_each_run(tmp_path):
    book, start = openpyxl.Workbook(), datetime(2024, 5, 1)
    book.active.append(["run", "return"])
    for name in ("first", "second"):
        sheet = book.create_sheet(name)
        for row in ([], ["Bench 3"], ["time", *FRAME], [None, "m", "m/s", "N"]):
            sheet.append(row)
        for t, row in enumerate(FRAME.to_numpy().tolist()):
            sheet.append([start + timedelta(seconds=t / 2), *row])
    book.save(path := tmp_path / "log.xlsx")
    with pytest.warns(InputWarning, match="Left out 1 file.*sheet 'Sheet'"):
        assert_read(logs := read_logs(path), 2)
    assert np.diff(logs[1].times) == pytest.approx(0.5)
    book["second"]["C6"] = "warm"
    book.save(path)
    with pytest.raises(InputError, match="sheet 'second', row 6, column 'obs_1': 'warm'"):
        read_logs(path)


def test_layouts_of_matlab_files(tmp_path):
    path, arrays = tmp_path / "log.mat", {"obs": OBS, "action": ACTIONS}
    for variables, options, episodes in [
        ({"log": arrays}, {}, 1),
        ({"runs": [arrays, arrays]}, {}, 2),
        ({"log": [{"obs": x, "action": u} for x, u in zip(OBS, ACTIONS, strict=True)]}, {}, 1),
        ({"x": OBS.T, "u": ACTIONS.T}, {"observation": "x", "action": "u"}, 1),
        ({"data": np.hstack([ACTIONS, OBS])}, {"observation": "data_[12]", "action": "data_0"}, 1),
    ]:
        savemat(path, variables)
        assert_read(read_logs(path, **options), episodes)


def test_a_stand_in_for_a_matlab_7_3_file(tmp_path):
    with h5py.File(path := tmp_path / "log.mat", "w", userblock_size=512) as file:
        for name, values in (("log/obs", OBS), ("log/action", ACTIONS)):
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_read(read_logs(path))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.parquet", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("log.h5", b"<!DOCTYPE html><html>", "web page"),
        ("log.npz", b"", "is empty"),
        ("log.csv", b"PK\x03\x04\0\0", "zip archive or a workbook"),
        ("log.bag", b"#ROSBAG V1.2\n", "cannot be read as a ROS bag: Bag version"),
        ("log.json", b'{"obs": [1,]}', "line 1 is not valid JSON"),
    ],
)
def test_a_refusal_names_the_true_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        read_logs(tmp_path / name)
    assert "corrupt" not in str(caught.value)
