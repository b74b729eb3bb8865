from dataclasses import replace

import numpy as np
import pytest
from logs.writers import write_bag

import offenv
from offenv import InputError, read_logs
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider

each_bag = pytest.mark.parametrize("kind", ["bag", "db3", "mcap"])
COLUMNS = {"observation": ["/joints/hip/position", "/joints/knee/position"], "action": "/command/data/*"}


def clocks(start, seconds, rng):
    """Each value is the time at which it was sent. Joints come at 100 Hz in any order, commands at 10 Hz."""
    messages = []
    for time in start + np.arange(0, seconds, 0.01):
        joints = [("hip", time), ("knee", -time)]
        messages.append((time, "/joints", dict(joints[:: rng.choice([1, -1])])))
    for time in start + np.arange(0.035, seconds - 0.02, 0.1):
        messages.append((time := time + rng.uniform(-0.004, 0.004), "/command", [time]))
    return messages


@each_bag
@pytest.mark.parametrize("period", [0.1, 0.25, 0.04])
def test_each_step_has_the_latest_values_and_none_from_later(kind, period, tmp_path):
    bag = write_bag(tmp_path / "run", clocks(0, 3, np.random.default_rng(0)), kind)
    (episode,) = read_logs(bag, period=period, **COLUMNS)
    times, (hip, knee) = episode.times[:-1], episode.observations[:-1].T
    assert np.array_equal(hip, -knee)
    assert np.diff(times).mean() == pytest.approx(period, rel=0.01) and len(episode) >= 2.9 // period
    assert np.all((times - hip > -1e-6) & (times - hip < 0.0101))
    age = times - episode.actions[:, 0]
    # At the controller's own rate, each step has its own command however that jitters.
    assert np.all((age > -1e-6) & (age < (1e-6 if period == 0.1 else 0.11)))


@each_bag
def test_a_gap_in_either_stream_or_a_flag_ends_an_episode(kind, tmp_path):
    rng = np.random.default_rng(0)
    messages = [*clocks(0, 2, rng), *clocks(1e6, 5, rng), (1e6 + 3.99, "/fell", True), (0.5, "/fell", False)]
    messages = [each for each in messages if not (each[1] == "/command" and 1 < each[0] - 1e6 < 2)]
    logs = read_logs(
        write_bag(tmp_path / "run", messages, kind), period=0.1, terminated="/fell/data", **COLUMNS
    )
    assert [len(each) for each in logs] == [20, 10, 20, 10]
    assert [each.terminations[-1] for each in logs] == [False, False, True, False]


@each_bag
def test_a_bag_gives_the_episodes_that_were_recorded(kind, tmp_path):
    task, messages = replace(slider_task(Slider(), Slider()), horizon=20), []
    written = task.logs(4, 0)
    for number, episode in enumerate(written):
        for t, (x, v) in enumerate(episode.observations[:-1]):
            time = 10 * number + 0.1 * t
            messages += [(time, "/state", [x, v]), (time + 0.002, "/command", episode.actions[t])]
            messages.append((time + 0.09, "/reward", [episode.rewards[t]]))
    bag = write_bag(tmp_path / "run", messages, kind)
    logs = read_logs(bag, observation="/state/*", action="/command/*", reward="/reward/*", period=0.1)
    for read, episode in zip(logs, written, strict=True):
        assert np.array_equal(read.observations[:-1], episode.observations[:-1])
        assert np.array_equal(read.actions, episode.actions) and np.array_equal(read.rewards, episode.rewards)


@each_bag
def test_a_bag_needs_a_period_and_a_spoilt_one_gets_one_line(kind, tmp_path):
    bag = write_bag(tmp_path / "run", clocks(0, 3, np.random.default_rng(0)), kind)
    with pytest.raises(InputError, match="period="):
        read_logs(bag, **COLUMNS)
    (file,) = tmp_path.rglob(f"*.{kind}")
    assert len(read_logs(file, period=0.1, **COLUMNS)[0]) == 30
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match="corrupt or cut short"):
        read_logs(bag, period=0.1, **COLUMNS)


def test_joints_in_another_order_than_the_simulators_are_refused(tmp_path):
    class Leg(Slider):
        observation_names = ("knee", "hip")

    logs = read_logs(
        write_bag(tmp_path / "run", clocks(0, 3, np.random.default_rng(0)), "bag"), period=0.1, **COLUMNS
    )
    with pytest.raises(InputError, match="another order"):
        offenv.evaluate(lambda obs: obs[:, 0], Leg(), logs, horizon=5)


def test_a_plotjuggler_export_with_empty_cells(write):
    path = write(
        "__time;/x;/u",
        "10,0;1;",
        "10,04;;5",
        "10,05;2;",
        "10,1;3;",
        "10,14;;6",
        "10,15;4;",
        "10,2;5;",
        "10,24;;7",
    )
    with pytest.raises(InputError, match="align them with period="):
        read_logs(path, observation="/x", action="/u")
    (episode,) = read_logs(path, observation="/x", action="/u", period=0.1)
    assert (episode.observations[:-1, 0].tolist(), episode.actions[:, 0].tolist()) == ([1, 3, 5], [5, 6, 7])


def test_a_faster_table_is_thinned_and_its_rewards_add_up(write):
    rows = [f"{name},{t / 100},{t},{-t},1,{name == 'a' and t == 9}" for name in "ab" for t in range(10)]
    logs = read_logs(write("episode,time,obs,action,reward,terminated", *rows), period=0.04)
    assert [each.observations[:-1, 0].tolist() for each in logs] == [[0, 4, 8]] * 2
    assert logs[0].rewards.tolist() == [4, 4, 2]
    assert [each.terminations[-1] for each in logs] == [True, False]


def test_runs_whose_clocks_restart_are_not_shuffled_together(write):
    rows = [f"{t / 100},{t},0" for _ in range(2) for t in range(10)]
    with pytest.raises(InputError, match=r"row 12.*goes back"):
        read_logs(write("time,obs,action", *rows), period=0.02)


def test_rostopic_exports_are_merged_and_matched_by_joint_name(write, tmp_path):
    start, header = 1_700_000_000 * 10**9, "%time,field.name0,field.name1,field.position0,field.position1"
    joints = [
        f"{start + t * 10**8}," + (f"hip,knee,{t},-{t}" if t % 2 == 0 else f"knee,hip,-{t},{t}")
        for t in range(5)
    ]
    path = write(header, *joints, name="run/joints.csv")
    write(
        "%time,field.data",
        *(f"{start + t * 10**8 + 10**6},{10 * t}" for t in range(5)),
        name="run/command.csv",
    )
    (episode,) = read_logs(tmp_path / "run", observation="joints/*/position", action="command/*", period=0.1)
    assert episode.observations[:-1].tolist() == [[t, -t] for t in range(5)]
    assert episode.actions[:, 0].tolist() == [0, 10, 20, 30, 40]
    (episode,) = read_logs(path, observation="field.position0", action="field.position1")
    assert episode.actions[:, 0].tolist() == [0, -1, -2, -3, -4]
    assert np.diff(episode.times) == pytest.approx(0.1, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": 0}, "period is 0"),
        ({"period": 20}, "times are in seconds"),
        ({"period": 1e-4}, "pass time_unit='ms'"),
        ({"period": 0.1, "time": []}, "needs a time"),
        ({"episode_length": 2.5}, "whole number"),
    ],
)
def test_bad_options_are_named(write, options, message):
    with pytest.raises(InputError, match=message):
        read_logs(write("time,obs,action", "0,0,0", "0.1,1,1", "0.2,2,2"), **options)
