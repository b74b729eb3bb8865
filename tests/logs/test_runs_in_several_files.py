import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logs.writers import write_ulog
from pyarrow import dataset
from pyulog import ULog
from pyulog.ulog2csv import convert_ulog2csv

from offenv import InputError, InputWarning, read_logs

pytestmark = pytest.mark.filterwarnings("error::offenv.InputWarning")
ARM = {"observation": "state/q", "action": "control/q", "time_unit": "us"}


def seen(logs):
    return [each.observations[:-1, 0].tolist() for each in logs]


@pytest.fixture
def motions(write, tmp_path):
    for first, folder in enumerate(["pid/wave", "pid/step", "lqr/hold"]):
        stamps = [(20_000 * t, 10 * first + t) for t in range(3)]
        write("type,timestamp,q", *(f'S,{at},"[{n}, 0]"' for at, n in stamps), name=f"{folder}/state.csv")
        write("type,timestamp,q", *(f'C,{at},"[{-n}, 1]"' for at, n in stamps), name=f"{folder}/control.csv")
        write("type,timestamp,event", "E,0,START", name=f"{folder}/event.csv")
    return tmp_path


@pytest.mark.parametrize("period", [None, 0.02])
def test_a_file_for_each_topic(motions, period):
    logs = read_logs(motions, **ARM, period=period, policy_from="folder")
    assert [each.policy for each in logs] == ["hold", "step", "wave"]
    assert seen(logs) == [[20, 21, 22], [10, 11, 12], [0, 1, 2]]
    assert logs[1].actions.tolist() == [[-10, 1], [-11, 1], [-12, 1]]
    assert logs[1].times == pytest.approx([0, 0.02, 0.04, 0.06])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"include": ["wave", "h*"], "policy_from": "folder"}, ["hold", "wave"]),
        ({"include": "pid", "exclude": "pid/wave", "policy_from": "folder"}, ["step"]),
        ({"policy_from": "parent"}, ["lqr", "pid", "pid"]),
    ],
)
def test_choosing_folders_and_naming_policies(motions, options, expected):
    assert [each.policy for each in read_logs(motions, **ARM, **options)] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": ["wave", "wav"]}, "include='wav' matches no file or folder"),
        ({"exclude": "*"}, "leave no logs"),
        ({"policy_from": "name"}, "policy_from should be"),
        ({"action": "control/p"}, "Did you mean 'control/q'"),
    ],
)
def test_bad_choices(motions, options, message):
    with pytest.raises(InputError, match=message):
        read_logs(motions, **ARM | options)


def test_topics_with_their_own_stamps_units_and_episodes(write, tmp_path):
    write(
        "episode,time_ms,obs", *(f"{n},{50 * t},{10 * n + t}" for n in (1, 2) for t in range(5)), name="a.csv"
    )
    write("episode,time,action", *(f"{n},{t / 10},{t}" for n in (1, 2) for t in range(3)), name="b.csv")
    with pytest.raises(InputError, match="period="):
        read_logs(tmp_path)
    assert seen(read_logs(tmp_path, period=0.1)) == [[10, 12, 14], [20, 22, 24]]


def test_a_live_rostopic_export_whose_stamps_are_zero(write, tmp_path):
    write("%time,field.x", *(f"{17 * 10**17 + t * 10**8},{t}" for t in range(5)), name="state.csv")
    write("%time,field.header.stamp,field.u", *(f"0,0,{t}" for t in range(5)), name="command.csv")
    with pytest.raises(InputError, match=r"'command/field\.u': all its 5 rows have the time 0.*rostopic"):
        read_logs(tmp_path, observation="state/*", action="command/field.u", period=0.1)


def test_rostopic_exports_of_a_bag_count_by_header_stamps_and_frames(write, tmp_path):
    start, slot = 17 * 10**17, "field.transforms0."
    rows = [f"{start + (t | 1) * 10**8},{start + t * 10**8},{t}" for t in range(6)]
    write("%time,field.header.stamp,field.u", *rows, name="command.csv")
    header = f"%time,{slot}header.frame_id,{slot}child_frame_id,{slot}transform.translation.x"
    rows = [
        f"{start + t * 10**8},odom,{frame},{sign * t}"
        for t in range(6)
        for frame, sign in (("a", 1), ("b", -1))
    ]
    write(header, *rows, name="tf.csv")
    with pytest.warns(InputWarning, match="header stamps"):
        logs = read_logs(
            tmp_path, observation="tf/odom/a/translation/x", action="command/field.u", period=0.1
        )
    assert seen(logs) == [logs[0].actions[:, 0].tolist()] == [[0, 1, 2, 3, 4, 5]]


def test_ulog_and_its_csv_export_give_the_same_flights(tmp_path):
    (exports := tmp_path / "csv").mkdir()
    flights = [write_ulog(tmp_path / f"flight_{n}.ulg", 100 * n) for n in (1, 2)]
    for flight in flights:
        convert_ulog2csv(str(flight), None, str(exports), ",", None, None)
    options = {"observation": "vehicle_attitude_0/q*", "action": "actuator_motors_0/control*", "period": 0.02}
    for source, unit in ((flights, None), (exports, "us")):
        logs = read_logs(source, **options, time_unit=unit, policy_from="file")
        assert [each.policy for each in logs] == ["flight_1", "flight_2"]
        for episode, flight in zip(logs, flights, strict=True):
            stored = ULog(str(flight))
            assert seen([episode]) == [stored.get_dataset("vehicle_attitude").data["q[0]"][::2].tolist()]
            assert np.array_equal(
                episode.actions[:, 0], stored.get_dataset("actuator_motors").data["control[0]"]
            )


ROW = np.arange(30)
FRAME = pd.DataFrame(
    {"episode": ROW // 10, "time": ROW % 10 / 10, "obs": ROW, "action": 0.0, "terminated": ROW % 10 == 9}
).assign(policy=np.where(ROW < 20, "pid 1/2", "rl"))


@pytest.mark.parametrize("without", [[], ["time"], ["episode"], ["time", "episode"], ["time", "terminated"]])
def test_a_partitioned_dataset_in_parts(without, tmp_path):
    table = pa.table(FRAME.drop(columns=without))
    sizes = {"max_rows_per_file": 4, "max_rows_per_group": 4, "use_threads": False}
    dataset.write_dataset(
        table, tmp_path, format="parquet", partitioning=["policy"], partitioning_flavor="hive", **sizes
    )
    logs = read_logs(tmp_path)
    assert seen(logs) == ROW.reshape(3, 10).tolist()
    assert [each.policy for each in logs] == ["pid 1/2", "pid 1/2", "rl"]


def test_rows_dealt_out_among_parts(tmp_path):
    for number in range(2):
        FRAME[number::2].to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    assert seen(read_logs(tmp_path)) == ROW.reshape(3, 10).tolist()


@pytest.mark.parametrize("without", [[], ["time"]])
def test_a_log_that_rolls_over_is_joined_and_files_that_count_afresh_are_not(without, tmp_path):
    frame = FRAME.drop(columns=["terminated", *without])
    for name, rows in (("a", frame[:14]), ("b", frame[14:]), ("part-1", frame), ("part-2", frame)):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    assert seen(read_logs(tmp_path)) == 3 * ROW.reshape(3, 10).tolist()


def test_everything_in_a_folder_is_read_or_counted(write, tmp_path):
    write("obs,action", "1,0", name="a.csv")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"obs,action\n2,0\n"))
    write("run,mean_reward", "a,3", name="summary.csv")
    write('{"gain": 3}', name="a.json")
    write("zipped", name="c.csv.7z")
    (tmp_path / "d.csv").touch()
    with pytest.warns(InputWarning, match=r"Left out 4 files.*c\.csv\.7z.*a\.json.*summary\.csv.*d\.csv"):
        assert seen(read_logs(tmp_path)) == [[1], [2]]
    logs = read_logs(tmp_path, include=["a.csv", "b"], policy_from="file")
    assert [each.policy for each in logs] == ["a", "b"]
