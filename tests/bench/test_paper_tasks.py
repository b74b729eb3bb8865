"""The paper's tasks are what they claim to be, and their base policies are competent."""

from dataclasses import replace

import gymnasium
import mujoco
import numpy as np
import pytest

from offenv.bench.paper import cartpole, halfcheetah, reacher, taxi
from offenv.bench.paper.base_policies import trained
from offenv.bench.paper.kinova import arm
from offenv.bench.paper.kinova.simulators import physics
from offenv.bench.paper.plan import EXPERIMENTS

pytestmark = pytest.mark.filterwarnings("ignore:MuJoCo")


def task_of(name, target):
    experiment = EXPERIMENTS[name]
    return experiment.tasks(experiment.gap, experiment.delta)[target]


def in_the_simulator(task, episodes, policy=None):
    return replace(task, real=task.simulator, controllers={"own": policy or task.policy}).logs(episodes, 0)


@pytest.mark.parametrize(
    ("env", "ours", "changes"),
    [
        (taxi.TaxiEnv, taxi.Taxi(), {}),
        (lambda: gymnasium.make("CartPole-v1"), cartpole.CartPole(15), {"gravity": 15}),
    ],
)
def test_the_batched_tasks_step_as_gymnasiums_do(env, ours, changes):
    env, rng, obs, ended = env(), np.random.default_rng(0), None, True
    vars(env.unwrapped).update(changes)
    for seed in range(3000):
        obs = env.reset(seed=seed)[0] if ended else obs
        action = rng.integers(env.action_space.n, size=1)
        _, *expected = ours.step(np.array([obs]), action, rng)
        obs, reward, ended, _, _ = env.step(int(action[0]))
        assert np.hstack([obs, reward, ended]) == pytest.approx(np.hstack([e[0] for e in expected]), abs=1e-5)


def test_taxis_exact_value_agrees_with_monte_carlo():
    task = task_of("taxi", "0.2")
    value, error = replace(task, exact_value=None).truth(10_000)
    assert abs(value - task.exact_value) < 3 * error < 0.04 * abs(value)


def test_taxi_logs_as_many_steps_as_whole_episodes_would_have():
    steps = [len(episode) for episode in taxi.EXPERIMENT.logs(task_of("taxi", "0.1"), 10, 0)]
    assert sum(steps[:-1]) < 1500 <= sum(steps)


def test_the_taxi_driver_is_optimal():
    following, reward, terminated, starts = taxi.rules()
    values = np.zeros(taxi.STATES)
    for _ in range(taxi.HORIZON):
        values = np.max(reward + taxi.GAMMA * ~terminated * values[following], axis=1)
    assert taxi.Taxi().value(trained("taxi"), 0) == pytest.approx(values[starts].mean())


def test_the_other_base_policies_do_their_tasks():
    task = task_of("cartpole", "0.2")
    assert {len(e) for e in in_the_simulator(task, 100, replace(task.policy, noise=0))} == {cartpole.HORIZON}
    misses = [np.hypot(*e.observations[-1, 8:]) for e in in_the_simulator(task_of("reacher", "0.0"), 20)]
    assert np.mean(misses) < 0.005
    speeds = [e.observations[50:, 8].mean() for e in in_the_simulator(task_of("halfcheetah", "0.0"), 10)]
    assert np.median(speeds) > 2.5
    assert min(e.rewards[-1] for e in in_the_simulator(task_of("kinova", "goal3"), 10)) > -0.02


def test_reachers_links_and_reward():
    env = reacher.make(0.075)
    env.reset(seed=0)
    env.unwrapped.set_state(np.array([0, 0, 0.1, 0.1]), np.zeros(4))
    assert env.unwrapped.get_body_com("fingertip")[:2] == pytest.approx([0.16, 0])
    obs, reward, *_ = env.step(np.array([0.5, -1.0]))
    assert reward == pytest.approx(-np.hypot(*obs[8:]) - 0.1 * 1.25)


def test_the_cheetahs_torque():
    assert halfcheetah.make(1.3).unwrapped.model.actuator_gear[0, 0] == pytest.approx(1.3 * 120)


def test_the_arm_has_the_published_geometry_and_masses():
    poses = np.array([np.zeros(7), arm.HOME])
    assert arm.hand(poses) == pytest.approx(
        np.array([[0, -0.02485, 1.187385], [0.456665, 0.00135, 0.433724]]), abs=1e-5
    )
    data = mujoco.MjData(physics(False))
    data.qpos[:] = arm.HOME
    mujoco.mj_forward(physics(False), data)
    assert data.qfrc_bias == pytest.approx([0, -8.7269, -0.0924, 4.4861, -0.0033, 0.9683, -0.0014], abs=1e-3)
    assert data.qacc == pytest.approx(np.zeros(7), abs=1e-9)  # its own weight is compensated


def test_the_stand_in_sags_under_its_payload():
    data = mujoco.MjData(physics(True))
    data.qpos[:] = arm.HOME
    mujoco.mj_forward(physics(True), data)
    lever = arm.hand(arm.HOME[None])[0, 0]
    assert (data.qfrc_passive - data.qfrc_bias)[1] == pytest.approx(0.8 * 9.81 * lever, rel=1e-3)
