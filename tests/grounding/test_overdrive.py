from dataclasses import dataclass

import numpy as np
import pytest
from gymnasium.spaces import Box

import offenv
from offenv.bench.task import Task


@dataclass(frozen=True)
class Puck:
    """Its motor's pull depends on where it is, so no term linear in the action is a stronger motor."""

    motor: float = 1.0
    sensor: float = 1.0  # the second pair of columns is its place, as a camera of this zoom sees it
    observation_space = Box(-np.inf, np.inf, (4,), np.float64)
    action_space = Box(-1, 1, (2,), np.float64)

    def reset(self, n, rng):
        place = rng.uniform(-1, 1, (n, 2))
        return place, np.hstack([place, self.sensor * place])

    def step(self, place, action, rng):
        assert np.abs(action).max() <= 1
        place = 0.95 * place + 0.1 * self.motor * action * (1.2 + np.sin(9 * place[:, ::-1]))
        seen = self.sensor * place
        return place, np.hstack([place, seen]), -np.linalg.norm(seen, axis=1), np.zeros(len(place), bool)

    def sync(self, place, obs):
        return obs[:, :2].copy()


def rough(obs, rng):
    return rng.normal(-obs[:, :2], 1.0)


def test_a_stronger_motor_is_followed_past_the_simulators_limit(tmp_path):
    offenv.ground(Puck(), Task(None, Puck(motor=1.6), None, {"rough": rough}, 40).logs(10, 0)).save(
        tmp_path / "x"
    )
    grounded, rng = offenv.GroundedSimulator.load(tmp_path / "x", Puck()), np.random.default_rng(0)
    assert "gain of 1.6 past its limits" in grounded.corrections[0]
    state, obs = grounded.reset(200, rng)
    full = rng.choice([-1.0, 1.0], (200, 2))
    expected = Puck(motor=1.6).step(obs[:, :2], full, rng)[1]
    assert grounded.step(state, full, rng)[1] == pytest.approx(expected, abs=5e-3)


def test_a_reward_that_is_a_distance_stays_sharp_where_the_logs_never_settle():
    real, rng = Puck(sensor=0.7), np.random.default_rng(0)
    grounded = offenv.ground(Puck(), Task(None, real, None, {"rough": rough}, 60).logs(10, 0))
    place, still = rng.normal(0, 0.005, (200, 2)), np.zeros((200, 2))
    state = grounded.sync(grounded.reset(200, rng)[0], np.hstack([place, 0.7 * place]))
    assert grounded.step(state, still, rng)[2] == pytest.approx(real.step(place, still, rng)[2], abs=3e-4)
