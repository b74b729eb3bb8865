import math
import weakref
from dataclasses import replace

import numpy as np
import pytest

import offenv
from offenv.bench.exact import EXACT_TASKS
from offenv.bench.machines import Feedback, Slider
from offenv.bench.task import Task
from offenv.core.objective import Objective
from offenv.logs.prepare import prepare
from offenv.policies.open import open_policy
from offenv.rollouts.along_log import next_actions
from offenv.rollouts.replay import replay
from offenv.rollouts.run import roll_out
from offenv.simulators.open import open_simulator


def run(task, simulator, seed=0, **options):
    sim = open_simulator(simulator)
    objective = Objective(task.gamma, None if math.isinf(task.horizon) else task.horizon)
    return roll_out(
        open_policy(task.policy, sim.spec), sim, objective, np.random.default_rng(seed), **options
    )


@pytest.mark.parametrize("name", EXACT_TASKS)
def test_value_and_occupancy_agree_with_the_exact_answer(name):
    task = EXACT_TASKS[name]()
    rollouts = run(task, task.real)
    assert rollouts.value == pytest.approx(task.exact_value, abs=4 * rollouts.standard_error + 2e-3)
    assert rollouts.standard_error < 0.005 * abs(task.exact_value)
    occupancy = rollouts.occupancy
    assert occupancy.weight @ occupancy.reward == pytest.approx(task.exact_value, rel=0.04)
    first = occupancy.time == 0
    assert occupancy.return_to_go[first] == pytest.approx(rollouts.returns[occupancy.episode[first]])


def test_the_control_variate_cuts_the_error_without_bias():
    task = EXACT_TASKS["linear-deterministic"]()
    runs = [run(task, task.real, seed, allowance=3e4) for seed in range(30)]
    errors = np.array([each.value - task.exact_value for each in runs])
    plain = np.array([each.returns.mean() - task.exact_value for each in runs])
    assert np.sqrt(np.mean(errors**2)) < 0.6 * np.sqrt(np.mean(plain**2))
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(np.mean([e.standard_error for e in runs]), rel=0.5)


def logged(real, episodes=6):
    task = Task(real, real, None, {"a": Feedback((2.0, 1.0), 0.5)}, horizon=20)
    sim = open_simulator(real)
    return sim, prepare(task.logs(episodes, 0), sim)


def test_replay_lets_hidden_state_run_on():
    sim, logs = logged(Slider(delay=2, lag=0.5))
    predicted = replay(sim, logs, logs.action[None], np.random.default_rng(0))
    assert predicted.observation[0] == pytest.approx(logs.next_observation)
    assert predicted.reward[0] == pytest.approx(logs.reward)


@pytest.mark.parametrize("remembers", [False, True])
def test_a_policy_with_memory_is_run_along_the_log(remembers):
    class Echo:
        def reset(self, n):
            return np.zeros((n, 1))

        def act(self, memory, obs, rng):
            action = 0.5 * memory + 0.1 * obs[:, :1]
            return action, action

    if remembers:
        Echo.remember = lambda self, memory, action: action
    sim, logs = logged(Slider())
    expected = []
    for row in range(len(logs)):
        own = 0.1 * logs.observation[row, 0] if logs.time[row] == 0 else expected[-1]
        expected.append(
            0.5 * (logs.action[row, 0] if remembers else own) + 0.1 * logs.next_observation[row, 0]
        )
    found = next_actions(open_policy(Echo(), sim.spec), logs, np.random.default_rng(0))
    assert found[:, 0] == pytest.approx(expected)


def test_one_state_is_alive_at_a_time_and_each_is_used_once():
    alive, spent = weakref.WeakSet(), weakref.WeakSet()

    class Scene(Slider):
        max_batch = 50

        def _fresh(self, state, old=None):
            assert old not in spent
            if old is not None:
                spent.add(old)
            alive.add(state)
            return state

        def reset(self, n, rng):
            assert n <= self.max_batch and not set(alive) - set(spent)
            state, obs = super().reset(n, rng)
            return self._fresh(state), obs

        def step(self, hidden, action, rng):
            state, *rest = super().step(hidden, action, rng)
            return self._fresh(state, hidden), *rest

        def sync(self, hidden, obs):
            return self._fresh(super().sync(hidden, obs), hidden)

    task = Task(Scene(), Slider(mass=1.5), Feedback((2.0, 1.0)), {"a": Feedback((1.0, 1.0), 0.5)}, horizon=15)
    estimate = offenv.evaluate(task.policy, task.simulator, task.logs(12, 0), horizon=15)
    assert estimate.value == pytest.approx(replace(task, simulator=None).truth(20_000)[0], rel=0.012)


def test_a_larger_allowance_does_not_trade_the_control_variate_for_noisier_episodes():
    task = Task(Slider(), Slider(), Feedback((3.0, 2.0)), {}, horizon=5)
    less, more = (run(task, Slider(), precision=0.0, allowance=each) for each in (1e5, 4e5))
    assert len(less.extra_start_values) > 1
    assert more.standard_error <= less.standard_error
