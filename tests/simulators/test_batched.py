import math

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from offenv.core.errors import InputError
from offenv.simulators.open import open_simulator

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
ALL = np.ones(3, dtype=bool)


class Walk:
    """x += action, in place, in one buffer that it also returns as the observation."""

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-1, 1, (2,))

    def __init__(self, **members):
        vars(self).update(members)

    def reset(self, n, rng):
        x = np.ones((n, self.observation_space.shape[0]))
        return x, x

    def step(self, x, action, rng):
        x += action
        action *= 0
        return x, x, x[:, :1], x[:, 1:] > 2


def step_once(simulator, active=ALL):
    sim = open_simulator(simulator)
    state, _ = sim.reset(3, RNG)
    return sim.step(state, np.zeros((3, 2)), RNG, active)


def test_fills_in_the_optional_members():
    sim = open_simulator(Walk(sync=None, score=None, dt=None, angles=None, max_batch=None))
    assert (sim.can_sync, sim.can_score, sim.step_limit) == (False, False, None)
    assert (sim.max_batch, sim.step_cost, sim.spec.dt) == (4096, 1.0, None)
    assert sim.spec.observation_names == ("obs_0", "obs_1")
    assert sim.spec.reward_range == (-math.inf, math.inf)


def test_reads_the_optional_members():
    members = {"dt": 0.1, "angles": np.array([1]), "exogenous": [0], "reward_range": (0, 1), "step_limit": 9}
    sim = open_simulator(lambda: Walk(**members, max_batch=2, observation_names=["goal", "heading"]))
    spec = sim.spec
    assert (spec.dt, spec.angles, spec.exogenous, spec.reward_range) == (0.1, (1,), (0,), (0, 1))
    assert (sim.step_limit, sim.step_cost, spec.observation_names) == (9, 50, ("goal", "heading"))


@pytest.mark.parametrize("declared", [[1, 5], range(1, 9), [(1, 2, 3, 4), [5, 6, 7, 8]]])
def test_takes_quaternions_in_any_form(declared):
    sim = open_simulator(Walk(observation_space=Box(-1, 1, (9,)), quaternions=declared))
    assert sim.spec.quaternions == ((1, 2, 3, 4), (5, 6, 7, 8))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"dt": 0}, "`dt` is 0"),
        ({"step_cost": "slow"}, "microseconds"),
        ({"observation_names": "xy"}, "2 different names"),
        ({"angles": [2]}, "from 0 to 1"),
        ({"exogenous": [True, False]}, "column numbers"),
        ({"quaternions": [0]}, "four of the 2 columns"),
        ({"reward_range": (1, 0)}, "lowest, highest"),
        ({"max_batch": 0}, "1 or more"),
        ({"sync": True}, "be a method"),
        ({"step": None}, "no step method"),
        ({"observation_space": Dict(x=Discrete(2))}, "observation 'x' is a Discrete"),
        ({"action_space": MultiDiscrete([2, 2])}, "action_space is a MultiDiscrete"),
        ({"observation_space": Box(0, 255, (8, 8, 3), np.uint8)}, "image"),
        ({"observation_space": Box(0, 1, (4, 2))}, r"shape \(d,\)"),
        ({"observation_space": Box(0, 1, (513,))}, "limit is 512"),
        ({"action_space": Discrete(1025)}, "limit is 1,024"),
    ],
)
def test_refuses_bad_members(members, message):
    with pytest.raises(InputError, match=message):
        open_simulator(Walk(**members))


def test_refuses_live_environments():
    with pytest.raises(InputError, match=r"lambda: gymnasium.make\('CartPole-v1'\)"):
        open_simulator(gymnasium.make("CartPole-v1"))


def test_no_array_is_shared_with_the_simulator():
    sim = open_simulator(Walk(sync=lambda state, obs: obs))
    state, first = sim.reset(3, RNG)
    action, target = np.full((3, 2), 0.5), np.full((3, 2), 2.0)
    one = sim.step(state, action, RNG, ALL)
    two = sim.step(sim.sync(one.state, target), action, RNG, ALL)
    for array, value in [(first, 1), (action, 0.5), (target, 2), (one.observation, 1.5), (one.reward, 1.5)]:
        assert (array == value).all()
    assert two.reward.tolist() == [2.5] * 3
    assert two.terminated.tolist() == [True] * 3


def returning(observation=((0, 0),) * 3, reward=(0, 0, 0), terminated=(False,) * 3):
    return Walk(step=lambda state, action, rng: (state, observation, reward, terminated))


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        (
            Walk(step=lambda *_: (0,) * 5),
            r"step returned 5 values.*\(state, observation, reward, terminated\)",
        ),
        (Walk(reset=lambda n, rng: np.zeros((n, 2))), "reset returned a ndarray"),
        (Walk(step=lambda *_: 1 / 0), "step raised ZeroDivisionError"),
        (returning(observation=np.zeros((2, 3))), r"shape \(2, 3\) for 3 copies.*\(3, 2\)"),
        (
            returning(observation=[[0, 0], [0, 0], [0, np.nan]]),
            r"NaN as observation column 1 \(obs_1\) of copy 2",
        ),
        (returning(reward=0.0), r"reward of shape \(\)"),
        (returning(reward=[0, np.inf, 0]), "inf as reward of copy 1"),
        (returning(terminated=[0, 0, -0.5]), "terminated of copy 2; it must be true or false"),
        (
            Walk(observation_space=Discrete(3, start=1), reset=lambda n, rng: (None, np.arange(n))),
            "0 as observation of copy 0; it must be a whole number from 1 to 3",
        ),
    ],
)
def test_refuses_bad_outputs(simulator, message):
    with pytest.raises(InputError, match=message):
        step_once(simulator)


def test_inactive_rows_may_hold_anything():
    def step(x, action, rng):
        junk = np.array([1.0, 0.0, 1.0]) / np.array([1.0, 0.0, 0.0])
        return x, x * 2 * junk[:, None], junk, junk - 1

    result = step_once(Walk(step=step), np.array([True, False, False]))
    assert result.observation[0].tolist() == [2, 2]
    assert np.isfinite(result.observation).all() and np.isfinite(result.reward).all()


def test_a_terminated_copy_that_cannot_carry_on_is_no_error():
    def step(time, action, rng):
        value = np.array([5.0, np.nan if time else 5.0, 5.0])
        return time + 1, np.column_stack([value, value]), value, np.array([time == 0, time == 0, False])

    sim = open_simulator(Walk(reset=lambda n, rng: (0, np.zeros((n, 2))), step=step))
    state, _ = sim.reset(3, RNG)
    result = sim.step(sim.step(state, np.zeros((3, 2)), RNG, ALL).state, np.zeros((3, 2)), RNG, ALL)
    np.testing.assert_array_equal(result.reward, [5, np.nan, 5])
    assert result.terminated.tolist() == [False, True, False]
    assert np.isfinite(result.observation).all()


def test_score_is_checked():
    sim = open_simulator(Walk(score=lambda obs, action, after: (after[:, 0] - obs[:, 0], after[:, 1] > 0)))
    reward, terminated = sim.score(np.zeros((2, 2)), np.zeros((2, 2)), np.array([[1.0, 1], [2, 0]]))
    assert (reward.tolist(), terminated.tolist()) == ([1, 2], [True, False])
    with pytest.raises(InputError, match="score returned NaN as reward"):
        sim.score(np.zeros((1, 2)), np.zeros((1, 2)), np.full((1, 2), np.nan))
