from types import SimpleNamespace

import numpy as np
import pytest

from offenv.core.errors import InputError
from offenv.logs.read import read_logs


def episode(**changes):
    return {
        "observations": np.arange(6.0).reshape(3, 2),
        "actions": np.array([0.5, 1.5]),
        "rewards": np.array([1.0, 2.0]),
        "terminations": np.array([False, True]),
    } | changes


def test_dicts_and_objects_from_any_iterable():
    items = [
        episode(policy="pid", times=[0, 1, 2]),
        SimpleNamespace(**episode(rewards=None, terminations=None)),
    ]
    first, second = read_logs(iter(items))
    assert (first.rewards.tolist(), first.terminations.tolist()) == ([1, 2], [False, True])
    assert (first.policy, first.times.tolist(), first.final_observation_known) == ("pid", [0, 1, 2], True)
    assert (second.rewards, second.terminations.tolist()) == (None, [False, False])


def test_a_missing_final_observation_survives_a_second_reading():
    (read,) = read_logs(read_logs([episode(observations=[[0, 1], [2, 3]], times=[0, 0.5])]))
    assert read.observations.tolist() == [[0, 1], [2, 3], [2, 3]]
    assert read.times.tolist() == [0, 0.5, 1]
    assert not read.final_observation_known


def test_the_users_arrays_are_neither_shared_nor_changed():
    given = [episode(terminations=np.zeros(2, bool)), {"observations": range(9), "actions": range(8)}]
    read = read_logs(given, ended_early="terminated")[0]
    assert read.terminations[-1]
    assert not given[0]["terminations"].any()
    assert not any(np.shares_memory(getattr(read, name), array) for name, array in given[0].items())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": np.zeros((5, 2))}, "5 observations for 2 actions"),
        ({"observations": np.zeros((1, 2)), "actions": []}, "no steps"),
        ({"observations": [[0, 0], [0, np.nan], [0, 0]]}, "step 1, column 1: `observations` has NaN"),
        ({"observations": [[0, 0], [0], [0, 0]]}, "same width"),
        ({"actions": {"arm": np.zeros(2)}}, r"Dict with the keys \['arm'\]"),
        ({"observations": {"eye": np.zeros((3, 8, 8), np.uint8)}}, "only images"),
        ({"observations": np.zeros((3, 8, 8, 3), np.uint8)}, "Images cannot be used"),
        ({"observations": None}, "no `observations`"),
        ({"actions": ["left", "right"]}, "array of numbers"),
        ({"actions": np.ma.array([1, 2], mask=[0, 1])}, "step 1: `actions` has NaN"),
        ({"rewards": [0, np.inf]}, "step 1: `rewards` has an infinite"),
        ({"rewards": [0, 1, 2]}, r"`rewards` has shape \(3,\), but should have \(2,\)"),
        ({"terminations": [1, 0]}, "step 0: `terminations` is true, but"),
        ({"truncations": [1, 0]}, "step 0: `truncations` is true, but"),
        ({"terminations": [0, 0.5]}, "true or false"),
        ({"terminations": None, "dones": [0, 1]}, "`dones` but no `terminations`"),
        ({"times": [0, 2, 1]}, "step 2: `times` goes back"),
        ({"policy": len}, "one name"),
    ],
)
def test_a_bad_episode_is_named(changes, message):
    with pytest.raises(InputError, match=f"episode 1.*{message}"):
        read_logs([episode(), episode(**changes)])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "empty"),
        (None, {}, "not a NoneType"),
        (read_logs([episode()])[0], {}, "in a list"),
        ([3], {}, "is of type int"),
        ([episode()], {"reward": "r"}, "maps the columns of a file"),
    ],
)
def test_bad_sources(source, options, message):
    with pytest.raises(InputError, match=message):
        read_logs(source, **options)
