from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from offenv.core.episodes import Logs
from offenv.core.errors import InputError, InputWarning
from offenv.core.spec import EnvSpec
from offenv.logs.prepare import prepare
from offenv.logs.read import read_logs

pytestmark = pytest.mark.filterwarnings("error")


def sim(score=None, step_limit=None, **spec):
    line = EnvSpec(Box(-np.inf, np.inf, (1,)), Box(-1, 1, (1,)), ("x",))
    return SimpleNamespace(
        spec=replace(line, **spec), can_score=score is not None, score=score, step_limit=step_limit
    )


def cliff(observation, action, next_observation):
    """The reward is the action, and x = 10 is the end."""
    return action[:, 0], next_observation[:, 0] >= 10


def walk(steps, **more):
    return {
        "observations": np.zeros(steps + 1),
        "actions": np.zeros(steps),
        "rewards": np.zeros(steps),
    } | more


def test_episodes_are_laid_back_to_back():
    steps = prepare(
        [
            {"observations": [1, 2, 3], "actions": [6, -0.5], "rewards": [1, 2], "policy": "pid"},
            {"observations": [7], "actions": [-3], "rewards": [5], "terminations": [True]},
        ],
        sim(),
    )
    assert steps.observation.tolist() == [[1], [2], [7]]
    assert steps.next_observation.tolist() == [[2], [3], [7]]
    assert steps.next_known.tolist() == [True, True, False]
    assert steps.action.tolist() == [[1], [-0.5], [-1]]
    assert steps.command.tolist() == [[6], [-0.5], [-3]]
    assert steps.reward.tolist() == [1, 2, 5]
    assert steps.terminated.tolist() == [False, False, True]
    assert (steps.lengths.tolist(), steps.controllers) == ([2, 1], ("pid", None))
    assert steps.observation.dtype == steps.action.dtype == steps.reward.dtype == np.float64


def test_discrete_columns_become_integers(write):
    grid = sim(observation_space=Discrete(3, start=5), action_space=Discrete(2, start=-1))
    steps = prepare(write("obs,action,reward", "5,-1,0", "7.0,0,1", "6,,"), grid)
    assert (steps.observation.tolist(), steps.action.tolist()) == ([5, 7], [-1, 0])
    assert steps.observation.dtype == steps.action.dtype == steps.command.dtype == np.int64


@pytest.mark.parametrize("action", [0, 3, 1.5])
def test_actions_outside_a_discrete_space(action):
    with pytest.raises(InputError, match=f"episode 0, step 1: `actions` has {action}.* from 1 to 2"):
        prepare([walk(2, actions=[1, action])], sim(action_space=Discrete(2, start=1)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": np.zeros((3, 2))}, "observations have width 2.* have width 1"),
        ({"actions": np.zeros((2, 3))}, "actions have width 3"),
        ({"observations": np.array([[0], [np.nan], [0]])}, r"step 1, column 0 \(x\)"),
        ({"rewards": np.zeros(1)}, "`rewards` has shape"),
        ({"rewards": None}, "no rewards, and the simulator has no `score`"),
    ],
)
def test_changed_episodes_are_checked_again(changes, message):
    (good,) = read_logs([walk(2)])
    with pytest.raises(InputError, match=f"episode 1.*{message}"):
        prepare(Logs([good, replace(good, **changes)], ["x"]), sim())


def test_columns_in_another_order_are_refused(write):
    cart = sim(observation_space=Box(-9, 9, (2,)), observation_names=("x", "v"))
    path = write("V,X,action,reward", "1,2,0,0")
    with pytest.raises(InputError, match="another order than the simulator's, 'x', 'v'"):
        prepare(read_logs(path, observation="?"), cart)
    assert prepare(read_logs(path, observation=["x", "v"]), cart).observation.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    "times",
    [
        (np.arange(3001) / 100).astype(np.float16),
        (64 + np.arange(3001) / 100).astype(np.float16),
        (np.arange(3001) + np.random.default_rng(0).uniform(-0.4, 0.4, 3001)) / 100,
    ],
    ids=["half precision", "mostly repeats", "jitter"],
)
def test_the_rate_is_seen_through_imperfect_stamps(times):
    logs = [walk(3000, times=times)]
    assert len(prepare(logs, sim(dt=0.01))) == 3000
    with pytest.raises(InputError, match=r"dt is 0\.0125 s"):
        prepare(logs, sim(dt=0.0125))


def test_one_episode_at_another_rate():
    logs = [walk(20, times=np.arange(21) * dt) for dt in [0.01] * 20 + [0.02]]
    with pytest.raises(InputError, match=r"episode 20: a step takes 0\.02 s"):
        prepare(logs, sim(dt=0.01))


def test_a_gap_in_time_ends_an_episode():
    with pytest.warns(InputWarning, match="first in episode 0 after 3 steps"):
        steps = prepare([walk(6, times=[0, 1, 2, 62, 63, 64, 65])], sim(dt=1))
    assert steps.lengths.tolist() == [3, 3]
    assert steps.next_known.tolist() == [True, True, False, True, True, True]


def test_score_fills_in_and_cuts_without_a_warning():
    logs = [
        {"observations": [0, 5, 10, 11, 3], "actions": [0.5, 4, 0, 0]},
        {"observations": [1, 2], "actions": [-0.5]},
    ]
    steps = prepare(logs, sim(cliff))
    assert steps.reward.tolist() == [0.5, 1, -0.5]
    assert steps.terminated.tolist() == [False, True, False]
    assert steps.lengths.tolist() == [2, 1]


def test_an_unknown_outcome_keeps_what_was_logged_or_is_dropped():
    logs = [
        {"observations": [0, 1], "actions": [1, 1], "rewards": [1, -9], "terminations": [0, 1]},
        {"observations": [4], "actions": [0], "policy": "gone"},
        {"observations": [2, 3], "actions": [0.5, 1], "policy": "kept"},
    ]
    steps = prepare(logs, sim(cliff))
    assert steps.reward.tolist() == [1, -9, 0.5]
    assert steps.terminated.tolist() == [False, True, False]
    assert steps.next_known.tolist() == [True, False, True]
    assert (steps.lengths.tolist(), steps.controllers) == ([2, 1], (None, "kept"))
    with pytest.raises(InputError, match="No logged step has a reward"):
        prepare(logs[1:2], sim(cliff))


def test_disagreement_with_score_gets_one_warning():
    logs = [walk(2), walk(2, rewards=[0, 3]), walk(2, terminations=[0, 1])]
    with pytest.warns(InputWarning, match="on 2 of 6 steps .* first at episode 1, step 1") as caught:
        steps = prepare(logs, sim(cliff))
    assert len(caught) == 1
    assert not steps.reward.any()
    assert not steps.terminated.any()


def test_rounded_rewards_agree_with_score():
    steps = prepare([walk(2, actions=[0.12345, 0.00004], rewards=[0.123, 0])], sim(cliff))
    assert steps.reward.tolist() == [0.12345, 0.00004]


def test_score_must_be_finite():
    with pytest.raises(InputError, match=r"`score` gave a NaN .* episode 0, step 0"):
        prepare([walk(1)], sim(lambda *_: (np.array([np.nan]), np.array([False]))))


def test_uneven_cut_offs_get_one_warning():
    logs = [walk(100), walk(98), walk(30), walk(40)]
    with pytest.warns(InputWarning, match="2 logged episode.*ended_early") as caught:
        prepare(read_logs(logs), sim())
    assert len(caught) == 1
    assert prepare(read_logs(logs, ended_early="terminated"), sim()).terminated.sum() == 3
    assert prepare(logs, sim(step_limit=30)).lengths.tolist() == [100, 98, 30, 40]
