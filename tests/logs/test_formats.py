import json
import sys
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pyarrow as pa
import pytest
from logs import writers
from pyarrow import parquet

import offenv
from offenv import InputError, InputWarning, read_logs
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider
from offenv.core.episodes import Episode

TASK = replace(slider_task(Slider(), Slider(mass=1.6)), horizon=30)
EVEN = [replace(episode, policy=None) for episode in TASK.logs(12, 0)]
# Of different lengths, one of a single step; the short ones terminate.
UNEVEN = [
    Episode(
        each.observations[: n + 1], each.actions[:n], each.rewards[:n], (np.arange(n) == n - 1) & (n < 30)
    )
    for each, n in zip(EVEN, [30, 1, 30, 7, *[30] * 8], strict=True)
]
FIELDS = ("observations", "actions", "rewards", "terminations")
each_format = pytest.mark.parametrize("writer", writers.FORMATS, ids=lambda writer: writer.__name__)


def estimate(logs):
    return offenv.evaluate(TASK.policy, Slider(), logs, horizon=30, method="simulator")


@pytest.fixture(scope="module")
def expected():
    return estimate(UNEVEN)


@each_format
@pytest.mark.filterwarnings("error::offenv.InputWarning")
def test_every_format_gives_the_same_episodes_and_estimate(writer, tmp_path, expected):
    source, options = writer(UNEVEN, tmp_path)
    logs = read_logs(source, **options)
    assert [len(each) for each in logs] == [len(each) for each in UNEVEN]
    for read, written in zip(logs, UNEVEN, strict=True):
        assert read.final_observation_known
        assert all(np.array_equal(getattr(read, name), getattr(written, name)) for name in FIELDS)
    found = estimate(logs)
    assert (found.value, found.logs_value, found.overlap) == (
        expected.value,
        expected.logs_value,
        expected.overlap,
    )
    assert found.evidence["hashes"] == expected.evidence["hashes"]  # all that any estimator is given


@pytest.mark.parametrize(
    "writer",
    [each for each in writers.FORMATS[3:] if not each.__name__.startswith(("json", "matlab"))],
    ids=lambda w: w.__name__,
)
@pytest.mark.parametrize(
    "spoil", [lambda data: data[: len(data) * 2 // 3 - 3], lambda data: b"\xff\x00" * 40]
)
def test_a_spoilt_file_gets_one_line(writer, spoil, tmp_path):
    source, options = writer(UNEVEN, tmp_path)
    largest = max(
        (file for file in tmp_path.rglob("*") if file.is_file()), key=lambda file: file.stat().st_size
    )
    largest.write_bytes(spoil(largest.read_bytes()))
    with pytest.raises(InputError, match="corrupt or cut short") as caught:
        read_logs(source, **options)
    assert "\n" not in str(caught.value) and str(tmp_path) in str(caught.value)


def test_stacked_arrays_are_one_episode_each(tmp_path):
    np.savez(tmp_path / "log.npz", **{name: [getattr(each, name) for each in EVEN] for name in FIELDS})
    logs = read_logs(tmp_path / "log.npz")
    assert len(logs) == 12 and np.array_equal(logs[10].observations, EVEN[10].observations)


def save_flat(path, episodes, without=()):
    arrays = {
        name: each
        for name, each in writers.flat(episodes).items()
        if name not in ("next_observations", *without)
    }
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        parquet.write_table(pa.table({name: each.tolist() for name, each in arrays.items()}), path)
    return path


each_flat_format = pytest.mark.parametrize("name", ["log.npz", "log.hdf5", "log.parquet"])


@each_flat_format
def test_back_to_back_episodes_are_never_joined_and_keep_their_last_reward(name, tmp_path):
    for read, written in zip(read_logs(save_flat(tmp_path / name, UNEVEN)), UNEVEN, strict=True):
        assert not read.final_observation_known
        assert np.array_equal(read.observations[:-1], written.observations[:-1])
        assert (read.rewards[-1], read.terminations[-1]) == (written.rewards[-1], written.terminations[-1])


@each_flat_format
@pytest.mark.parametrize("episodes", [2, 12])
def test_with_no_end_marks_the_jumps_are_pointed_at(name, episodes, tmp_path):
    path = save_flat(tmp_path / name, EVEN[:episodes], without=["timeouts"])
    with pytest.raises(InputError, match=r"jumps .* at rows 3[01].*episode_length=30"):
        read_logs(path)
    assert [len(each) for each in read_logs(path, episode_length=30)] == [30] * episodes
    assert len(read_logs(path, episode=[])) == 1


@each_flat_format
def test_time_limits_that_are_unmarked_among_marked_terminations(name, tmp_path):
    path = save_flat(tmp_path / name, UNEVEN, without=["timeouts"])
    with pytest.raises(InputError, match="episode_length=30"):
        read_logs(path)
    assert [len(each) for each in read_logs(path, episode_length=30)] == [len(each) for each in UNEVEN]


def test_uneven_jumps_are_refused_in_arrays_and_warned_of_in_a_table(tmp_path):
    cut = [
        Episode(e.observations[: n + 1], e.actions[:n], e.rewards[:n], np.zeros(n, bool))
        for e, n in zip(EVEN, [29, 23, 26, 19], strict=False)
    ]
    with pytest.raises(InputError, match="rows 29, 52, 78"):
        read_logs(save_flat(tmp_path / "log.npz", cut, without=["timeouts"]))
    with pytest.warns(InputWarning, match="rows 30, 53, 79"):
        read_logs(save_flat(tmp_path / "log.parquet", cut, without=["timeouts"]))


@pytest.mark.filterwarnings("error")
def test_glitches_wrapped_angles_bounces_and_goals_are_not_resets(tmp_path):
    time = np.arange(1000) / 20
    glitched = np.column_stack([np.sin(time), np.cos(time)]) + 50 * (np.arange(1000) % 100 == 50)[:, None]
    wrapped = np.column_stack([time % (2 * np.pi), time // 5])
    bouncing = np.column_stack([np.abs(np.cos(time)), -np.sin(time) * np.sign(np.cos(time))])
    for observations in (glitched, wrapped, bouncing):
        np.savez(tmp_path / "log.npz", observations=observations, actions=time)
        assert len(read_logs(tmp_path / "log.npz")) == 1


def test_t_and_t_plus_one_observations_are_read_and_any_other_count_names_the_episode(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for name, rows in (("run_2", 30), ("run_10", 31)):
            file.update(
                {f"{name}/observations": EVEN[0].observations[:rows], f"{name}/actions": EVEN[0].actions}
            )
    assert [each.final_observation_known for each in read_logs(tmp_path / "log.h5")] == [False, True]
    with h5py.File(tmp_path / "log.h5", "a") as file:
        file.update({"run_11/observations": EVEN[0].observations[:29], "run_11/actions": EVEN[0].actions})
    with pytest.raises(
        InputError, match="episode 'run_11': 'observations' has 29 rows, and 'actions' has 30"
    ):
        read_logs(tmp_path / "log.h5")


def test_a_nan_is_placed_within_its_episode(tmp_path):
    spoilt = replace(EVEN[1], actions=np.where(np.arange(30)[:, None] == 4, np.inf, EVEN[1].actions))
    with pytest.raises(InputError, match="row 4, column 'actions' of episode '1' is infinite"):
        read_logs(writers.minari([EVEN[0], spoilt], tmp_path)[0])


def test_images_are_refused_by_name(tmp_path):
    demos = writers.robomimic(EVEN, tmp_path)[0]
    with pytest.raises(InputError, match=r"'obs/agentview_image' holds images.*state estimate"):
        read_logs(demos, observation=["obs/x", "obs/agentview_image"])
    with pytest.raises(InputError, match=r"'observation\.images\.top' holds images"):
        read_logs(writers.lerobot(EVEN, tmp_path / "robot")[0], observation="observation.images.*")


def test_metadata_that_disagrees_with_the_files(tmp_path):
    folder, _ = writers.minari(EVEN, tmp_path)
    with h5py.File(folder / "data" / "main_data.hdf5", "a") as file:
        del file["episode_3"]
    with pytest.warns(InputWarning, match="says 12 episodes, but there are 11"):
        assert len(read_logs(folder)) == 11


def test_logs_never_run_code(tmp_path):
    np.savez(tmp_path / "log.npz", observations=np.array([np.zeros(2), np.zeros(3)], object), actions=[0, 0])
    with pytest.raises(InputError, match="'observations' is pickled"):
        read_logs(tmp_path / "log.npz")
    metadata = writers.minari(EVEN, tmp_path)[0] / "data" / "metadata.json"
    metadata.write_text(
        json.dumps({k: v for k, v in json.loads(metadata.read_text()).items() if "space" not in k})
    )
    with pytest.raises(InputError, match="would run the code"):
        read_logs(tmp_path / "data")


def test_a_small_file_that_unpacks_past_the_limit_is_refused_before_it_is_unpacked(tmp_path):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, (10**7, 400), "f4", chunks=True)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit of 250,000,000 numbers"):
        read_logs(tmp_path / "log.h5")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    source, _ = writers.d4rl(EVEN, tmp_path)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r'pip install "\.\[hdf5\]"'):
        read_logs(source)


def test_rewards_from_a_success_flag(write):
    path = write("episode,obs,action,Won", "a,0,1,no", "a,1,1,yes", "a,2,1,no", "b,0,1,no", "b,1,1,no")
    logs = read_logs(path, success="won")
    assert [each.rewards.tolist() for each in logs] == [[0, 0, 1], [0, 0]]
    assert [each.terminations[-1] for each in logs] == [True, False]


def test_rewards_from_a_function_never_use_an_observation_that_was_not_logged(write):
    path = write("episode,obs,action", "a,1,5", "a,2,6", "a,3,7", "b,4,8", "b,9,")
    here = read_logs(path, reward=lambda obs, action, after: obs + action)
    assert [each.rewards.tolist() for each in here] == [[6, 8, 10], [12]]
    there = read_logs(path, reward=lambda obs, action, after: after > 2.5)
    assert [each.rewards.tolist() for each in there] == [[0, 1], [1]]
    with pytest.raises(InputError, match=r"returned shape \(\) for episode 0"):
        read_logs(path, reward=lambda obs, action, after: 1.0)


def test_one_value_for_an_episode(tmp_path):
    stacked = {"observations": np.zeros((2, 4, 3)), "actions": np.zeros((2, 3, 1))}
    np.savez(tmp_path / "log.npz", **stacked, policy=["a", "b"], won=[1, 0])
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for number, name in enumerate("ab"):
            run = file.create_group(f"run{number}")
            run.update({key: each[number] for key, each in stacked.items()} | {"policy": name})
            run.attrs["won"] = not number
    for name in ("log.npz", "log.h5"):
        logs = read_logs(tmp_path / name, success="won")
        assert [(each.policy, each.rewards.tolist()) for each in logs] == [("a", [0, 0, 1]), ("b", [0, 0, 0])]
    with pytest.raises(InputError, match="'won' is one value"):
        read_logs(tmp_path / "log.npz", reward="won")


@pytest.mark.parametrize(
    "marks", [{"episode_starts": [1, 0, 1, 0, 0]}, {"episode_ends": [2, 5]}, {"episode": list("aabbb")}]
)
@pytest.mark.parametrize("observations", [5, 6])
def test_other_ways_to_mark_episodes_in_flat_arrays(marks, observations):
    logs = read_logs({"observations": np.arange(observations), "actions": np.zeros(5)} | marks)
    assert [each.observations[:-1, 0].tolist() for each in logs] == [[0, 1], [2, 3, 4]]


def test_json_lines_as_programs_write_them(write):
    lines = ['{"episode": 1, "obs": {"x": 1, "v": [2, 3]}, "action": 0, "loss": NaN, "info": 1}']
    lines += [
        '{"obs": {"v": [5, 6], "x": 4}, "action": 0.5, "episode": "1", "terminated": "yes", "info": [1]}'
    ]
    (episode,) = read_logs(write(*lines, name="log.jsonl"))
    assert episode.observations[:-1].tolist() == [[1, 2, 3], [4, 5, 6]] and episode.terminations[-1]
    with pytest.warns(InputWarning) as caught:
        read_logs(write(lines[0], "", lines[1].replace("6", "NaN"), name="log.jsonl"))
    assert "row 3, column 'obs/v_1' is empty or NaN" in str(caught[0].message)
    assert "The termination is lost" in str(caught[1].message)


@pytest.mark.filterwarnings("error")
def test_whole_episodes_with_numbers_as_text_in_a_markdown_fence(write):
    episode = {"observations": [["0.1", 2], [1e-7, "3"]], "actions": [["0.5", "-1"]], "rewards": ["1"]}
    (read,) = read_logs(write("```json", json.dumps(episode), "```", name="log.jsonl"))
    assert read.observations.tolist() == [[0.1, 2], [1e-7, 3]]
    assert (read.actions.tolist(), read.rewards.tolist()) == ([[0.5, -1]], [1])


def test_one_array_in_a_file_that_is_named_as_json_lines(write):
    steps = [{"obs": 1, "action": 2}, {"obs": 3}]
    (read,) = read_logs(write(json.dumps(steps, indent=1), name="log.jsonl"))
    assert (read.observations.tolist(), read.actions.tolist()) == ([[1], [3]], [[2]])


@pytest.mark.parametrize("missing", [None, "n/a"])
def test_a_missing_value_within_a_whole_episode_is_left_out(write, missing):
    observations = [[missing, 0], *([step, 0.1] for step in range(1, 11))]
    path = write(json.dumps({"observations": observations, "actions": [[1]] * 10}), name="log.jsonl")
    with pytest.warns(InputWarning, match="'observations_0'.* is empty or NaN"):
        assert read_logs(path)[0].observations.tolist() == observations[1:]


def test_what_only_later_episodes_hold_is_not_lost(write):
    episode = {"observations": [[0], [1]], "actions": [[0]]}
    path = write(json.dumps(episode), json.dumps(episode | {"terminations": [True]}), name="log.jsonl")
    with pytest.raises(InputError, match="episode '2' has 'terminations', and the first episode has not"):
        read_logs(path)
