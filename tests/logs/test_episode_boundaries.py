import numpy as np
import pytest

from offenv.core.errors import InputError
from offenv.logs.read import read_logs


def summary(logs):
    """Each episode's known observations, and whether it terminated."""
    return [
        (each.observations[: len(each) + each.final_observation_known, 0].tolist(), each.terminations[-1])
        for each in logs
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("obs,action 1,0 2, 3,0 4,0 5,", [([1, 2], False), ([3, 4, 5], False)]),
        ("obs,action,terminated 1,0,0 2,0,1 3,0,0", [([1, 2], True), ([3], False)]),
        ("obs,action,terminated 1,0,1 2,, 3,0,0 4,,1", [([1, 2], True), ([3, 4], True)]),
        ("obs,action,truncated 1,0,0 2,0,1 3,0,0", [([1, 2], False), ([3], False)]),
        ("episode,obs,action,next_obs a,1,0,2 a,2,0,3 b,7,0,", [([1, 2, 3], False), ([7], False)]),
        ("episode,obs,action b,1,0 a,5,0 b,2,0 a,6,0 a,7,0", [([1, 2], False), ([5, 6, 7], False)]),
        ("episode,time,obs,action 10,1,6,0 2,2,3, 10,0,5,0 2,0,1,0 2,1,2,0", [([1, 2, 3], 0), ([5, 6], 0)]),
        ("time,obs,action 2,3,0 ,4, 0,1,0 1,2,0 2,3,0", [([3, 4], False), ([1, 2, 3], False)]),
        ("time,obs,action,terminated 3,4,0,0 2,3,0,0 1,2,0,1 0,1,0,0", [([1, 2], True), ([3, 4], False)]),
        ("time,obs,action 1,2,0 0,1,0 2,3, 0,5,0 1,6,", [([1, 2, 3], False), ([5, 6], False)]),
    ],
)
def test_rows_are_grouped_and_ordered(write, table, expected):
    assert summary(read_logs(write(*table.split()))) == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("episode,obs,action,terminated a,1,0,1 a,2,0,0", "row 2, column 'terminated' is true, but"),
        ("episode,obs,action,truncated a,1,0,1 a,2,0,0", "row 2, column 'truncated' is true, but"),
        ("episode,obs,action a,1,0 a,2, a,3, a,4,0", "row 3, column 'action' is empty or NaN, as are 2 of 4"),
        ("episode,obs,action a,1,0 ,2,0", "row 3, column 'episode' is empty"),
        ("episode,obs,action a,1,0 a,2,0 b,1,0 a,1,0", "row 5: episode 'a' comes back"),
        ("obs,action_0,action_1 1,0,0 2,0, 3,0,", "row 3, column 'action_1' is empty"),
        ("obs,action,next_obs 1,0,2 7,0,8", "row 2, column 'next_obs' is 2, but row 3 observes 7"),
        ("obs,action,reward 1,0,0 2,,5", "row 3, column 'reward' has a reward, but"),
        ("obs,action,reward 1,0, 2,0, 3,0,5", "row 2, column 'reward' is empty"),
        ("obs,action,policy 1,0,a 2,0,b", "row 3, column 'policy' changes"),
        ("run,obs,action 1,1,0 2,2,0", "episode='run'"),
        ("step,obs,action 0,1,0 1,2,0 0,3,0", "row 4, column 'step' goes back"),
        ("time,obs,action 0,1,0 ,2,0 ,3,0", "row 3, column 'time' is empty"),
    ],
)
def test_doubtful_boundaries_are_refused(write, table, message):
    with pytest.raises(InputError, match=message):
        read_logs(write(*table.split()))


def test_last_reward_and_termination_count_without_a_final_observation(write):
    (episode,) = read_logs(write("obs,action,reward,terminated", "1,0,1,0", "2,0,-100,1"))
    assert episode.observations[:, 0].tolist() == [1, 2, 2]
    assert episode.rewards.tolist() == [1, -100]
    assert episode.terminations.tolist() == [False, True]
    assert not episode.final_observation_known


def timed(write, times, order=None):
    lines = [f"a,{float(time)},{row},0" for row, time in enumerate(times)]
    return write("episode,time,obs,action", *(lines if order is None else np.array(lines)[order]))


@pytest.mark.parametrize("restart", [0, 0.003, 0.005, -50])
@pytest.mark.parametrize("length", [10, 40])
def test_a_clock_that_resets_is_not_shuffled_together(write, restart, length):
    times = np.concatenate([np.arange(40) / 100, restart + np.arange(length) / 100])
    with pytest.raises(InputError, match="row 42, column 'time': the time goes back"):
        read_logs(timed(write, times))


def test_shuffled_rows_with_jitter_are_sorted(write):
    rng = np.random.default_rng(0)
    times = (np.arange(200) + rng.uniform(-0.3, 0.3, 200)) / 100
    (episode,) = read_logs(timed(write, times, rng.permutation(200)))
    assert episode.observations[:-1, 0].tolist() == list(range(200))


def test_repeated_stamps_keep_the_files_order(write):
    times = (np.arange(2500) / 100).astype(np.float16)
    (episode,) = read_logs(timed(write, times, [1, 0, *range(2, 2500)]))
    assert episode.observations[:-1, 0].tolist() == list(range(2500))
    with pytest.raises(InputError, match="do not sort"):
        read_logs(timed(write, times, np.arange(2500)[::-1]))


@pytest.mark.parametrize("zone", ["", "Z"])
def test_iso_times_become_seconds(write, zone):
    path = write("time,obs,action", f"2024-05-01T10:00:00{zone},1,0", f"2024-05-01T10:00:00.5{zone},2,")
    assert np.diff(read_logs(path)[0].times) == pytest.approx([0.5])


def test_ended_early_marks_only_the_shorter_episodes(write):
    path = write("episode,obs,action", "a,1,0", "a,2,0", "b,1,0", "b,2,0", "b,3,0")
    short, full = read_logs(path, ended_early="terminated")
    assert short.terminations.tolist() == [False, True]
    assert not full.terminations.any()
