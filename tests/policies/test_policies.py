from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from offenv.core.errors import InputError
from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy

OBS = np.array([[0.5, -3.0], [2.0, 0.25], [-1.0, 0.0]])
TORQUE, PAIR, CHOICE = Box(-1, 1, (1,)), Box(-1, 1, (2,)), Discrete(2, start=1)


def opened(policy, space=TORQUE):
    return open_policy(policy, EnvSpec(Box(-9, 9, (2,)), space, ("a", "b")))


def act(policy, space=TORQUE, obs=OBS):
    policy = opened(policy, space)
    return policy.act(policy.reset(len(obs)), obs, np.random.default_rng(7))[1]


def noise(obs, rng, scale=1.0):
    return scale * rng.random(len(obs))


class Noise:
    def __call__(self, obs, rng=None):
        return noise(obs, rng)


class Integral:
    def reset(self, n):
        return np.zeros((n, 1))

    def act(self, memory, obs, generator):
        total = memory + obs[:, :1]
        return total, total


@pytest.mark.parametrize(
    "policy",
    [
        noise,
        Noise(),
        partial(noise, scale=1.0),
        lambda obs, *, rng: noise(obs, rng),
        lambda obs, rng, /: noise(obs, rng),
        lambda obs, scale=1.0, rng=None: noise(obs, rng, scale),
    ],
)
def test_passes_the_generator_by_name(policy):
    np.testing.assert_array_equal(act(policy), np.random.default_rng(7).random((3, 1)))


def test_passes_no_generator_otherwise():
    assert act(lambda obs, gain=0.5: gain * obs[:, 0]).tolist() == [[0.25], [1], [-0.5]]
    np.testing.assert_array_equal(act(np.tanh, PAIR), np.tanh(OBS))
    np.testing.assert_array_equal(act(abs, PAIR), np.minimum(abs(OBS), 1))


@pytest.mark.parametrize("returned", [[1, 2, 1], [[1.0], [2.0], [1.0]], np.array([1, 2, 1], np.uint8)])
def test_discrete_actions_become_integers(returned):
    action = act(lambda obs: returned, CHOICE)
    assert (action.tolist(), action.dtype) == ([1, 2, 1], np.int64)


def test_the_policy_may_change_its_observations():
    def policy(obs):
        obs *= 0.25
        return obs

    obs = OBS.copy()
    np.testing.assert_array_equal(act(policy, PAIR, obs), OBS / 4)
    np.testing.assert_array_equal(obs, OBS)


def test_memory_is_neither_clipped_nor_shared():
    policy = opened(Integral())
    memory, action = policy.act(policy.reset(3), OBS, None)
    assert policy.has_memory and action.tolist() == [[0.5], [1], [-1]]
    action[:] = 0
    memory, _ = policy.act(policy.remember(memory, action), OBS, None)
    assert memory.tolist() == [[1], [4], [-2]]


def test_remember_gets_its_own_copy_of_the_command():
    class Remembering(Integral):
        def remember(self, memory, action):
            return action

    command = np.full((3, 1), 5.0)
    memory = opened(Remembering()).remember(np.zeros((3, 1)), command)
    command[:] = 0
    assert (memory == 5).all()


@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize(
    ("policy", "space"),
    [
        (lambda obs: -obs[0], TORQUE),
        (lambda obs: np.array([1.0, 2.0]) @ obs, TORQUE),
        (lambda obs: np.eye(2) @ obs, PAIR),
        (lambda obs: 1 if obs[1] > 0 else 2, CHOICE),
        (lambda obs: 1 + (obs[0] > 0), CHOICE),
    ],
)
def test_a_function_of_one_observation_gets_advice(policy, space, n):
    with pytest.raises(InputError, match="takes a batch"):
        act(policy, space, OBS[:n])


def test_a_square_batch_leaves_the_random_stream_alone():
    np.testing.assert_array_equal(act(noise, obs=OBS[:2]), np.random.default_rng(7).random((2, 1)))


@pytest.mark.parametrize(
    ("policy", "space", "message"),
    [
        (lambda obs: np.where(obs == 2, np.nan, 0), PAIR, r"NaN in action column 0 .*\(row 1\)"),
        (lambda obs: obs, TORQUE, "has 1 column"),
        (lambda obs: None, TORQUE, "returned None"),
        (lambda obs: (obs, None), PAIR, "not an array of numbers"),
        (lambda obs: obs, CHOICE, "argmax"),
        (lambda obs: [1, 1.5, 1], CHOICE, "1.5.*whole number from 1 to 2"),
        (lambda obs: [1, 0, 1], CHOICE, "whole number from 1 to 2"),
        (lambda obs: {}["gain"], TORQUE, "The policy raised KeyError"),
        (
            type("Bare", (Integral,), {"act": lambda self, memory, obs, rng: obs})(),
            PAIR,
            r"\(memory, action\)",
        ),
    ],
)
def test_refuses_bad_actions(policy, space, message):
    with pytest.raises(InputError, match=message):
        act(policy, space)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Integral, r"Pass an instance: Integral\("),
        (OBS, "cannot be called"),
        (lambda obs, generator: obs, "parameter named rng"),
        (type("Single", (Integral,), {"reset": lambda self: 0})(), r"reset\(n\)"),
        (type("Short", (Integral,), {"act": lambda self, obs: 0})(), r"act\(memory, obs, rng\)"),
    ],
)
def test_refuses_what_is_not_a_policy_without_calling_it(policy, message):
    with pytest.raises(InputError, match=message):
        opened(policy)
