from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import offenv
from offenv.cli.log_options import LogOptions
from offenv.cli.study_file import read_study
from offenv.core.episodes import Logs

STEPS = {"observations": [[1, 2, 3], [4, 5, 6], [7, 8, 9]], "actions": [[1, 2], [3, 4]], "rewards": [1, 2]}
NAMED = Logs(offenv.read_logs([STEPS]), ["a", "b", "c"], ["left", "right"])


def first(**options):
    episode = offenv.read_logs(NAMED, **options)[0]
    return episode.observations[0].tolist(), episode.actions[0].tolist()


def test_order_comes_before_scale_and_scale_before_offset():
    options = {
        "observation_order": [2, 0, 1],
        "observation_scale": [10, 1, -1],
        "observation_offset": {0: 0.5},
    }
    assert first(**options) == ([30.5, 1, -2], [1, 2])
    assert first(action_order={0: 1, 1: 0}, action_scale=2, action_offset=np.array([1, 0])) == (
        [1, 2, 3],
        [5, 2],
    )


def test_a_name_goes_with_its_column_and_reordered_logs_then_lose_their_names():
    options = {"observation_order": ["C", "a", "b"], "observation_scale": {"c": 10}}
    assert first(**options)[0] == [30, 1, 2]
    logs = offenv.read_logs(NAMED, **options, action_scale=2)
    assert (logs.observation_names, logs.action_names) == (None, ("left", "right"))


def test_a_reward_function_sees_converted_logs():
    (episode,) = offenv.read_logs(NAMED, observation_scale=10, reward=lambda obs, action, next_obs: obs[:, 0])
    assert episode.rewards.tolist() == [10, 40]


@pytest.mark.parametrize("kind", ["angle", "cosine and sine", "Euler", "quaternion"])
def test_vectors_are_turned_both_ways(kind):
    angles, local = np.random.default_rng(0).normal(size=(2, 3, 3))
    size = 3 if kind in ("Euler", "quaternion") else 2
    turn = Rotation.from_euler("xyz", angles * ([1, 1, 1] if size == 3 else [0, 0, 1]))
    yaw = angles[:, 2:]
    orientation = {
        "angle": yaw,
        "cosine and sine": np.hstack([np.cos(yaw), np.sin(yaw)]),
        "Euler": angles,
        "quaternion": turn.as_quat()[:, [3, 0, 1, 2]],
    }[kind]
    local, world = local[:, :size], turn.apply(local)[:, :size]
    (episode,) = offenv.read_logs(
        [STEPS | {"observations": np.hstack([local, world, orientation])}],
        orientation=range(2 * size, 2 * size + orientation.shape[1]),
        to_world_frame=range(size),
        to_body_frame=range(size, 2 * size),
    )
    assert episode.observations == pytest.approx(np.hstack([world, local, orientation]))


@pytest.mark.parametrize(
    ("shift", "seen", "action", "reward"), [(1, [1, 4], [3, 4], 1), (-1, [4, 7], [1, 2], 2)]
)
def test_a_shift_drops_a_step_but_not_the_termination(shift, seen, action, reward):
    (episode,) = offenv.read_logs([STEPS | {"terminations": [False, True]}], action_shift=shift)
    assert (episode.observations[:, 0].tolist(), episode.actions.tolist()) == (seen, [action])
    assert (episode.rewards.tolist(), episode.terminations.tolist()) == ([reward], [True])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"observation_order": [0, 1]}, "each of the 3 columns"),
        ({"observation_order": {0: 1}}, "observation_order leaves out column 0"),
        ({"action_order": [0, 2]}, "action_order has 2, which is no column.*0 to 1.*'left'"),
        ({"observation_scale": {"d": 2}}, "has 'd', which is no column"),
        ({"observation_scale": [1, 0, 1]}, "is 0 for column 1"),
        ({"action_offset": [1, np.nan]}, "nan for column 1"),
        ({"action_scale": "2"}, "action_scale is '2'"),
        ({"to_world_frame": [0, 1]}, "orientation= goes with"),
        ({"orientation": [], "to_body_frame": [0, 1]}, "orientation has 0 columns"),
        ({"orientation": [2], "to_body_frame": [0]}, "turns vectors of 2"),
        ({"orientation": [1], "to_body_frame": [0, 1]}, "Column 1 is there twice"),
        ({"action_shift": 0.5}, "whole number"),
        ({"action_shift": 2}, "leaves no step"),
    ],
)
def test_a_bad_option_is_refused(options, words):
    with pytest.raises(offenv.InputError, match=words):
        offenv.read_logs(NAMED, **options)


def test_flags_and_a_study_file_say_the_same(tmp_path):
    flags = {
        "observation_order": "2,0,1",
        "observation_scale": "c:10",
        "action_scale": "2",
        "action_offset": "-1, 0",
    }
    Path(path := tmp_path / "study.toml").write_text(
        "[logs]\nobservation_order = ['c', 0, 1]\nobservation_scale = { 0 = 10 }\naction_scale = 2\n"
        "action_offset = '-1,0'\n"
    )
    study = {key: read_study(path)[key] for key in flags}
    for options in (LogOptions(**flags), LogOptions(**study, from_study=study)):
        assert first(**options.for_read_logs()) == ([30, 1, 2], [1, 4])
    with pytest.raises(offenv.InputError, match="--action-scale has 'x', which is no number"):
        LogOptions(action_scale="1,x").for_read_logs()
