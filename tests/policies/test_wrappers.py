import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import offenv
from offenv.bench.gaps import slider_task
from offenv.bench.machines import Slider
from offenv.core.spec import EnvSpec
from offenv.policies.open import open_policy

SPEC = EnvSpec(Box(-99, 99, (1,)), Box(-99, 101, (1,)), ("x",))


def play(policy, steps, spec=SPEC, logged=None):
    """Two copies observe 1, 2, 3, ... and their negatives. This gives the first one's actions."""
    policy, rng, actions = open_policy(policy, spec), np.random.default_rng(0), []
    memory = policy.reset(2)
    for time in range(1, steps + 1):
        obs = np.array([[time], [-time]], float)
        unused = policy.act(memory, 7 * obs, rng)  # the old memory must stay intact
        memory, action = policy.act(memory, obs, rng)
        if logged is not None:
            memory = policy.remember(memory, np.full_like(unused[1], logged))
        actions.append(action[0].item())
    return actions


def test_a_function_of_one_observation():
    assert play(offenv.one_at_a_time(lambda obs: 5 if obs[0] > 1 else -5), 2) == [-5, 5]
    choices = EnvSpec(SPEC.observation_space, Discrete(3), ("x",))
    assert play(offenv.one_at_a_time(lambda obs, rng: rng.integers(2, 3)), 1, choices) == [2]
    assert not open_policy(offenv.one_at_a_time(abs), SPEC).has_memory


@pytest.mark.parametrize(
    ("fill", "logged", "rows"),
    [
        ("first", None, [[1, 1, 1, 0, 0], [1, 1, 2, 0, 10], [1, 2, 3, 10, 20]]),
        ("zeros", 4, [[0, 0, 1, 0, 0], [0, 1, 2, 0, 4], [1, 2, 3, 4, 4]]),
    ],
)
def test_history_is_oldest_first_and_follows_a_log(fill, logged, rows):
    seen = []

    def policy(row):
        seen.append(row[0].tolist())
        return 10 * row[:, 2]

    play(offenv.with_history(policy, 3, 2, fill=fill), 3, logged=logged)
    assert seen[1::2] == rows


@pytest.mark.parametrize(
    ("every", "latency", "actions"),
    [
        (3, 0, [10, 11, 12, 40, 41, 42, 70]),
        (2, 1, [0, 11, 12, 31, 32, 51, 52]),
        (1, 2, [0, 0, 12, 22, 32, 42, 52]),
    ],
)
def test_a_chunk_arrives_late_and_its_past_is_skipped(every, latency, actions):
    def plan(obs):
        return 10 * obs[:, None] + np.arange(3)[:, None]

    assert play(offenv.chunked(plan, every, latency), 7) == actions


def test_wrappers_nest():
    def plan(row):
        return [[row[1] - row[0]], [-1.0]]

    inner = offenv.with_history(offenv.one_at_a_time(plan), 2)
    assert play(offenv.rescaled(offenv.chunked(inner, 2)), 4) == [1, -99, 101, -99]


def test_a_rescaled_policy_remembers_in_its_own_units():
    echo = offenv.with_history(lambda row: row[:, 1], actions=1)
    assert play(offenv.rescaled(echo), 2, logged=51) == [1, 51]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: offenv.chunked(lambda obs: obs[:, None], 2), "at least every . latency = 2"),
        (lambda: offenv.chunked(abs, 0), "every is 0"),
        (lambda: offenv.with_history(abs, 1.5), "whole number"),
        (lambda: offenv.with_history(3), "is a int"),
        (lambda: offenv.one_at_a_time(lambda obs: 1 / 0), "ZeroDivisionError"),
        (lambda: offenv.rescaled(lambda obs: np.zeros((2, 3))), r"shape \(2, 3\)"),
    ],
)
def test_misuse_is_named(make, message):
    with pytest.raises(offenv.InputError, match=message):
        play(make(), 1)


def test_actions_that_were_never_stretched_are_flagged(recwarn):
    def evaluate(policy):
        logs = slider_task(Slider(), Slider()).logs(5, 0)
        return offenv.evaluate(policy, Slider(), logs, horizon=5, method="simulator").value

    def squashed(obs):
        return np.tanh(-0.2 * obs.sum(axis=1))

    assert evaluate(offenv.rescaled(squashed)) == evaluate(lambda obs: 3 * squashed(obs))
    evaluate(lambda obs: -0.2 * obs.sum(axis=1))  # gentle, but not squashed
    assert not recwarn
    with pytest.warns(offenv.InputWarning, match="level off at -1 and 1.*-3 to 3.*--rescale-actions"):
        evaluate(squashed)


def test_a_declared_cost_passes_through_wrappers():
    def slow(obs):
        return obs

    def cost(policy):
        return open_policy(policy, SPEC).step_cost

    assert cost(slow) == 0 < cost(offenv.one_at_a_time(slow))
    slow.step_cost = 600
    assert cost(slow) == cost(offenv.rescaled(offenv.with_history(slow, 2))) == 600
    assert cost(offenv.chunked(slow, every=3)) == 200
    assert cost(offenv.chunked(offenv.with_history(slow), every=3)) == 600  # it is asked at every step
    slow.step_cost = "1 ms"
    with pytest.raises(offenv.InputError, match="step_cost is '1 ms'"):
        cost(slow)
