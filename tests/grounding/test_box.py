from dataclasses import dataclass, replace

import numpy as np
import pytest
from grounding.systems import Walk, steer
from gymnasium.spaces import Box

import offenv
from offenv.bench.gaps import swing_task
from offenv.bench.machines import Feedback, Slider, Swing
from offenv.bench.paper.plan import EXPERIMENTS
from offenv.bench.task import Task

CONTROLLERS = {"a": Feedback((1.5, 1.0), 0.8), "b": Feedback((3.0, 2.0), 0.8)}


def logs_of(real, episodes=20, horizon=60, seed=0):
    return Task(None, real, None, CONTROLLERS, horizon).logs(episodes, seed)


def step_from(simulator, obs, action, n=4000):
    rng = np.random.default_rng(1)
    state = simulator.sync(simulator.reset(n, rng)[0], np.tile(obs, (n, 1)))
    return simulator.step(state, np.tile(action, (n, 1)), rng)[1]


def test_a_delay_is_found_exactly_and_does_not_fade_far_from_the_logs():
    real, rng = Slider(delay=2), np.random.default_rng(0)
    grounded = offenv.ground(Slider(), logs_of(real, 8, 30))
    assert grounded.corrections[0] == "a 2-step delay"
    far, commands = np.full((8, 2), 300.0), rng.uniform(-3, 3, (10, 8, 1))

    def last_observation(simulator):
        state = simulator.sync(simulator.reset(8, rng)[0], far)
        for command in commands:
            state, obs, _, _ = simulator.step(state, command, rng)
        return obs

    assert last_observation(grounded) == pytest.approx(last_observation(real), abs=1e-6)
    assert last_observation(Slider()) != pytest.approx(last_observation(real), abs=0.1)


def test_the_residual_is_right_near_the_logs_and_fades_far_from_them():
    grounded = offenv.ground(Slider(), logs_of(Slider(mass=2.0, bias=0.5)))
    near, far = [0.8, -0.3], [300.0, 200.0]
    assert step_from(grounded, near, [1.0]) == pytest.approx(
        step_from(Slider(mass=2.0, bias=0.5), near, [1.0]), abs=1e-5
    )
    assert step_from(grounded, far, [0.0]) == pytest.approx(step_from(Slider(), far, [0.0]), abs=1e-6)


@pytest.mark.parametrize("real_gusts", [0.7, 2.0, 3.0])
def test_a_random_simulator_gets_the_real_noise_and_not_the_sum_of_both(real_gusts):
    real = Slider(gusts=real_gusts, bias=1.0)
    grounded = offenv.ground(Slider(gusts=2.0), logs_of(real, 40))
    found, expected = (step_from(each, [0.5, 0.0], [0.0])[:, 1] for each in (grounded, real))
    assert found.std() == pytest.approx(expected.std(), rel=0.08)
    assert found.mean() == pytest.approx(expected.mean(), abs=0.02)


def test_cosine_and_sine_stay_on_the_circle():
    task = swing_task(Swing(gravity=13.0, jitter=2.0))
    grounded, rng = offenv.ground(task.simulator, task.logs(12, 0)), np.random.default_rng(0)
    state, obs = grounded.reset(50, rng)
    for _ in range(60):
        state, obs, _, _ = grounded.step(state, task.policy(obs, rng), rng)
        assert np.hypot(obs[:, 0], obs[:, 1]) == pytest.approx(1)
    assert grounded.corrections


@dataclass(frozen=True)
class Rotor:
    """Turns round and round, and reports its angle within one turn."""

    drift: float
    observation_space = Box(-np.pi, np.pi, (1,), np.float64)
    action_space = Box(-1.0, 1.0, (1,), np.float64)
    angles = (0,)

    def reset(self, n, rng):
        angle = rng.uniform(-np.pi, np.pi, (n, 1))
        return angle, angle

    def step(self, angle, action, rng):
        angle = (angle + 0.3 * action + self.drift + np.pi) % (2 * np.pi) - np.pi
        return angle, angle, np.cos(angle[:, 0]), np.zeros(len(angle), bool)

    def sync(self, angle, obs):
        return obs


def test_a_wrapped_angle_is_corrected_the_short_way_round():
    logs = Task(None, Rotor(0.2), None, {"a": Feedback((0.0,), 1.0)}, 60).logs(10, 0)
    grounded = offenv.ground(Rotor(0.0), logs)
    assert step_from(grounded, [3.1], [0.0], 8) == pytest.approx(3.3 - 2 * np.pi, abs=1e-5)


@pytest.mark.parametrize(
    ("simulator", "real", "allowed"),
    [
        (Walk(), Walk(drift=0.04), 3.0),
        (Walk(), Walk(limit=0.5), 2.2),
        (Walk(), Walk(breakdown=0.02), 6.0),
        (Walk(noise=0.0), Walk(noise=0.2), 1.6),
    ],
    ids=["drift", "limit", "breakdown", "noise"],
)
def test_termination_is_learnt_without_a_score(simulator, real, allowed):
    task = Task(simulator, real, steer(0.3), {"loose": steer(0.0), "firm": steer(0.4)}, horizon=80)
    found, truth = (
        offenv.evaluate(task.policy, simulator, task.logs(150, 0), horizon=80),
        task.truth(20_000)[0],
    )
    assert abs(found.sim_value - truth) > 15
    assert found.value == pytest.approx(truth, abs=allowed)


def test_a_lasting_disturbance_is_not_mistaken_for_dynamics():
    real = Slider(gusts=0.8, gust_memory=0.95)
    task = Task(Slider(), real, Feedback((5.0, 3.0)), CONTROLLERS, horizon=100)
    found, truth = (
        offenv.evaluate(task.policy, Slider(), task.logs(60, 0), horizon=100),
        task.truth(20_000)[0],
    )
    assert abs(found.value - truth) < abs(found.sim_value - truth) / 6


class Rattling(Slider):
    """Its noise grows with how hard it has lately been pushed; the simulator has none."""

    def step(self, hidden, action, rng):
        shaking = 0.95 * np.abs(hidden.wind) + 0.05 * np.abs(action[:, 0])
        hidden, obs, reward, ended = super().step(hidden, action, rng)
        obs[:, 1] += 0.02 * shaking * rng.standard_normal(len(obs))
        return replace(hidden, state=obs, wind=shaking), obs, reward, ended


def test_noise_follows_recent_activity():
    controllers = {str(dither): Feedback((2.0, 2.0), dither) for dither in (0.2, 0.5, 1.0, 2.5)}
    grounded = offenv.ground(Slider(), Task(None, Rattling(), None, controllers, 150).logs(24, 0))

    def scatter(simulator, dither):
        rng, policy = np.random.default_rng(0), Feedback((2.0, 2.0), dither)
        state, obs = simulator.reset(2000, rng)
        for _ in range(80):
            state, obs, _, _ = simulator.step(state, np.clip(policy(obs, rng), -3, 3), rng)
        still = np.zeros_like(obs)
        return simulator.step(simulator.sync(state, still), still[:, :1], rng)[1][:, 1].std()

    assert scatter(Rattling(), 2.5) > 5 * scatter(Rattling(), 0.2)
    assert scatter(grounded, 2.5) > 4 * scatter(grounded, 0.2)


class Watched(Slider):
    """Its reward comes from the measurement, noise and all."""

    def step(self, hidden, action, rng):
        hidden, obs, _, ended = super().step(hidden, action, rng)
        return hidden, obs, -(obs[:, 0] ** 2), ended


@pytest.mark.parametrize("kind", [Slider, Watched])
def test_a_reward_may_follow_the_state_or_its_noisy_measurement(kind):
    task = Task(kind(), kind(sensor_noise=0.2), Feedback((4.0, 2.0)), CONTROLLERS, horizon=100)
    found = offenv.evaluate(task.policy, task.simulator, task.logs(20, 1), horizon=100)
    assert found.value == pytest.approx(task.truth(20_000)[0], rel=0.035)


def test_exogenous_columns_are_never_corrected():
    class Goal(Slider):
        exogenous = (1,)

    logs = logs_of(Slider(bias=1.0))
    found, base = (step_from(each, [0.5, 0.0], [0.0], 8) for each in (offenv.ground(Goal(), logs), Slider()))
    assert np.array_equal(found[:, 1], base[:, 1])
    assert found[:, 0] == pytest.approx(base[:, 0] + 0.01, abs=1e-5)


@pytest.mark.slow
def test_shorter_links_are_not_taken_for_weaker_motors():
    """They weaken the joints' faint coupling by a quarter, which a gain of 0.75 would mimic."""
    task = EXPERIMENTS["reacher"].tasks(0.075, 0.5)["0.0"]
    found = offenv.evaluate(task.policy, task.simulator, task.logs(10, 2), horizon=5, seed=2, quick=True)
    corrected = next(each.message for each in found.diagnostics if each.code == "corrected")
    assert "dynamics" in corrected and "gain" not in corrected
