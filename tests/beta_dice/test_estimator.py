import math
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import offenv
from offenv.bench.exact import EXACT_TASKS, LinearPolicy, Table, TablePolicy
from offenv.bench.task import Task
from offenv.core.objective import Objective
from offenv.estimators.beta_dice.estimator import prepare
from offenv.estimators.problem import Problem
from offenv.logs.prepare import prepare as prepare_logs
from offenv.policies.open import open_policy
from offenv.rollouts.run import roll_out
from offenv.simulators.open import open_simulator

ONE_OF_EACH = ["tabular-discounted", "linear-noisy"]


def find(task, logs, seed=0, starts=None):
    """The estimator's own finding, and the simulator's value."""
    sim = open_simulator(task.simulator)
    objective = Objective(task.gamma, None if math.isinf(task.horizon) else task.horizon, starts)
    policy = open_policy(task.policy, sim.spec)
    rollouts = roll_out(policy, sim, objective, np.random.default_rng(seed), allowance=3e5)
    return prepare(Problem(sim, prepare_logs(logs, sim), objective, seed))(policy, rollouts), rollouts.value


def relative_error(task, episodes, seeds):
    values = np.array([find(task, task.logs(episodes, seed), seed)[0].value for seed in range(seeds)])
    return np.sqrt(np.mean((values / task.exact_value - 1) ** 2))


def is_fatal(raw):
    return any(each.severity == "fatal" for each in raw.diagnostics)


@pytest.mark.parametrize("name", [name for name in EXACT_TASKS if name.startswith("tabular")])
def test_tabular_errors_shrink_as_the_logs_grow(name):
    task = EXACT_TASKS[name]()
    few, many = relative_error(task, 30, seeds=3), relative_error(task, 3000, seeds=3)
    assert many < min(0.04, few / 3)


@pytest.mark.slow
def test_errors_shrink_with_random_continuous_dynamics():
    task = EXACT_TASKS["linear-noisy"]()
    few, many = relative_error(task, 10, seeds=3), relative_error(task, 1500, seeds=1)
    assert many < min(0.03, few / 2)


@pytest.mark.parametrize(
    ("name", "episodes", "tolerance"), [("linear-discounted", 200, 0.07), ("linear-deterministic", 30, 0.015)]
)
def test_evaluate_is_near_the_exact_value_without_sync(name, episodes, tolerance):
    task = EXACT_TASKS[name]()

    class RolloutsOnly:
        observation_space, action_space = task.simulator.observation_space, task.simulator.action_space
        reset, step = task.simulator.reset, task.simulator.step

    logs = task.logs(episodes, 0)
    estimate = offenv.evaluate(task.policy, RolloutsOnly(), logs, gamma=task.gamma, horizon=task.horizon)
    assert estimate.method == "beta-dice"
    assert estimate.value == pytest.approx(task.exact_value, rel=tolerance)


def test_standard_errors_are_the_size_of_the_errors():
    task = EXACT_TASKS["tabular-terminating"]()
    findings = [find(task, task.logs(300, seed), seed)[0] for seed in range(25)]
    scores = [(raw.value - task.exact_value) / raw.errors["estimator"] for raw in findings]
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.4


class Ledge:
    """Earns 1 a step until a wind blows it past the edge. The observation is continuous, the action not."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Discrete(2)

    def __init__(self, wind):
        self.wind = wind

    def reset(self, n, rng):
        state = np.column_stack([rng.normal(0, 0.2, n), np.full(n, 7.0)])
        return state, state.copy()

    def step(self, state, action, rng):
        state[:, 0] = 0.8 * state[:, 0] + self.wind - 0.2 * action + rng.normal(0, 0.25, len(state))
        return state, state.copy(), np.ones(len(state)), state[:, 0] > 1


def coin(chance):
    return lambda obs, rng: (rng.random(len(obs)) < chance).astype(int)


def test_termination_is_the_whole_answer_when_every_reward_is_one():
    task = Task(Ledge(0.15), Ledge(0.3), coin(0.8), {"even": coin(0.5)}, horizon=30)
    truth, _ = task.truth(10_000)
    raw, simulated = find(task, task.logs(400, 0))
    assert simulated > 1.4 * truth
    assert raw.value == pytest.approx(truth, rel=0.1)


class Dial:
    """Two states, and a continuous action that sets the chance of being in the one that pays."""

    observation_space, action_space = Discrete(2, start=3), Box(0, 1, (1,))

    def __init__(self, gain):
        self.gain = gain

    def reset(self, n, rng):
        return np.zeros(n, int), np.full(n, 3)

    def step(self, state, action, rng):
        following = (rng.random(len(state)) < self.gain * action[:, 0]).astype(int)
        return following, following + 3, 1.0 * state, np.zeros(len(state), bool)


def test_discrete_observations_with_continuous_actions():
    def uniform(low, high):
        return lambda obs, rng: rng.uniform(low, high, (len(obs), 1))

    task = Task(Dial(1.0), Dial(0.5), uniform(0.6, 1), {"any": uniform(0, 1)}, horizon=11)
    assert find(task, task.logs(300, 0))[0].value == pytest.approx(10 * 0.5 * 0.8, rel=0.1)


def test_weight_reaches_states_that_the_simulator_never_does():
    def corridor(slip):
        moves = np.zeros((2, 2, 2))
        moves[0], moves[1, 0], moves[1, 1] = (1 - slip, slip), (0, 1), (0.5, 0.5)
        return Table(moves, np.array([[1.0, 1], [-1, -1]]), np.array([1.0, 0]), np.zeros(2, bool))

    policy, real = TablePolicy(np.array([[1.0, 0], [0, 1]])), corridor(0.2)
    task = Task(corridor(0), real, policy, {"coin": coin(0.5)}, horizon=20)
    raw, simulated = find(task, task.logs(2000, 0))
    assert simulated == 20
    assert raw.value == pytest.approx(real.value(policy, 1, 20), rel=0.05)


class Smoothed:
    def __init__(self, gain):
        self.gain = gain

    def reset(self, n):
        return np.zeros((n, 1))

    def act(self, memory, obs, rng):
        action = 0.7 * memory + 0.3 * obs @ self.gain.T
        return action, action


class Alternating:
    def reset(self, n):
        return np.zeros(n, int)

    def act(self, memory, obs, rng):
        action = np.where(memory == 2, 1, 2)
        return action, action


def test_a_continuous_policy_with_memory():
    task = EXACT_TASKS["linear-deterministic"]()
    task, real = replace(task, policy=Smoothed(task.policy.gain)), task.real
    # The state and the memory together follow a linear loop.
    action = np.append(0.3 * task.policy.gain, 0.7)
    loop = np.vstack([np.pad(real.a, ((0, 0), (0, 1))) + real.b * action, action])
    cost = np.diag([1, 1, 0]) + real.effort * np.outer(action, action)
    moment = np.pad(np.outer(real.start_mean, real.start_mean) + real.start_spread**2 * np.eye(2), (0, 1))
    powers = [np.linalg.matrix_power(loop, time) for time in range(30)]
    truth = -sum(np.trace(cost @ power @ moment @ power.T) for power in powers)
    raw, simulated = find(task, task.logs(200, 0))
    assert abs(raw.value - truth) < 0.2 * abs(simulated - truth)


def test_a_discrete_policy_with_memory():
    task = replace(EXACT_TASKS["tabular-discounted"](), policy=Alternating(), exact_value=None)
    truth, _ = task.truth(10_000)
    raw, simulated = find(task, task.logs(3000, 0))
    assert abs(raw.value - truth) < 0.1 * abs(simulated - truth)


def test_given_starts_replace_the_simulators():
    task = EXACT_TASKS["linear-deterministic"]()
    start = np.array([0.6, 0.3])
    truth = replace(task.real, start_mean=start, start_spread=0).value(task.policy, 1, task.horizon)
    assert find(task, task.logs(40, 0), starts=start[None])[0].value == pytest.approx(truth, rel=0.03)


def test_steps_whose_outcome_was_not_logged_are_left_out():
    task = replace(EXACT_TASKS["tabular-discounted"](), episode_length=2)
    task = replace(task, real=replace(task.real, start=np.full(8, 1 / 8)))
    logs = [
        replace(episode, observations=episode.observations[[0, 1, 1]], final_observation_known=False)
        for episode in task.logs(20_000, 0)
    ]
    assert find(task, logs)[0].value == pytest.approx(task.exact_value, rel=0.06)


def test_a_simulator_that_is_right_is_usually_left_alone():
    task = EXACT_TASKS["tabular-rewards"]()
    task = replace(task, simulator=task.real)
    results = [find(task, task.logs(50, seed), seed) for seed in range(12)]
    assert sum(raw.value == simulated for raw, simulated in results) >= 8


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_logs_that_never_act_like_the_policy_give_a_fatal_doubt(name):
    elsewhere = {
        "tabular-discounted": lambda obs: np.zeros(len(obs), int),
        "linear-noisy": lambda obs, rng: rng.normal(5, 0.1, (len(obs), 1)),
    }
    task = replace(EXACT_TASKS[name](), controllers={"elsewhere": elsewhere[name]})
    raw, simulated = find(task, task.logs(30, 0))
    assert is_fatal(raw)
    assert raw.value == simulated
    assert raw.errors["estimator"] > abs(simulated - task.exact_value)


@pytest.mark.parametrize("name", ["tabular-discounted", "linear-deterministic"])
def test_one_seed_gives_one_result_and_scaling_rewards_scales_it(name):
    task = EXACT_TASKS[name]()
    logs = task.logs(30, 0)

    class Scaled:
        observation_space, action_space = task.simulator.observation_space, task.simulator.action_space
        reset, sync = task.simulator.reset, task.simulator.sync

        def step(self, state, action, rng):
            state, observation, reward, terminated = task.simulator.step(state, action, rng)
            return state, observation, -1000 * reward, terminated

    raw, simulated = find(task, logs)
    scaled, _ = find(replace(task, simulator=Scaled()), [replace(e, rewards=-1000 * e.rewards) for e in logs])
    assert raw.value != simulated
    assert find(task, logs)[0].value == raw.value
    assert scaled.value == pytest.approx(-1000 * raw.value, rel=1e-3)
    assert scaled.errors["estimator"] == pytest.approx(1000 * raw.errors["estimator"], rel=1e-2)


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize(("episodes", "length"), [(1, 1), (1, 30), (5, 1)])
def test_scraps_of_logs_give_a_finite_answer_and_a_doubt(name, episodes, length):
    task = replace(EXACT_TASKS[name](), episode_length=length)
    raw, _ = find(task, task.logs(episodes, 0))
    assert np.isfinite([raw.value, raw.degrees_of_freedom]).all()
    assert 0.02 * abs(task.exact_value) < raw.errors["estimator"] < np.inf
    assert any(each.severity != "note" for each in raw.diagnostics)


@pytest.mark.parametrize(("gamma", "horizon"), [(1.0, 1), (0.0, 5), (0.5, 1000)])
def test_extreme_objectives(gamma, horizon):
    task = EXACT_TASKS["linear-deterministic"]()
    policy = LinearPolicy(task.policy.gain, 0.3)
    task = replace(task, policy=policy, gamma=gamma, horizon=horizon, episode_length=3)
    raw, _ = find(task, task.logs(400, 0))
    assert not is_fatal(raw)
    assert raw.value == pytest.approx(task.real.value(policy, gamma, horizon), rel=0.03)
