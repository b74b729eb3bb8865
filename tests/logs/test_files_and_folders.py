import datetime
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from offenv.core.errors import InputError, InputWarning
from offenv.logs import limits
from offenv.logs.read import read_logs


def firsts(logs):
    return [episode.observations[0].tolist() for episode in logs]


@pytest.fixture
def save(tmp_path):
    def save(name="log.parquet", **columns):
        parquet.write_table(pa.table(columns), tmp_path / name)
        return tmp_path / name

    return save


def test_a_folder_is_one_episode_a_file_in_natural_order(write, save, tmp_path):
    write("obs,action", "10,0", name="run10.CSV")
    write("obs\taction", "2\t0", name="run2.txt")
    write("obs,action", "11,0", name="sub/run1.csv")
    save("run3.parquet", obs=[3], action=[0])
    for ignored in (".hidden.csv", ".cache/run.csv", "notes.md"):
        write("obs,action", "99,0", name=ignored)
    write("Flown on Monday, in light wind.", name="README.txt")
    (tmp_path / "latest").symlink_to(tmp_path / "sub")
    with pytest.warns(InputWarning, match=r"Left out 2 files.*'notes\.md'.*'README\.txt'"):
        assert firsts(read_logs(tmp_path)) == [[2], [3], [10], [11]]


def test_equal_ids_in_different_files_stay_apart(write):
    paths = [write("episode,obs,action", f"0,{value},0", name=f"{value}.csv") for value in (2, 1)]
    assert firsts(read_logs(paths)) == [[2], [1]]


def test_files_are_matched_by_column_name(write, tmp_path):
    write("qa,qb,action", "1,2,0", name="a.csv")
    write("QB,QA,action", "4,3,0", name="b.csv")
    assert firsts(read_logs(tmp_path, observation="q?")) == [[1, 2], [3, 4]]
    write("qa,qc,action", "1,2,0", name="c.csv")
    with pytest.raises(InputError, match=r"c\.csv has the observation columns 'qa', 'qc'"):
        read_logs(tmp_path, observation="q?")


@pytest.mark.parametrize("name", ["run[1].csv", "run*.csv", "it's.csv"])
def test_a_file_name_is_only_a_name(write, name):
    write("obs,action", "99,0", name="run1.csv")
    assert firsts(read_logs(str(write("obs,action", "1,0", name=name)))) == [[1]]


def test_the_same_log_twice_is_refused(write, save, tmp_path):
    write("obs,action", "1,0")
    save(obs=[1], action=[0])
    with pytest.raises(InputError, match="the same log"):
        read_logs(tmp_path)


def test_paths_that_hold_no_logs(write, tmp_path):
    for source, message in [
        (tmp_path / "absent.csv", "no file or folder"),
        ("", "path of the logs is empty"),
        (write("x", name="log.pkl"), "pickle"),
        (write("x", name="log.docx"), "read from .csv"),
        (tmp_path, "holds no logs"),
        ([tmp_path, {}], "mix paths and episodes"),
    ]:
        with pytest.raises(InputError, match=message):
            read_logs(source)


def test_parquet_types(save):
    start = datetime.datetime(2024, 5, 1)
    path = save(
        episode=pa.array(["a"] * 3).dictionary_encode(),
        obs=pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
        action=[[0.5, 1], [1.5, 2], None],
        reward=[1, 2, None],
        terminated=[False, True, None],
        time=[start + datetime.timedelta(seconds=step / 4) for step in range(3)],
        camera=[b"\xff"] * 3,
    )
    logs = read_logs(path)
    assert logs.observation_names == ("obs_0", "obs_1")
    assert logs[0].observations.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert logs[0].actions.tolist() == [[0.5, 1], [1.5, 2]]
    assert logs[0].rewards.tolist() == [1, 2]
    assert logs[0].terminations.tolist() == [False, True]
    assert (logs[0].times - logs[0].times[0]).tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        ([[1, 2], [3]], "row 2, column 'obs': 1 values, where earlier rows have 2"),
        ([[1, None], [3, None]], "row 1, column 'obs_1' is empty"),
        ([[[1]], [[2]]], "state estimate"),
        ([{"x": 1}, {"x": 2}], "state estimate"),
    ],
)
def test_bad_parquet_columns(save, obs, message):
    with pytest.raises(InputError, match=message):
        read_logs(save(obs=obs, action=[0, 0]))


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda d: d[:4] + d[60:]])
def test_damaged_parquet_gets_one_line(save, damage):
    path = save(obs=list(range(100)), action=[0] * 100)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"^.*log.parquet is corrupt or cut short.*$"):
        read_logs(path)


def test_long_lists_count_towards_the_limit(save, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "numbers", 100)
    with pytest.raises(InputError, match="limit of 100 numbers"):
        read_logs(save(obs=[[0] * 200], action=[0]))


def test_table_libraries_are_imported_only_for_tables():
    code = "import sys, offenv.logs.prepare; print({'chardet', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
